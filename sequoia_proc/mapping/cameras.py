"""A camera at a known place: between points of the ground and its pixels.

A *pose* is east, north, up, yaw, pitch and roll, in metres and radians. A *ray* is x and y in focal
lengths from the optical axis. A *lens* says how the real rays differ from those that the tags give:
a change of focal length, three radial terms, and a shift in x and y.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.attitude import rotations
from sequoia_proc.io.raster import Layer

LENS_TERMS = 6
_USUAL_FOCAL = 0.6  # of the diagonal, for a photo that states none: 26 mm on a full frame


def distorted(rays: Array, lens: Array, widest: float = np.inf) -> Array:
    """Where a lens puts ideal rays. Beyond the `widest` ray its polynomial would fold back."""
    squared = np.minimum(rays[..., 0] ** 2 + rays[..., 1] ** 2, widest**2)
    focal, k1, k2, k3 = (lens[..., term] for term in range(4))
    gain = 1 + focal + squared * (k1 + squared * (k2 + squared * k3))
    return np.asarray(rays * gain[..., None] + lens[..., 4:])


def undistorted(rays: Array, lens: Array) -> Array:
    """The inverse of `distorted`."""
    ideal = rays
    for _ in range(12):
        ideal = ideal + 0.8 * (rays - distorted(ideal, lens))
    return ideal


def directions(rays: Array, turns: Array) -> Array:
    """Ideal rays as east, north and up, for the `turns` that `rotations` gives."""
    return np.asarray(np.einsum("...ij,...j->...i", turns, np.insert(rays, 2, 1, axis=-1)))


@dataclass(frozen=True)
class Pinhole:
    """An image's `focal` length, `axis` and `size` by its tags, in pixels and as x and y."""

    focal: float
    axis: tuple[float, float]
    size: tuple[int, int]

    @classmethod
    def of(cls, layer: Layer) -> Pinhole:
        known, (rows, columns) = layer.provenance, layer.shape
        focal = known.focal_px or _USUAL_FOCAL * float(np.hypot(rows, columns))
        if known.simulated_from_m and known.height_m:
            # It has the pixels of a greater height, but the perspective of its own.
            focal *= known.simulated_from_m / known.height_m
        if known.axis_col is None or known.axis_row is None:
            return cls(focal, ((columns - 1) / 2, (rows - 1) / 2), (columns, rows))
        return cls(focal, (known.axis_col, known.axis_row), (columns, rows))

    def rays(self, pixels: Array) -> Array:
        return np.asarray((pixels - self.axis) / self.focal)

    @property
    def outline(self) -> Array:
        """Pixels around its edge, anticlockwise on the ground, from a corner to that corner."""
        corners = np.array([(0, 0), (0, 1), (1, 1), (1, 0), (0, 0)])
        along = [np.interp(np.arange(17) / 4, range(5), axis) for axis in corners.T]
        return np.asarray(np.transpose(along) * self.size - 0.5)

    def margin(self, pixels: Array) -> Array:
        """How far inside the image each pixel is; negative outside."""
        x, y = (
            side / 2 - np.abs(pixels[..., axis] + (0.5 - side / 2))
            for axis, side in enumerate(self.size)
        )
        return np.asarray(np.minimum(x, y))


@dataclass(frozen=True, eq=False)
class PosedCamera:
    pinhole: Pinhole
    pose: Array
    lens: Array

    @cached_property
    def _turn(self) -> Array:
        return rotations(self.pose[3:])

    @cached_property
    def _widest(self) -> float:
        return float(np.linalg.norm(self.pinhole.rays(self.pinhole.outline), axis=1).max())

    def pixels(self, points: Array) -> Array:
        """Where it sees points (..., east, north and up), in their own precision."""
        position, turn, lens, axis = (
            np.asarray(part, points.dtype)
            for part in (self.pose[:3], self._turn, self.lens, self.pinhole.axis)
        )
        seen = (points - position) @ turn
        rays = seen[..., :2] / np.maximum(seen[..., 2:], 1e-3)
        return np.asarray(distorted(rays, lens, self._widest) * self.pinhole.focal + axis)

    def directions(self, pixels: Array) -> Array:
        return directions(undistorted(self.pinhole.rays(pixels), self.lens), self._turn)
