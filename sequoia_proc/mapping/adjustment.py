"""Bundle adjustment: all poses, lenses and tie points together, with the tags as priors.

Unknowns other than points come in blocks of six: a block for each pose, one for each lens, and a
last one whose first two are the compass's error and the ground's level against GPS altitude.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.attitude import rotations
from sequoia_proc.mapping.cameras import directions, distorted, undistorted
from sequoia_proc.mapping.surface import solve_symmetric

_USUAL_SLOPE = 0.05
_FLAT_ABOVE_PX = 8.0
_MOST_FINAL_STEPS = 8
_SETTLED = 0.03  # of the tolerance
_NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Sightings:
    """Each says that a `point` is seen in a `frame` along a ray. They are sorted by point."""

    point: Array
    frame: Array
    rays: Array

    def only(self, kept: Array) -> tuple[Sightings, Array]:
        """These sightings, less points that are then seen once; and which points are left."""
        kept = kept & (np.bincount(self.point, kept)[self.point] > 1)
        points, numbers = np.unique(self.point[kept], return_inverse=True)
        return Sightings(numbers, self.frame[kept], self.rays[kept]), points

    def sums(self, values: Array) -> Array:
        """Over the sightings of each point."""
        return np.add.reduceat(values, np.flatnonzero(np.diff(self.point, prepend=-1)))


@dataclass(frozen=True, eq=False)
class Priors:
    """What the tags say: each pose and lens, give or take its `spreads`.

    Frames with the same `lens_of` share a lens. `focal` turns each one's rays into pixels. Poses
    that are `held` are known already, and so share neither the compass's error nor the altitude's.
    """

    poses: Array
    pose_spreads: Array
    lenses: Array
    lens_spreads: Array
    lens_of: Array
    focal: Array
    height_m: float
    held: Array


@dataclass(frozen=True, eq=False)
class Bundle:
    poses: Array
    lenses: Array
    points: Array
    shared: Array

    def errors_px(self, seen: Sightings, priors: Priors) -> Array:
        """How far from each sighting its point is projected."""
        lenses = self.lenses[priors.lens_of[seen.frame]]
        apart = distorted(_rays(self, seen, priors)[0], lenses) - seen.rays
        return np.asarray(np.hypot(*apart.T) * priors.focal[seen.frame])


def intersected(
    bundle: Bundle, seen: Sightings, priors: Priors, flatness: float = 1e-5
) -> tuple[Bundle, Array]:
    """With the points where their rays meet, and how many times a ray's miss each one's height is
    uncertain by. `flatness` pulls them to a height of 0, as much as one level ray would at 1."""
    rays = undistorted(seen.rays, bundle.lenses[priors.lens_of[seen.frame]])
    ways = directions(rays, rotations(bundle.poses[:, 3:])[seen.frame])
    across = np.eye(3) - ways[:, :, None] * ways[:, None] / (ways**2).sum(1)[:, None, None]
    inverse = np.linalg.inv(seen.sums(across) + np.diag([1e-9, 1e-9, flatness]))
    points = inverse @ seen.sums(across @ bundle.poses[seen.frame, :3, None])
    return replace(bundle, points=points[..., 0]), np.sqrt(inverse[:, 2, 2])


def adjust(
    bundle: Bundle, seen: Sightings, priors: Priors, tolerances_px: Sequence[float]
) -> Bundle:
    """Gauss–Newton steps. Sightings that miss by more than the step's tolerance count for little,
    and the last tolerance holds until the poses have settled."""
    counts, before = np.maximum(np.bincount(seen.frame), 1), np.zeros(1)
    for step, tolerance in enumerate([*tolerances_px, *[tolerances_px[-1]] * _MOST_FINAL_STEPS], 1):
        bundle = _stepped(bundle, seen, priors, tolerance)
        if step >= len(tolerances_px) - 1:
            # Of each frame, since one at a corner of the flight settles long after the others.
            errors = (
                np.bincount(seen.frame, bundle.errors_px(seen, priors).clip(0, 3 * tolerance))
                / counts
            )
            if step >= len(tolerances_px) and abs(before - errors).max() < _SETTLED * tolerance:
                break
            before = errors
    return bundle


def _rays(bundle: Bundle, seen: Sightings, priors: Priors) -> tuple[Array, Array, Array, Array]:
    """Each sighting's ideal ray and depth, its camera's rotation, and the way to its point."""
    turns = rotations(bundle.poses[:, 3:])[seen.frame]
    ways = bundle.points[seen.point] - bundle.poses[seen.frame, :3]
    local = np.einsum("nij,ni->nj", turns, ways)
    depth = np.maximum(local[:, 2:], 0.02 * priors.height_m)
    return (local[:, :2] / depth).clip(-3, 3), depth, turns, ways


def _linearised(bundle: Bundle, seen: Sightings, priors: Priors) -> tuple[Array, Array, Array]:
    """The misses in rays, and their derivatives by the point, and by the pose and the lens."""
    rays, depth, turns, ways = _rays(bundle, seen, priors)
    lenses = bundle.lenses[priors.lens_of[seen.frame]]
    bent = distorted(rays, lenses)
    by_ray = np.stack([distorted(rays + nudge, lenses) - bent for nudge in _NUDGE * np.eye(2)], -1)
    by_point = by_ray @ (turns.mT[:, :2] - rays[..., None] * turns.mT[:, 2:])
    by_point /= _NUDGE * depth[..., None]
    yaw = bundle.poses[:, 3]
    pitch_axis = np.column_stack([np.cos(yaw), -np.sin(yaw), 0 * yaw])[seen.frame]
    swung = [np.cross(ways, axis) for axis in ((0, 0, -1), pitch_axis, -turns[..., 1])]
    blocks = np.zeros((len(rays), 2, 2, 6))
    blocks[:, 0, :, :3], blocks[:, 0, :, 3:] = -by_point, by_point @ np.stack(swung, -1)
    powers = np.vander((rays**2).sum(1), 4, increasing=True)
    blocks[:, 1, :, :4], blocks[:, 1, :, 4:] = rays[..., None] * powers[:, None], np.eye(2)
    return bent - seen.rays, by_point, blocks


def _stepped(bundle: Bundle, seen: Sightings, priors: Priors, tolerance: float) -> Bundle:
    """One step, with the points eliminated by the Schur complement."""
    misses, by_point, blocks = _linearised(bundle, seen, priors)
    root_trust = 1 / np.sqrt((tolerance / priors.focal[seen.frame]) ** 2 + (misses**2).sum(1))
    misses *= root_trust[:, None]
    by_point *= root_trust[:, None, None]
    blocks *= root_trust[:, None, None, None]
    flatness = 1 / _height_spread(bundle, priors, tolerance) ** 2
    of_points = seen.sums(by_point.mT @ by_point) + np.diag([1e-9, 1e-9, flatness])
    whitening = np.linalg.cholesky(np.linalg.inv(of_points))
    pull = seen.sums(by_point.mT @ misses[..., None])
    pull[:, 2, 0] += flatness * bundle.points[:, 2]
    pull = (whitening.mT @ pull).ravel()
    count, frames, rows = len(misses), len(bundle.poses), np.arange(len(misses) + 1)
    columns = np.column_stack([seen.frame, frames + priors.lens_of[seen.frame]]).ravel()
    width = 6 * (frames + len(bundle.lenses) + 1)
    cameras = sparse.bsr_array((blocks.reshape(-1, 2, 6), columns, 2 * rows), (2 * count, width))
    points = sparse.bsr_array((by_point @ whitening[seen.point], seen.point, rows))
    transposed = cameras.T
    coupling = transposed @ points
    prior_matrix, prior_pull = _prior_equations(bundle, priors)
    change = solve_symmetric(
        (transposed @ cameras - coupling @ coupling.T).tocsr() + prior_matrix,
        transposed @ misses.ravel() - coupling @ pull + prior_pull,
    )
    moves = (whitening @ (pull - change @ coupling).reshape(-1, 3, 1))[..., 0]
    of_poses, of_lenses, shared = np.split(change.reshape(-1, 6), [frames, -1])
    # No step may take a camera into the ground, or turn it to the sky.
    reach = priors.height_m / 3
    limits = np.array([np.inf, np.inf, reach, 0.3, 0.3, 0.3])
    return Bundle(
        bundle.poses - of_poses.clip(-limits, limits),
        bundle.lenses - of_lenses,
        bundle.points - moves / np.maximum(np.abs(moves[:, 2:]) / reach, 1),
        bundle.shared - shared,
    )


def _height_spread(bundle: Bundle, priors: Priors, tolerance: float) -> float:
    """How far from level ground a point is expected.

    While the poses are far off, the ground is held nearly flat. After that, all points together
    only say that fields seldom slope much, which settles the roll about a single line.
    """
    if tolerance >= _FLAT_ABOVE_PX:
        return 0.1 * priors.height_m
    scatter = np.sqrt(len(bundle.points)) * bundle.points[:, :2].std(0).min()
    return float(max(_USUAL_SLOPE * scatter, 0.1 * priors.height_m))


def _prior_equations(bundle: Bundle, priors: Priors) -> tuple[Any, Array]:
    """Their share of the normal equations, with Huber's weights against wrong tags."""
    unknowns = np.concatenate([bundle.poses, bundle.lenses, bundle.shared]).ravel()
    wanted = np.concatenate([priors.poses, priors.lenses, np.zeros((1, 6))]).ravel()
    shared_spreads = [[np.radians(20), 0.2 * priors.height_m, 1, 1, 1, 1]]
    spreads = np.concatenate([priors.pose_spreads, priors.lens_spreads, shared_spreads]).ravel()
    starts, size = 6 * np.flatnonzero(~priors.held), len(unknowns)
    places = np.append(starts + 3, starts + 2), np.repeat([size - 6, size - 5], len(starts))
    design = sparse.eye_array(size) + sparse.csr_array(
        (np.ones(2 * len(starts)), places), (size,) * 2
    )
    off = design @ unknowns - wanted
    yaws = slice(3, bundle.poses.size, 6)
    off[yaws] = (off[yaws] + np.pi) % (2 * np.pi) - np.pi
    weighted = design.T.multiply(np.minimum(1, 2 * spreads / (np.abs(off) + 1e-12)) / spreads**2)
    return weighted @ design, weighted @ off
