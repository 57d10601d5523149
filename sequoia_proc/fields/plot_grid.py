"""A trial's plots from its four corners, fitted to the crop between the alleys.

A place in the trial is metres along row 1 and metres on from it, from the outer corner of plot 1.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from scipy import ndimage, stats

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.io.raster import Raster

REACH_M = 0.9  # how far off a corner may be
_LEAST_CONTRAST = 3.0  # of plots' edges, over what their insides show
_FAILED_BELOW = 0.35  # of the usual contrast

type Corners = str | Sequence[Sequence[float]]


def parse_corners(corners: Corners) -> Array:
    text = corners if isinstance(corners, str) else " ".join(map(str, np.ravel(corners).tolist()))
    numbers = re.findall(r"-?\d+\.?\d*", text.replace("−", "-"))
    if len(numbers) != 8:
        raise InputError(
            f"--corners has {len(numbers)} numbers. Give four X,Y pairs, such as 11.52,48.13."
        )
    return np.array(numbers, float).reshape(4, 2)


@dataclass(frozen=True, eq=False)
class Pattern:
    """`counts` (columns, rows) of plots of one `size`, spread evenly from corner to corner."""

    corners: Array
    counts: Array
    size: Array

    @classmethod
    def abutting(cls, corners: Array, counts: Array) -> Pattern:
        outline = shapely.Polygon(corners)
        if not (outline.is_valid and outline.area > 0.9 * outline.convex_hull.area > 0):
            raise InputError(
                "--corners cross each other. Go around the trial: from plot 1 to the end of row 1, "
                "and on to the far corner."
            )
        return cls(corners, counts, cls(corners, counts, counts).extent / counts)

    @property
    def extent(self) -> Array:
        sides = np.linalg.norm(self.corners - np.roll(self.corners, -1, 0), axis=1)
        return np.asarray(sides.reshape(2, 2).mean(0))

    @property
    def cell(self) -> Array:
        return np.asarray(self.extent / self.counts)

    def to_map(self, places: Array) -> Array:
        u, v = np.split(places / self.extent, 2, -1)
        a, b, c, d = self.corners
        return np.asarray((1 - v) * (a + u * (b - a)) + v * (d + u * (c - d)))

    def middles(self, axis: int) -> Array:
        half, count = self.size[axis] / 2, self.counts[axis]
        return (
            np.linspace(half, self.extent[axis] - half, count)
            if count > 1
            else self.extent[[axis]] / 2
        )

    def outlines(self, size: Array, offsets: Array | float = 0.0) -> Array:
        """(row, column, corner, x and y), each moved by its (row, column, 2) `offsets`."""
        middles = np.stack(np.meshgrid(self.middles(0), self.middles(1)), -1) + offsets
        return self.to_map(middles[:, :, None] + size / 2 * [(-1, -1), (1, -1), (1, 1), (-1, 1)])


@dataclass(frozen=True, eq=False)
class Fit:
    """For each axis, whether it `has_alleys`. A plot that is not `found` keeps the pattern's
    place."""

    pattern: Pattern
    offsets: Array
    found: Array
    has_alleys: list[bool]


class _Edges:
    """For each line of plots along an axis, how steeply the vigour rises along it."""

    def __init__(self, vigour: Raster, pattern: Pattern, axis: int) -> None:
        assert vigour.place
        cell, margin = pattern.cell[axis], 3 * REACH_M
        self._start, self._step = -margin, min(cell / 50, 0.05)
        along = np.arange(-margin, pattern.extent[axis] + margin, self._step)
        across = pattern.size[1 - axis] * np.linspace(-0.25, 0.25, 9)
        profiles = []
        for middle in pattern.middles(1 - axis):
            places = np.stack(np.meshgrid(along, middle + across)[:: 1 - 2 * axis], -1)
            x, y = np.moveaxis(vigour.place.pixels_at(pattern.to_map(places)), -1, 0)
            seen = ndimage.map_coordinates(vigour.pixels[0], (y, x), order=1, cval=np.nan)
            profiles.append(seen.mean(0))
        # Wide enough to pass over the rows within a plot.
        sigma = min(0.07 * cell, 0.2) / self._step
        self.slopes = np.nan_to_num(ndimage.gaussian_filter1d(profiles, sigma, order=1))

    def at(self, line: int, places: Array) -> Array:
        steps = np.arange(self.slopes.shape[1])
        return np.asarray(np.interp((places - self._start) / self._step, steps, self.slopes[line]))

    def sides(self, line: int, middles: Array, size: Array | float) -> Array:
        """The rise into plots with these middles, and the fall out of them."""
        return np.array([self.at(line, middles - size / 2), -self.at(line, middles + size / 2)])


def fit_to_crop(given: Pattern, vigour: Raster) -> Fit:
    """Plots are usually greener than their alleys, but ripe ones between grass are less so."""
    fits = [_fitted(given, replace(vigour, pixels=sign * vigour.pixels)) for sign in (1, -1)]
    return max(fits, key=lambda fit: fit[1])[0]


def _fitted(pattern: Pattern, vigour: Raster) -> tuple[Fit, float]:
    given = pattern
    for reach in (REACH_M, REACH_M / 2, REACH_M / 5):
        for axis in np.argsort(pattern.cell):
            pattern = _along(pattern, _Edges(vigour, pattern, axis), axis, reach)
    each = [_each_plot(pattern, _Edges(vigour, pattern, axis), axis) for axis in range(2)]
    offsets, contrasts, noises = zip(*each, strict=True)
    usual = [float(np.percentile(contrast, 60)) for contrast in contrasts]
    has_alleys = [u > _LEAST_CONTRAST * noise for u, noise in zip(usual, noises, strict=True)]
    found = np.ones(contrasts[0].shape, bool)
    for axis in range(2):
        if has_alleys[axis]:
            found &= contrasts[axis] > _FAILED_BELOW * usual[axis]
        else:  # so the corners stand as they were given, along this axis
            way = np.diff(pattern.to_map(np.array([(0, 0), np.eye(2)[axis]])), axis=0)[0]
            back = np.outer((given.corners - pattern.corners) @ way, way)
            size = np.where(np.arange(2) == axis, given.size, pattern.size)
            pattern = Pattern(pattern.corners + back, pattern.counts, size)
    moved = np.stack(offsets, -1) * has_alleys * found[..., None]
    return Fit(pattern, moved, found, has_alleys), float(np.dot(usual, has_alleys))


def _along(pattern: Pattern, edges: _Edges, axis: int, reach: float) -> Pattern:
    """Each line's two ends and its plots' size, and then straight sides through those ends."""
    count, extent, cell = pattern.counts[axis], pattern.extent[axis], pattern.cell[axis]
    steps = min(reach, 0.45 * cell) * np.linspace(-1, 1, 13)
    if reach == REACH_M:
        sizes = cell * np.linspace(0.45, 0.97, 14)
    else:
        sizes = (pattern.size[axis] + reach * np.linspace(-0.6, 0.6, 9)).clip(0.3 * cell, cell)
    start, end, size = (a.reshape(-1, 1) for a in np.meshgrid(steps, extent + steps, sizes))
    size = size if count > 1 else end - start
    middles = start + size / 2 + (end - start - size) * np.linspace(0, 1, count)
    across = pattern.middles(1 - axis)
    best = [edges.sides(line, middles, size).sum((0, 2)).argmax() for line in range(len(across))]
    sides = np.array([0, pattern.extent[1 - axis]])
    first, last = (_straight(across, ends[best, 0], sides) for ends in (start, end))
    places = np.array([(first[0], 0), (last[0], 0), (last[1], sides[1]), (first[1], sides[1])])
    places = places[[0, 3, 2, 1], ::-1] if axis else places
    fitted = np.where(np.arange(2) == axis, np.median(size[best]), pattern.size)
    return Pattern(pattern.to_map(places), pattern.counts, fitted)


def _straight(x: Array, y: Array, at: Array) -> Array:
    slope = stats.siegelslopes(y, x).slope if len(x) > 1 else 0
    return np.asarray(np.median(y - slope * x) + slope * at)


def _each_plot(pattern: Pattern, edges: _Edges, axis: int) -> tuple[Array, Array, float]:
    """(row, column): each plot's offset and its weaker edge's contrast; and that of their
    insides."""
    middles, size = pattern.middles(axis), pattern.size[axis]
    shifts = min(0.2 * pattern.cell[axis], REACH_M) * np.linspace(-1, 1, 41)
    lines = range(len(edges.slopes))
    sides = np.array([edges.sides(line, middles[:, None] + shifts, size) for line in lines])
    best = sides.sum(1).argmax(-1)
    contrast = np.take_along_axis(sides.min(1), best[..., None], -1)[..., 0]
    inside = [edges.at(line, middles + shifts[best[line]]) for line in lines]
    offsets, contrast = (a.T if axis else a for a in (shifts[best], contrast))
    return offsets, contrast, 1.5 * float(np.median(np.abs(inside)))


def numbered_cells(rows: int, columns: int, serpentine: bool) -> list[tuple[int, int]]:
    """Each plot's row and column from 1, in the order of their numbers."""
    return [
        (row + 1, columns - step if serpentine and row % 2 else step + 1)
        for row, step in np.ndindex(rows, columns)
    ]


def parse_size(typed: str | Sequence[float], pattern: Pattern) -> Array:
    """Along the rows and across them, whichever way round it was given."""
    text = typed if isinstance(typed, str) else "x".join(map(str, typed))
    if not (found := re.fullmatch(r"\s*(\d+[.,]?\d*)\s*m?\s*[xX×*]\s*(\d+[.,]?\d*)\s*m?\s*", text)):
        raise InputError(f"--plot-size: cannot read '{text}'. Give metres, as in 1.5x6.")
    size = np.array([float(number.replace(",", ".")) for number in found.groups()])
    for turned in (size, size[::-1]):
        if size.all() and (turned * pattern.counts < pattern.extent + 2 * REACH_M).all():
            return turned
    raise InputError(
        f"Plots of {text} m do not fit: the corners leave {pattern.cell[0]:.2f} by "
        f"{pattern.cell[1]:.2f} m for each. Check --rows, --columns and the order of the corners."
    )
