"""One capture through the stages: radiometry on the sensor's pixels, then one resampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.tags import COPY_AGAIN
from sequoia_proc.constants import BlackLevel
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.geometry.registration import Reference, align
from sequoia_proc.geometry.warp import Grid, Maps, View, resample, sensor_maps, sensor_nodes
from sequoia_proc.indices import INDICES
from sequoia_proc.radiometry.sensor import radiance

type Line = tuple[float, float]  # reflectance = factor * radiance + offset


@dataclass(frozen=True, eq=False)
class Rig:
    """A flight's geometry: its output grid, and each band's view as fitted to its images.

    `near` says that the flight may be low enough for parallax to vary with depth.
    """

    grid: Grid
    reference: str
    views: Mapping[str, View]
    near: bool = False

    @cached_property
    def reference_maps(self) -> list[Maps]:
        """For each of the grid's strips."""
        nodes = sensor_nodes(self.views[self.reference], self.grid)
        return [sensor_maps(nodes, self.grid, columns) for columns in self.grid.strips]

    def reference_of(self, image: Array) -> Reference:
        return Reference(image, self.views[self.reference], self.grid)


@dataclass(frozen=True, eq=False)
class Processed:
    """Pixels on the rig's grid, and each band's residual: None where it could not be measured."""

    bands: tuple[str, ...]
    pixels: Array
    residual_px: Mapping[str, float | None]

    @property
    def worst_residual_px(self) -> float | None:
        return max((px for px in self.residual_px.values() if px is not None), default=None)


def sensor_image(
    capture: Capture, band: str, factor: float = 1.0, black_level: BlackLevel = "frame"
) -> Array:
    frame = capture.frame(band)
    return radiance(read_pixels(frame), frame.response, factor=factor, black_level=black_level)


def sensor_images(
    capture: Capture, rig: Rig, lines: Mapping[str, Line], black_level: BlackLevel = "frame"
) -> dict[str, Array]:
    """Reflectance on the sensor's pixels of the bands in `lines`, and the reference band."""
    images = {}
    for band in dict.fromkeys([rig.reference, *lines]):
        frame = capture.frame(band)
        if frame.optics != rig.views[band].optics:
            raise FrameError(f"{frame.path} has other lens tags than its flight. {COPY_AGAIN}")
        factor, offset = lines.get(band, (1.0, 0.0))
        images[band] = sensor_image(capture, band, factor, black_level)
        if offset:
            images[band] += np.float32(offset)
    return images


def register(
    images: Mapping[str, Array],
    rig: Rig,
    bands: tuple[str, ...],
    *,
    index: str | None = None,
    ceiling: float = np.inf,
) -> Processed:
    """`bands` of the sensor images, or an index of them: undistorted, registered and clipped."""
    reference, grid = rig.reference_of(images[rig.reference]), rig.grid
    aligned = {
        band: align(reference, images[band], rig.views[band], rig.near)
        for band in bands
        if band != rig.reference
    }
    names = (index,) if index else bands
    pixels = np.empty((len(names), grid.height, grid.width), np.float32)
    for columns, fixed in zip(grid.strips, rig.reference_maps, strict=True):
        maps = {band: sensor_maps(found.nodes, grid, columns) for band, found in aligned.items()}
        maps[rig.reference] = fixed
        strips = {band: resample(images[band], maps[band]) for band in bands}
        for strip in strips.values():
            strip.clip(0, ceiling, out=strip)
        if index:
            INDICES[index].of([strips[b] for b in INDICES[index].bands], pixels[0, :, columns])
        else:
            np.stack(list(strips.values()), out=pixels[..., columns])
    return Processed(names, pixels, {band: a.residual_px for band, a in aligned.items()})
