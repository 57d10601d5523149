"""How one frame sees points of the ground, and the smooth level of its values there."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reducing import area_mean, power_of_two, reduced
from sequoia_proc.mapping.placement import Placed

_THUMBNAIL_SIDE = 180
_WEIGHT_SLANT = 0.45  # the Gaussian's width, in the tangent of the angle from overhead
_FADE_SHARE = 0.15
_EDGE_SHARE = 0.03
_UNMATCHED_COST, _UNMATCHED_WEIGHT = 10.0, 1e-4  # such frames only fill what no other shows


@dataclass(frozen=True, eq=False)
class View:
    """For each point: the frame's column `x` and row `y`, and the way from the camera as metres
    `east` and `north` for each metre down. `margin` is a share of the frame's shorter side."""

    frame: Placed
    x: Array
    y: Array
    east: Array
    north: Array
    margin: Array

    @classmethod
    def of(cls, frame: Placed, points: Array) -> Self:
        """`points` are float32 (row, column, east and north and up)."""
        camera = frame.camera
        pixels = camera.pixels(points)
        east, north, up = (points[..., axis] - float(camera.pose[axis]) for axis in range(3))
        down = np.maximum(-up, 1e-3)
        margin = camera.pinhole.margin(pixels) / min(camera.pinhole.size)
        x, y = cv2.split(pixels)
        return cls(frame, x, y, east / down, north / down, margin)

    @cached_property
    def _slant(self) -> Array:
        return cv2.magnitude(self.east, self.north)

    @cached_property
    def weight(self) -> Array:
        """In a mean of views. It fades to 0 at the frame's edge, so that no edge shows."""
        fade = (self.margin / _FADE_SHARE).clip(0, 1)
        weight = np.exp(-0.5 / _WEIGHT_SLANT**2 * self._slant**2) * fade * fade
        return np.asarray(weight if self.frame.pose.matched else weight * _UNMATCHED_WEIGHT)

    def cost(self, beyond: float) -> Array:
        """Least overhead, more at the frame's edges, and infinite over `beyond` px outside it."""
        cost = self._slant + 0.3 * (1 - self.margin / _EDGE_SHARE).clip(0, 2)
        cost += 0 if self.frame.pose.matched else _UNMATCHED_COST
        cost[self.margin * min(self.frame.camera.pinhole.size) <= -beyond] = np.inf
        return np.asarray(cost)

    def terms(self) -> list[Array]:
        """What its values may vary with: the angle of view and, last, the distance from the
        optical axis. All are 0 for a view straight down the axis."""
        east, north, pinhole = self.east, self.north, self.frame.camera.pinhole
        off_axis = (
            cv2.magnitude(self.x - pinhole.axis[0], self.y - pinhole.axis[1]) / pinhole.focal
        ) ** 2
        return [east, north, east * east, east * north, north * north, off_axis, off_axis**2]

    def level(self, thumbnail: Array) -> Array:
        """(band, row, column), from the frame's `thumbnail`."""
        factor = thumbnail_factor(self.frame.image.layer)
        x, y = ((axis + 0.5) / factor - 0.5 for axis in (self.x, self.y))
        return np.array(
            [cv2.remap(p, x, y, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE) for p in thumbnail]
        )


def thumbnail_factor(layer: Layer) -> int:
    return max(2, power_of_two(max(layer.shape) / _THUMBNAIL_SIDE))


def thumbnail(layer: Layer) -> Array:
    """A small copy, blurred so that rows and plots leave little pattern in it. Each view blurs
    that pattern differently, which would pass for a difference of level."""
    half = reduced(layer, thumbnail_factor(layer) // 2)
    rows, columns = half.shape[0] // 2, half.shape[1] // 2
    planes = half.read((slice(0, 2 * rows), slice(0, 2 * columns)))
    return np.array([area_mean(blurred(plane, 5), (rows, columns)) for plane in planes])


def blurred(plane: Array, sigma: float) -> Array:
    """Gaps are left out of each mean, and small ones are filled."""
    valid = np.isfinite(plane)
    if valid.all():
        return cv2.GaussianBlur(plane, (0, 0), sigma)
    total, share = (blurred(p, sigma) for p in (np.where(valid, plane, 0), valid.astype("f4")))
    return np.asarray(total / np.where(share > 0.1, share, np.nan))
