"""All poses together, by least squares on the tie points, with the tags as priors.

A pose is east, north, height, yaw, pitch and roll. Four more unknowns are shared: the compass's
error, and the level and slope of the ground against GPS altitude.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.attitude import rays_to_ground
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.mapping.tagged_poses import GPS_M
from sequoia_proc.mapping.ties import Ties

_ALTITUDE_M = 3.0
_COMPASS, _TILT = np.radians(10), np.radians(10)
_UNTAGGED = 1e3
_SHARED = 4
_NUDGE = 1e-6
_SETTLED_PX = 0.05


@dataclass(frozen=True, eq=False)
class Priors:
    """`poses` is what the tags say, NaN where nothing. The compass's error is taken to be 0, give
    or take `compass_error`, and all heights to be off by up to `level_error_m` together."""

    poses: Array
    compass_error: float
    level_error_m: float


def misses(poses: Array, ties: Ties, focal: Array) -> Array:
    """How far apart each tie's two rays land, east and north, in pixels on the ground."""
    return _apart(_landings(poses, ties), ties, focal)


def _landings(poses: Array, ties: Ties) -> Array:
    """(tie, frame, east and north and the camera's height)."""
    frames = ties.frames
    return np.dstack([transform_points(rays_to_ground(poses)[frames], ties.rays), poses[frames, 2]])


def _apart(landings: Array, ties: Ties, focal: Array) -> Array:
    # In metres, the smallest error would be that of a map shrunk to a point.
    pixel_m = (landings[..., 2] / focal[ties.frames]).mean(1, keepdims=True)
    return np.asarray((landings[:, 0, :2] - landings[:, 1, :2]) / pixel_m)


def adjust(
    start: Array, ties: Ties, priors: Priors, focal: Array, tolerances_px: tuple[float, ...]
) -> Array:
    """Gauss-Newton steps. Ties that miss by more than the step's tolerance count for little, and
    the last tolerance holds until the poses have settled."""
    unknowns = np.concatenate([start.ravel(), np.zeros(_SHARED)])
    design, wanted, spreads = _prior_equations(start, priors)
    is_angle = np.zeros(len(wanted), bool)
    is_angle[3 : start.size : 6] = True
    before = None
    for step, tolerance in enumerate((*tolerances_px, *tolerances_px[-1:] * 6), 1):
        poses = unknowns[:-_SHARED].reshape(-1, 6)
        apart, slopes = _linearised(poses, ties, focal)
        if step > len(tolerances_px) and np.abs(apart - before).sum() <= _SETTLED_PX * apart.size:
            break
        before = apart
        trust = np.repeat(1 / (1 + np.square(apart).sum(1) / tolerance**2), 2) / tolerance**2
        off = design @ unknowns - wanted
        off[is_angle] = (off[is_angle] + np.pi) % (2 * np.pi) - np.pi
        belief = np.minimum(1, 2 * spreads / (np.abs(off) + 1e-12)) / spreads**2  # Huber's weights
        system = sparse.vstack([slopes, design], format="csr")
        weighted = system.T @ sparse.diags_array(np.concatenate([trust, belief]))
        solver = splu(
            (weighted @ system).tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True}
        )
        change = solver.solve(weighted @ np.concatenate([apart.ravel(), off]))
        # No step may take a camera into the ground or turn it to the sky.
        limits = np.hstack(
            [np.full((len(poses), 2), np.inf), poses[:, 2:3] / 3, np.full((len(poses), 3), 0.3)]
        )
        change[:-_SHARED] = change[:-_SHARED].clip(-limits.ravel(), limits.ravel())
        unknowns = unknowns - change
    return unknowns[:-_SHARED].reshape(-1, 6)


def _linearised(poses: Array, ties: Ties, focal: Array) -> tuple[Array, sparse.csr_array]:
    """The misses, and their derivatives by the 12 numbers that each depends on."""
    landings = _landings(poses, ties)
    apart, slopes = _apart(landings, ties, focal), np.empty((len(landings), 2, 2, 6))
    for number, nudge in enumerate(_NUDGE * np.eye(6)):
        nudged = _landings(poses + nudge, ties)
        for side, is_side in enumerate(np.eye(2, dtype=bool)[..., None]):
            moved = _apart(np.where(is_side, nudged, landings), ties, focal)
            slopes[:, :, side, number] = (moved - apart) / _NUDGE
    columns = np.broadcast_to(6 * ties.frames[:, None, :, None] + np.arange(6), slopes.shape)
    parts = slopes.ravel(), columns.ravel(), 12 * np.arange(apart.size + 1)
    return apart, sparse.csr_array(parts, (apart.size, poses.size + _SHARED))


def _prior_equations(start: Array, priors: Priors) -> tuple[sparse.csr_array, Array, Array]:
    """`design @ unknowns` should be `wanted`, give or take `spreads`."""
    tagged = np.isfinite(priors.poses)
    spreads = np.where(tagged, [GPS_M, GPS_M, _ALTITUDE_M, _COMPASS, _TILT, _TILT], _UNTAGGED)
    shared = np.zeros((*start.shape, _SHARED))
    shared[:, 3, 0] = shared[:, 2, 1] = 1
    shared[:, 2, 2:] = start[:, :2]
    design = sparse.block_array(
        [
            [sparse.eye_array(start.size), sparse.csr_array(shared.reshape(-1, _SHARED))],
            [None, sparse.eye_array(_SHARED)],
        ],
        format="csr",
    )
    wanted = np.append(np.where(tagged, priors.poses, start), np.zeros(_SHARED))
    return (
        design,
        wanted,
        np.append(spreads, [priors.compass_error, priors.level_error_m, 0.05, 0.05]),
    )
