"""The output grid, and the one map that undistorts, registers, turns upright and crops a band.

A *plane* point is where an ideal, upright pinhole camera in the reference band's place sees a
ray, in pixels from its optical axis.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyvander

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Lens, Optics, PerspectiveLens
from sequoia_proc.errors import FrameError
from sequoia_proc.geometry.lens import focal_px, project, rotation, unproject

# The map is exact at nodes this far apart and bilinear between them, which is within 0.03 px.
MESH_STEP = 16
DEGREE = 5
POWERS = np.array([(i, degree - i) for degree in range(DEGREE + 1) for i in range(degree + 1)])
_TYPICAL_HALF_WIDTH = 0.6  # in focal lengths; keeps the polynomial's terms near 1 at the edges
_SIDE_POINTS = 33
_STRIP_PX = 128

type Maps = tuple[Array, Array]


def polynomial_terms(points: Array, focal: float) -> Array:
    """The terms of a correction at plane points (..., 2), lowest degree first."""
    powers = polyvander(points / (_TYPICAL_HALF_WIDTH * focal), DEGREE)
    terms: Array = powers[..., 0, POWERS[:, 0]] * powers[..., 1, POWERS[:, 1]]
    return terms


@dataclass(frozen=True)
class Grid:
    """The output pixels: `left` and `top` are the plane position of the first one."""

    left: int
    top: int
    width: int
    height: int
    focal: float

    @property
    def strips(self) -> list[slice]:
        """Columns to resample at a time. A whole output row curves through a hundred sensor rows,
        which overflows the processor's cache and takes twice as long."""
        return [slice(left, left + _STRIP_PX) for left in range(0, self.width, _STRIP_PX)]

    def mesh(self) -> Array:
        """Plane points of the nodes that, enlarged by `cv2.resize`, cover the grid."""
        x, y = (
            start + (np.arange(size // MESH_STEP + 3) - 0.5) * MESH_STEP - 0.5
            for start, size in ((self.left, self.width), (self.top, self.height))
        )
        return np.stack(np.meshgrid(x, y), -1)


@dataclass(frozen=True, eq=False)
class View:
    """How a band sees the plane: its tags, plus a polynomial `correction` (terms, 2) in pixels."""

    optics: Optics
    turn: Array
    focal: float
    correction: Array = field(default_factory=lambda: np.zeros((len(POWERS), 2)))

    @classmethod
    def from_tags(cls, optics: Optics, reference: Optics) -> Self:
        upright = np.diag([-1.0, -1.0, 1.0] if reference.turned else [1.0, 1.0, 1.0])
        turn = upright @ rotation(reference.rig_deg).T @ rotation(optics.rig_deg)
        return cls(optics, turn, focal_px(reference.lens))

    def shift(self, points: Array) -> Array:
        moved: Array = polynomial_terms(points, self.focal) @ self.correction
        return moved

    def to_sensor(self, points: Array) -> Array:
        """Plane points (..., 2) to pixels of the stored array."""
        return self.through_lens(points + self.shift(points))

    def through_lens(self, corrected: Array) -> Array:
        return project(self.optics.lens, corrected @ self.turn[:2] + self.focal * self.turn[2])

    def to_plane(self, pixels: Array) -> Array:
        """Pixels of the stored array (..., 2) to plane points."""
        rays = unproject(self.optics.lens, pixels) @ self.turn.T
        corrected = points = self.focal * rays[..., :2] / rays[..., 2:]
        for _ in range(3):
            points = corrected - self.shift(points)
        found: Array = points
        return found


def common_grid(views: Iterable[View], margin: int = 0) -> Grid:
    """The largest upright rectangle that every band covers, less a margin."""
    starts, ends, limits = [], [], []
    for view in views:
        rows, columns = view.optics.shape
        along = np.linspace(0, 1, _SIDE_POINTS)
        sides = [(0 * along, along), (0 * along + 1, along)]
        sides += [(y, x) for x, y in sides]
        outline = view.to_plane(np.transpose(sides, (0, 2, 1)) * (columns - 1, rows - 1))
        left, right = sorted(outline[:2, :, 0], key=np.mean)
        top, bottom = sorted(outline[2:, :, 1], key=np.mean)
        starts.append((left.max(), top.max()))
        ends.append((right.min(), bottom.min()))
        limits.append((columns, rows))
    start = np.ceil(np.max(starts, 0)) + margin
    size = (np.floor(np.min(ends, 0)) - margin - start) // 2 * 2
    share = size / np.min(limits, 0)
    if not np.all((share > 0.3) & (share < 2)):
        raise FrameError(
            "its lens tags give bands that share no view. Copy it from the card again."
        )
    return Grid(int(start[0]), int(start[1]), int(size[0]), int(size[1]), view.focal)


@lru_cache(maxsize=8)
def _corrected_mesh(view: View, grid: Grid) -> Array:
    return grid.mesh() + view.shift(grid.mesh())


def sensor_nodes(view: View, grid: Grid, update: Array | float = 0.0) -> Maps:
    """The sensor x and y of the nodes of the grid's mesh, which `update` shifts on the plane."""
    x, y = cv2.split(view.through_lens(_corrected_mesh(view, grid) + update).astype(np.float32))
    return x, y


def sensor_maps(nodes: Maps, grid: Grid, columns: slice = slice(None)) -> Maps:
    """The sensor x and y of every output pixel in some of the columns."""
    start, stop, _ = columns.indices(grid.width)
    first, last = start // MESH_STEP, (stop - 1) // MESH_STEP + 3
    left = MESH_STEP + start % MESH_STEP
    inside = np.s_[MESH_STEP : MESH_STEP + grid.height, left : left + stop - start]
    x, y = (cv2.resize(axis[:, first:last], None, fx=MESH_STEP, fy=MESH_STEP) for axis in nodes)
    return x[inside], y[inside]


def warp(image: Array, view: View, grid: Grid, update: Array | float = 0.0) -> Array:
    """A band's sensor image on the output grid."""
    nodes, out = sensor_nodes(view, grid, update), np.empty((grid.height, grid.width), image.dtype)
    for columns in grid.strips:
        resample(image, sensor_maps(nodes, grid, columns), out[:, columns])
    return out


def resample(image: Array, maps: Maps, out: Array | None = None) -> Array:
    """Bilinear values at `maps`; NaN outside the image and next to its NaN pixels."""
    return cv2.remap(image, *maps, cv2.INTER_LINEAR, out, cv2.BORDER_CONSTANT, (np.nan,))


def pinhole_view(grid: Grid) -> View:
    """The view of an image that lies on `grid` already."""
    lens = PerspectiveLens((grid.focal, grid.focal), (-grid.left, -grid.top), (0.0,) * 5)
    return View(
        Optics((grid.height, grid.width), lens, (0, 0, 0), turned=False), np.eye(3), grid.focal
    )


def undistorted(image: Array, lens: Lens) -> Array:
    """What an ideal pinhole camera would have seen, with the lens's central focal length.

    Args:
        image: One band as float32 (row, column).
        lens: A `FisheyeLens` or a `PerspectiveLens`, in the pixels of `image`.

    Returns:
        The largest rectangle that the image covers, resampled bilinearly.

    Raises:
        FrameError: If the numbers describe no real lens.
    """
    optics = Optics((image.shape[0], image.shape[1]), lens, (0, 0, 0), turned=False)
    view = View.from_tags(optics, optics)
    return warp(image, view, common_grid([view]))
