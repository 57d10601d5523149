"""One capture's bands on their way through the stages."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from sequoia_proc.arrays import Array
from sequoia_proc.errors import StageOrderError
from sequoia_proc.flight import clock
from sequoia_proc.flight.scan import Capture
from sequoia_proc.geometry.warp import (
    Grid,
    Maps,
    View,
    pinhole_view,
    resample,
    sensor_maps,
    sensor_nodes,
)
from sequoia_proc.io.flight_names import names_of
from sequoia_proc.io.raster import Provenance, Raster, as_band, band_number
from sequoia_proc.radiometry.sensor import above_black
from sequoia_proc.stages.order import then


@dataclass(frozen=True, eq=False)
class PendingWarp:
    """A resampling that is decided but not yet done, so that there need be only one.

    `views` say how each band's array sees the `grid`. `nodes` refine that for a registered band.
    """

    grid: Grid
    views: Mapping[str, View]
    nodes: Mapping[str, Maps] = field(default_factory=dict)

    def maps(self, band: str) -> Sequence[Maps] | Iterator[Maps]:
        """For each of the grid's strips."""
        if band not in self.nodes:
            return _steady_maps(self.views[band], self.grid)
        return (sensor_maps(self.nodes[band], self.grid, strip) for strip in self.grid.strips)


@lru_cache(maxsize=6)  # a flight's reference band has the same maps in every capture
def _steady_maps(view: View, grid: Grid) -> list[Maps]:
    nodes = sensor_nodes(view, grid)
    return [sensor_maps(nodes, grid, strip) for strip in grid.strips]


@dataclass(frozen=True, eq=False)
class CaptureImages:
    """The bands of one capture, as the stages from `read` to `register` return them.

    Attributes:
        capture: The capture, with each band's tags.
        planes: Each band's array before any `warp`. Use `band` to look at one.
        provenance: Where they came from, and the `steps` so far.
        has_black_level: Whether the values still hold the sensor's black level.
        warp: The resampling that `undistort` and `register` have decided on.
        residual_px: After `register`, how far each band still is from the reference band, in
            pixels; None where there was no texture to measure it by.
    """

    capture: Capture
    planes: Mapping[str, Array]
    provenance: Provenance
    has_black_level: bool = True
    warp: PendingWarp | None = None
    residual_px: Mapping[str, float | None] = field(default_factory=dict)

    def __repr__(self) -> str:
        steps = ", ".join(self.provenance.steps)
        return f"<CaptureImages {self.capture.name}: {', '.join(self.bands)} after {steps}>"

    @property
    def bands(self) -> tuple[str, ...]:
        """The names of the bands, from the shortest wavelength."""
        return tuple(self.planes)

    @cached_property
    def pixels(self) -> Array:
        """All bands as float32 (band, row, column), with NaN for no data."""
        if self.warp is None:
            return np.stack([self.band(name) for name in self.bands])
        pixels = np.empty(
            (len(self.bands), self.warp.grid.height, self.warp.grid.width), np.float32
        )
        for columns, strips in self.strips(self.bands):
            np.stack(strips, out=pixels[..., columns])
        return pixels

    @property
    def is_resampled(self) -> bool:
        """Whether the pending warp has been done, so that its `pixels` are at hand."""
        return bool(self.warp) and "pixels" in vars(self)

    def band(self, name: str) -> Array:
        """One band as float32 (row, column), with NaN for no data.

        Raises `InputError` if there is none of that name.
        """
        number = band_number(self.bands, name)
        if self.warp:
            return np.asarray(self.pixels[number])
        plane = self.planes[name]
        is_raw = plane.dtype.kind != "f"
        return above_black(plane, 0, self.saturation(name)) if is_raw else plane

    def with_band(self, name: str, values: ArrayLike) -> CaptureImages:
        """A copy in which this band has these values, to go on from.

        After `undistort`, the band is then resampled a second time if it is registered.
        Raises `InputError` if the values have another shape than `band(name)`.
        """
        planes = {**self.planes, name: as_band(name, values, self.band(name).shape)}
        if self.warp is None:
            return replace(self, planes=planes)
        views = {**self.warp.views, name: pinhole_view(self.warp.grid)}
        nodes = {band: nodes for band, nodes in self.warp.nodes.items() if band != name}
        return replace(self, planes=planes, warp=PendingWarp(self.warp.grid, views, nodes))

    def black_level(self, name: str) -> float:
        """The count that no light gives in a band; 0 once it has been subtracted."""
        return self.capture.frame(name).response.black if self.has_black_level else 0.0

    def saturation(self, name: str) -> float:
        """The count from which a band's stored array is no data."""
        is_raw = self.planes[name].dtype.kind != "f"
        return self.capture.frame(name).response.saturation if is_raw else np.inf

    def as_raster(self) -> Raster:
        """The bands as they are now, as a plain raster."""
        return Raster(self.pixels, self.bands, self.provenance)

    def strips(self, bands: Sequence[str]) -> Iterator[tuple[slice, list[Array]]]:
        """Do the pending warp, a strip of columns at a time. Reflectance is clipped to 0..1."""
        assert self.warp
        ceiling = 1.0 if self.provenance.scale == "reflectance" else np.inf
        for columns, *maps in zip(self.warp.grid.strips, *map(self.warp.maps, bands), strict=True):
            strips = [resample(self.planes[b], m) for b, m in zip(bands, maps, strict=True)]
            yield columns, [strip.clip(0, ceiling, out=strip) for strip in strips]


def advanced(images: CaptureImages, stage: str) -> CaptureImages:
    """The same images with one more step on record. Raises `StageOrderError` if it cannot be."""
    steps = then(getattr(images, "provenance", Provenance()).steps, stage)
    if not isinstance(images, CaptureImages):
        raise StageOrderError(
            f"{stage} takes what `stages.read` and the stages after it return, not a "
            f"{type(images).__name__}. Start with stages.read(capture)."
        )
    return replace(images, provenance=replace(images.provenance, steps=steps))


def provenance_of(capture: Capture) -> Provenance:
    """Of its raw counts."""
    position, frame = capture.position, capture.first
    yaw, pitch, roll = frame.attitude_deg or (frame.heading_deg, None, None)
    return Provenance(
        camera=capture.camera.name,
        serial=capture.camera.serial,
        flight=capture.flight_id and names_of(capture.flight_id)[0],
        flight_id=capture.flight_id,
        capture=capture.name,
        time=clock.time_text(capture),
        date=capture.day.isoformat() if clock.is_set(capture) else None,
        yaw_deg=yaw,
        pitch_deg=pitch,
        roll_deg=roll,
        height_m=capture.height_m,
        height_source=capture.height_source,
        calibration="none",
        scale="uncalibrated",
        sensor_model=None if frame.response.sensor_model == "own" else frame.response.sensor_model,
        steps=("read",),
        **position.tags if position else {},
    )
