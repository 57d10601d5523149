"""Registration at close range, where parallax varies with depth and no smooth field fits."""

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.blocks import Level
from sequoia_proc.geometry.field import MIN_MATCHES, FieldFit
from sequoia_proc.geometry.matching import Matches, edge_spectra, match
from sequoia_proc.geometry.warp import MESH_STEP, Grid, View, warp

# Each pass as its blocks, and the distance in px over which their shifts are averaged.
_PASSES = (
    (Level(4, 48, 300, 14), 60.0),
    (Level(4, 32, 600, 8), 35.0),
    (Level(3, 32, 1000, 5), 24.0),
    (Level(2, 32, 1600, 4), 18.0),
    (Level(1.25, 32, 1600, 3), 16.0),
)
_LEAST_SHARE = 0.2
_HELD_OUT_ONE_IN = 7
_BLOCKS_AT_A_TIME = 200


def fit_dense(reference: Array, image: Array, view: View, grid: Grid) -> FieldFit | None:
    """Shifts at the nodes of the mesh that bring a sensor image onto `reference`, on the grid.

    The residual is taken at blocks that are left out of the last pass.
    """
    nodes, fit = np.zeros(grid.mesh().shape), None
    for level, reach_px in _PASSES:
        if min(level.shape(grid)) < 1.5 * level.side:
            continue
        warped = warp(image, view, grid, nodes)
        found = _matches(reference, warped, level, grid)
        if len(found) < max(_LEAST_SHARE * level.count, MIN_MATCHES * _HELD_OUT_ONE_IN):
            break  # close-ups are often out of focus, with only noise at this scale
        held = np.arange(len(found)) % _HELD_OUT_ONE_IN == 0
        step, misses = _smoothed(found, ~held, grid, reach_px)
        nodes = nodes + step
        fit = FieldFit(nodes, float(np.median(misses[held])), int((misses < level.shrink).sum()))
    return fit


def _matches(reference: Array, warped: Array, level: Level, grid: Grid) -> Matches:
    first, second, centres = (
        level.blocks(reference, grid),
        level.blocks(warped, grid),
        level.centres(grid),
    )
    parts = (slice(at, at + _BLOCKS_AT_A_TIME) for at in range(0, len(centres), _BLOCKS_AT_A_TIME))
    found = Matches.pooled(
        [
            match(edge_spectra(first[p]), edge_spectra(second[p]), centres[p], level.reach)
            for p in parts
        ]
    )
    return Matches(found.points, found.shifts * level.shrink, found.strength)


def _smoothed(found: Matches, used: Array, grid: Grid, reach_px: float) -> tuple[Array, Array]:
    """A robust local mean of the shifts at every node, fading to none far from any match."""
    mesh = grid.mesh()
    columns, rows = np.rint((found.points - mesh[0, 0]) / MESH_STEP).astype(int).T
    values = np.column_stack([found.shifts, np.ones(len(found))])
    misses, clarity = np.zeros(len(found)), used * (found.strength / 6) ** 3
    for _ in range(4):
        spread = max(0.3, 2 * float(np.median(misses))) if len(found) else 1
        sums = np.zeros((*mesh.shape[:2], 3))
        np.add.at(
            sums, (rows, columns), values * (clarity / (1 + (misses / spread) ** 2) ** 2)[:, None]
        )
        sigma = reach_px / MESH_STEP
        near, far = (cv2.GaussianBlur(sums, (0, 0), width) for width in (sigma, 3 * sigma))
        blended = near + 0.02 * far
        nodes = blended[..., :2] / (blended[..., 2:] + 1e-4)
        misses = np.hypot(*(nodes[rows, columns] - found.shifts).T)
    return nodes, misses
