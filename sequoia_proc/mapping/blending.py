"""Placed frames as one map, a window at a time.

A pixel's fine detail comes from the frame that saw it most nearly from overhead. With a levelling,
its level is then brought to that of all the frames that saw it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.indices import INDICES
from sequoia_proc.io.crs import reprojected
from sequoia_proc.io.raster import (
    RGB,
    Georeference,
    Layer,
    Provenance,
    Shape,
    Window,
    size_of,
    windows,
)
from sequoia_proc.io.reducing import power_of_two, sampled
from sequoia_proc.mapping.grids import covering, enlarged, nodes_of
from sequoia_proc.mapping.levelling import Levelling, corrected, is_light
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.mapping.views import View, thumbnail_factor

_SEAM = 0.025  # in the tangent of the angle from overhead
_WINDOW_NODES, _WINDOW_PX = 128, 1024


@dataclass(frozen=True, eq=False)
class Mosaic:
    frames: Sequence[Placed]
    grid: Georeference
    shape: Shape
    levelling: Levelling | None = None

    @classmethod
    def on_grid(
        cls,
        frames: Sequence[Placed],
        crs: str,
        pixel_m: float,
        corner: tuple[float, float] = (0, 0),
    ) -> Mosaic:
        outlines = np.concatenate([frame.outline for frame in frames])
        return cls(
            frames,
            *covering(reprojected(outlines, frames[0].ground.crs, crs), crs, pixel_m, corner),
        )

    def layer(self, provenance: Provenance) -> Layer:
        bands = self.frames[0].image.layer.bands
        return Layer(self.shape, bands, self.read, provenance, self.grid, striped=False)

    @property
    def windows(self) -> list[Window]:
        """Of a size that suits `read`."""
        return windows(self.shape, (min(_WINDOW_PX, _WINDOW_NODES * self._step),) * 2)

    @cached_property
    def _step(self) -> int:
        """Geometry, weights and levels are smooth, so they are worked out at nodes this far
        apart."""
        sizes = [thumbnail_factor(frame.image.layer) / self._shrink(frame) for frame in self.frames]
        return min(power_of_two(float(np.median(sizes))), 32)

    @cached_property
    def _outlines(self) -> Array:
        outlines = np.array([frame.outline for frame in self.frames])
        return self.grid.pixels_at(reprojected(outlines, self.frames[0].ground.crs, self.grid.crs))

    def _shrink(self, frame: Placed) -> float:
        return self.grid.transform[0] / frame.pixel_m

    def read(self, window: Window) -> Array:
        step, ground, layer = self._step, self.frames[0].ground, self.frames[0].image.layer
        nodes, (rows, columns) = nodes_of(window, step), size_of(window)
        near = (self._outlines.max(1) > nodes[0, 0]) & (self._outlines.min(1) < nodes[-1, -1])
        points = ground.under(reprojected(self.grid.centres(nodes), self.grid.crs, ground.crs))
        points = points.astype(np.float32)
        views = {n: View.of(self.frames[n], points) for n in np.flatnonzero(near.all(1)).tolist()}
        views = {number: view for number, view in views.items() if view.margin.max() > 0}
        if not views:
            return np.full((len(layer.bands), rows, columns), np.nan, np.float32)
        corrections = self.levelling.corrections(views) if self.levelling else {}
        costs = np.array(
            [view.cost(2 * step * self._shrink(view.frame)) for view in views.values()]
        )
        weights = np.zeros(np.subtract(nodes.shape[:2], 2) * step, np.float32)
        total = np.zeros((len(layer.bands), *weights.shape), np.float32)
        # Where the best frames have no data, as in a glint, the next best get their turn.
        while np.isfinite(best := costs.min(0)).any():
            shares = (1 - (costs - np.nan_to_num(best, posinf=0)) / _SEAM).clip(0)
            unfilled = weights == 0
            for share, (number, view) in zip(shares, views.items(), strict=True):
                if share[1:-1, 1:-1].any():
                    self._add(view, share, corrections.get(number), unfilled, total, weights)
            gaps = cv2.resize(
                (weights == 0).astype("f4"), None, None, 1 / step, 1 / step, cv2.INTER_AREA
            )
            np.copyto(costs, np.inf, where=(shares > 0) | (np.pad(gaps, 1, "edge") == 0))
        weights[weights == 0] = np.nan
        pixels: Array = total[:, :rows, :columns] / weights[:rows, :columns]
        return pixels.clip(*_bounds(layer), out=pixels) if self.levelling else pixels

    def _add(
        self,
        view: View,
        share: Array,
        correction: Array | None,
        wanted: Array,
        total: Array,
        weights: Array,
    ) -> None:
        step, layer = self._step, view.frame.image.layer
        reached = cv2.dilate((share > 0).view(np.uint8), np.ones((3, 3), np.uint8))[1:-1, 1:-1]
        left, top, width, height = cv2.boundingRect(reached)
        nodes = np.s_[top : top + height + 2, left : left + width + 2]
        part = np.s_[top * step : (top + height) * step, left * step : (left + width) * step]
        weight, x, y = (enlarged(plane[nodes], step) for plane in (share, view.x, view.y))
        pixels = sampled(layer, x, y, max(1, round(self._shrink(view.frame))))
        weight = weight * (wanted[part] & np.isfinite(pixels).all(0))
        for number, (band, plane) in enumerate(zip(layer.bands, pixels, strict=True)):
            if correction is not None:
                plane = corrected(
                    band, plane, correction[number][nodes], partial(enlarged, step=step)
                )
            total[number][part] += cv2.patchNaNs(plane, 0) * weight
        weights[part] += weight


def _bounds(layer: Layer) -> tuple[float, float]:
    """What the values can be, which levelling must not take them beyond."""
    if layer.bands[0] in INDICES and not layer.provenance.altered:
        return INDICES[layer.bands[0]].bounds
    is_share = layer.bands == RGB or (
        layer.provenance.scale == "reflectance" and is_light(layer.bands[0])
    )
    return (0, 1) if is_share and not layer.provenance.altered else (-np.inf, np.inf)
