"""One capture through the stages: radiometry on the sensor's pixels, then one resampling."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.tags import COPY_AGAIN
from sequoia_proc.choices import BlackLevel
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.card import Capture
from sequoia_proc.geometry.registration import Reference, align
from sequoia_proc.geometry.warp import Grid, Maps, View, resample, sensor_maps, sensor_nodes
from sequoia_proc.indices import compute_index
from sequoia_proc.radiometry.sensor import radiance

_STRIP_ROWS = 128  # few enough to stay in the processor's cache from the map to the index


@dataclass(frozen=True, eq=False)
class Rig:
    """A flight's geometry: its output grid, and each band's view as fitted to its images."""

    grid: Grid
    reference: str
    views: Mapping[str, View]

    @cached_property
    def reference_maps(self) -> Maps:
        return sensor_maps(sensor_nodes(self.views[self.reference], self.grid), self.grid)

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


def process_capture(
    capture: Capture,
    rig: Rig,
    factors: Mapping[str, float],
    *,
    index: str | None = None,
    ceiling: float = np.inf,
    black_level: BlackLevel = "frame",
) -> Processed:
    """The bands in `factors`, or an index of them: calibrated, registered and clipped."""
    images = {}
    for band in dict.fromkeys([rig.reference, *factors]):
        frame = capture.frame(band)
        if frame.optics != rig.views[band].optics:
            raise FrameError(f"{frame.path} has other lens tags than its flight. {COPY_AGAIN}")
        images[band] = sensor_image(capture, band, factors.get(band, 1.0), black_level)
    reference, grid = rig.reference_of(images[rig.reference]), rig.grid
    aligned = {
        band: align(reference, images[band], rig.views[band])
        for band in factors
        if band != rig.reference
    }
    names = (index,) if index else tuple(factors)
    pixels = np.empty((len(names), grid.height, grid.width), np.float32)
    for top in range(0, grid.height, _STRIP_ROWS):
        rows = slice(top, top + _STRIP_ROWS)
        maps = {band: sensor_maps(found.nodes, grid, rows) for band, found in aligned.items()}
        maps[rig.reference] = rig.reference_maps[0][rows], rig.reference_maps[1][rows]
        strips = {band: resample(images[band], maps[band]) for band in factors}
        for strip in strips.values():
            strip.clip(0, ceiling, out=strip)
        if index:
            compute_index(index, strips, pixels[0, rows])
        else:
            np.stack(list(strips.values()), out=pixels[:, rows])
    return Processed(names, pixels, {band: a.residual_px for band, a in aligned.items()})
