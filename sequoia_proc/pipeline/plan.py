"""Everything that is decided once per flight, and the work that is left for each capture."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from sequoia_proc import quality
from sequoia_proc.arrays import Array
from sequoia_proc.cameras.per_band import write_per_band
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.io.files import significant
from sequoia_proc.io.reading import read_raster
from sequoia_proc.io.writing import write_raster
from sequoia_proc.pipeline.chain import Chain
from sequoia_proc.pipeline.options import Settings
from sequoia_proc.quality import Measures
from sequoia_proc.radiometry.calibration import CEILINGS, CaptureCalibration
from sequoia_proc.runs.fingerprints import stamps, step_key
from sequoia_proc.stages.images import CaptureImages, provenance_of
from sequoia_proc.stages.radiometry import flat_counts
from sequoia_proc.stages.rig import Rig

STACK = "reflectance"
PER_BAND = "per-band reflectance"
_SAMPLE_STEP = 17
_THUMBNAIL_WIDTH = 240


def name_of(product: str) -> str:
    """Without the formula of a user's own index."""
    return product.partition("=")[0]


type Row = dict[str, object]


@dataclass(frozen=True, eq=False)
class Task:
    """`known` is what the tags say of its quality. A `pictured` one is shown in the report."""

    capture: Capture
    calibration: CaptureCalibration
    known: Measures
    pictured: bool

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(self.calibration.gain_and_offset)


@dataclass(frozen=True, eq=False)
class Outcome:
    """A capture's cells of `captures.csv`, and for a pictured one a small copy of its last band."""

    row: Row
    thumbnail: Array | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """`folders` says where each product's rasters go: indices as typed, `STACK` or `PER_BAND`."""

    folders: Mapping[str, Path]
    rig: Rig
    typical: Measures
    chain: Chain
    settings: Settings

    def files(self, task: Task) -> list[str]:
        endings = [f"_{band}" for band in task.bands] if PER_BAND in self.folders else [""]
        return [f"{task.capture.name}{ending}.tif" for ending in endings]

    def keys(self, product: str, tasks: Sequence[Task]) -> list[str]:
        """For each task, a name that changes with anything that its result depends on."""
        rig, settings = self.rig, self.settings
        shared = step_key(
            (product, self.typical, settings.skip, settings.token),
            (settings.black_level, settings.keep_all, settings.compress),
            (rig.grid, rig.near, [(view.optics, view.correction) for view in rig.views.values()]),
        )
        return [
            step_key(
                (shared, provenance_of(task.capture), task.calibration, task.known),
                stamps(frame.path for frame in task.capture.frames.values()),
            )
            for task in tasks
        ]

    def size_of(self, task: Task) -> int:
        """About how many bytes its files take."""
        bands = len(task.bands) if {STACK, PER_BAND} & {*self.folders} else 1
        return 4 * bands * self.rig.grid.width * self.rig.grid.height

    def run(self, task: Task, products: Sequence[str]) -> dict[str, Outcome]:
        """Check, process and store one capture. Each check comes as early as it can."""
        if rejected := self._rejection(task.known):
            return dict.fromkeys(products, rejected)
        images = self.chain.on_the_sensor(task.capture, task.calibration)
        measures = _measured(task, images, self.rig.reference)
        if rejected := self._rejection(measures):
            return dict.fromkeys(products, rejected)
        if PER_BAND in products:
            return {PER_BAND: self._kept(task, measures, self._write_per_band(task, images))}
        images = self.chain.on_the_grid(images, self.rig)
        measures = replace(measures, registration_px=images.provenance.registration_px)
        if rejected := self._rejection(measures):
            return dict.fromkeys(products, rejected)
        if len(products) > 1:
            images.as_raster()  # which resamples each band once, for all of them
        return {p: self._kept(task, measures, self._write(p, task, images)) for p in products}

    def _write(self, product: str, task: Task, images: CaptureImages) -> Array:
        raster = self.chain.finished(images, None if product == STACK else product)
        path = self.folders[product] / self.files(task)[0]
        write_raster(path, raster, compress=self.settings.compress)
        return np.asarray(raster.pixels[-1])

    def _write_per_band(self, task: Task, images: CaptureImages) -> Array:
        """Photogrammetry programs take no NaN, so saturated pixels keep the least they can be."""
        capture = task.capture
        if any(np.isnan(plane).any() for plane in images.planes.values()):
            frames = {
                band: replace(frame, response=replace(frame.response, saturation=2**16))
                for band, frame in capture.frames.items()
            }
            images = self.chain.on_the_sensor(replace(capture, frames=frames), task.calibration)
        raster, ceiling = self.chain.finished(images, None), CEILINGS[task.calibration.scale]
        for band, name in zip(task.bands, self.files(task), strict=True):
            whole = cv2.patchNaNs(raster.band(band).clip(0, ceiling), 0)
            write_per_band(self.folders[PER_BAND] / name, capture.frames[band], whole)
        return np.asarray(raster.pixels[-1])

    def _rejection(self, measures: Measures) -> Outcome | None:
        reason = None if self.settings.keep_all else quality.objection(measures, self.typical)
        row: Row = {"status": "rejected", "reason": reason}
        return Outcome(row | _cells(measures)) if reason else None

    def _kept(self, task: Task, measures: Measures, plane: Array) -> Outcome:
        sample = plane[::_SAMPLE_STEP, ::_SAMPLE_STEP]
        valid = sample[np.isfinite(sample)]
        row = {
            "status": "ok",
            "reason": quality.objection(measures, self.typical),
            "median": significant(float(np.median(valid)), 4) if valid.size else None,
            **_cells(measures),
        }
        return Outcome(row, _thumbnail(plane) if task.pictured else None)


def recalled(task: Task, row: Row, paths: Sequence[Path]) -> Outcome:
    """The outcome of a task whose files an earlier run wrote to these paths."""
    if task.pictured and paths:
        with suppress(FrameError):  # the user may have changed it
            return Outcome(row, _thumbnail(read_raster(paths[-1]).pixels[-1]))
    return Outcome(row)


def _thumbnail(plane: Array) -> Array:
    size = _THUMBNAIL_WIDTH, round(_THUMBNAIL_WIDTH * plane.shape[0] / plane.shape[1])
    return cv2.resize(plane[::2, ::2], size, interpolation=cv2.INTER_AREA)


def _measured(task: Task, images: CaptureImages, reference: str) -> Measures:
    saturated, clipped, levels = [], [], []
    for band, (gain, offset) in task.calibration.gain_and_offset.items():
        sample = images.planes[band][::23, ::23]
        saturated.append(float(np.isnan(sample).mean()))
        clipped.append(float((sample > CEILINGS[task.calibration.scale]).mean()))
        bright = np.sort(sample, axis=None)[int(0.95 * sample.size)]  # NaN sorts last
        full = gain * task.capture.frames[band].response.full_scale
        levels.append(float(np.nan_to_num((bright - offset) / full, nan=1)))
    plane = (
        images.planes[reference]
        if reference in images.planes
        else flat_counts(task.capture, reference)
    )
    return replace(
        task.known,
        sharpness=quality.sharpness(plane),
        saturated_share=max(saturated),
        clipped_share=max(clipped),
        level=min(levels),
    )


def _cells(measures: Measures) -> Row:
    return {name: value and round(value, 3) for name, value in asdict(measures).items()}
