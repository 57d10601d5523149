"""Poses close enough for the adjustment to start from, whatever the compass says."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

from sequoia_proc.arrays import Array
from sequoia_proc.mapping.tagged_poses import GPS_M, TaggedPoses
from sequoia_proc.mapping.ties import Ties

_LEAST_TRAVEL = 5 * GPS_M  # root of the summed squares; it gives the heading to about 10°


@dataclass(frozen=True, eq=False)
class InitialPoses:
    """`poses` has NaN where nothing tells. Frames of one `block` are tied together, and
    `travelled` says of each whether its block is long enough for GPS to give its heading."""

    poses: Array
    block: Array
    travelled: Array
    compass_error: float | None


def blocks(ties: Ties, count: int) -> Array:
    links = sparse.coo_array((np.ones(len(ties.pairs)), ties.pairs.T), (count, count))
    return np.asarray(connected_components(links, directed=False)[1])


def initial_poses(tagged: TaggedPoses, ties: Ties) -> InitialPoses:
    """Headings relative to each other come from the images, and each block's own from comparing
    the way that the images move with the way that GPS does. Points are complex numbers here."""
    block = blocks(ties, len(tagged))
    turns, shifts = _similarities(ties)
    facing = _relative_facing(ties, turns, block)
    first, second = ties.pairs.T
    places = tagged.places[:, 0] + 1j * tagged.places[:, 1]
    fixed, both_fixed = tagged.fixed, tagged.fixed[ties.pairs].all(1)
    seen, flown = facing[second] * shifts, (places[first] - places[second]) * both_fixed
    agreement = _sums(block[first], flown * seen.conj(), block.max() + 1)[block]
    centres = (_sums(block, places * fixed) / np.maximum(np.bincount(block, fixed), 1))[block]
    # What is left of the spread after GPS noise, which in a long hover would pass for travel.
    spread = np.bincount(block, fixed * (np.abs(places - centres) ** 2 - 2 * GPS_M**2))[block]
    travelled = spread > np.maximum(_LEAST_TRAVEL**2, np.bincount(block)[block] * GPS_M**2)
    compass = np.nan_to_num(np.exp(-1j * tagged.attitudes[:, 0]))
    by_gps = facing * np.exp(1j * np.angle(agreement))
    error = (compass * by_gps.conj())[travelled].sum()
    compass_error = -float(np.angle(error)) if error else None
    by_compass = _sums(block, compass * facing.conj())[block] * np.exp(1j * (compass_error or 0))
    yaw = -np.angle(np.where(travelled, by_gps, facing * by_compass))
    yaw[~travelled & (by_compass == 0)] = np.nan
    heights = tagged.heights.copy()
    if (moving := travelled[first] & both_fixed & (np.abs(shifts) > 0.01)).any():
        measured = np.abs(flown[moving]).sum() / np.abs(shifts[moving]).sum()
        # A height typed wrongly must not matter where the images tell better.
        usual = np.nanmedian(heights) if np.isfinite(heights).any() else np.nan
        if not 0.75 < usual / measured < 1.33:
            heights[:] = measured
    if np.isfinite(heights).any():
        heights[np.isnan(heights)] = np.nanmedian(heights)
    poses = np.column_stack([tagged.places[:, :2], heights, yaw, np.zeros((len(yaw), 2))])
    return InitialPoses(poses, block, travelled, compass_error)


def _sums(groups: Array, values: Array, count: int = 0) -> Array:
    real, imaginary = (np.bincount(groups, part, count) for part in (values.real, values.imag))
    return np.asarray(real + 1j * imaginary)


def _similarities(ties: Ties) -> tuple[Array, Array]:
    """For each pair, the second frame's points as `turn * first + shift`, with y upwards."""
    here, there = (ties.rays[..., 0] - 1j * ties.rays[..., 1]).T
    counts = np.bincount(ties.pair)
    centre, target = (_sums(ties.pair, points) / counts for points in (here, there))
    here, there = here - centre[ties.pair], there - target[ties.pair]
    turns = _sums(ties.pair, there * here.conj()) / np.bincount(ties.pair, np.abs(here) ** 2)
    return turns / np.abs(turns), target - turns * centre


def _relative_facing(ties: Ties, turns: Array, block: Array) -> Array:
    """The turn from each frame to its block's first, by least squares over all pairs."""
    rows = np.tile(np.arange(len(turns)), 2)
    values = np.concatenate([np.ones(len(turns)), -turns])
    design = sparse.csr_array((values, (rows, ties.pairs.T.ravel())), (len(turns), len(block)))
    anchors = np.zeros(len(block), complex)
    anchors[np.unique(block, return_index=True)[1]] = 1
    facing = spsolve((design.conj().T @ design + sparse.diags_array(anchors)).tocsc(), anchors)
    return np.asarray(np.exp(1j * np.angle(facing)))
