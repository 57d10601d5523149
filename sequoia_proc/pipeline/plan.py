"""Everything that is decided once per flight, and the work that is left for each capture."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import cv2
import numpy as np

from sequoia_proc import quality
from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.cameras.per_band import write_per_band
from sequoia_proc.cameras.tags import COPY_AGAIN
from sequoia_proc.errors import FrameError
from sequoia_proc.flight import clock
from sequoia_proc.flight.height import Height
from sequoia_proc.flight.scan import Capture
from sequoia_proc.indices import INDICES
from sequoia_proc.io.files import significant
from sequoia_proc.io.flight_names import names_of
from sequoia_proc.io.raster import Provenance, Raster
from sequoia_proc.io.reading import read_raster
from sequoia_proc.io.writing import write_raster
from sequoia_proc.pipeline.capture import Line, Rig, register, sensor_images
from sequoia_proc.pipeline.options import Settings
from sequoia_proc.quality import Measures
from sequoia_proc.radiometry.calibration import CEILINGS, Scale
from sequoia_proc.radiometry.sensor import radiance
from sequoia_proc.runs.fingerprints import stamps, step_key

STACK = "reflectance"
PER_BAND = "per-band reflectance"
_SAMPLE_STEP = 17
_THUMBNAIL_WIDTH = 240

type Row = dict[str, object]


@dataclass(frozen=True, eq=False)
class Task:
    """`known` is what the tags say of its quality. A `pictured` one is shown in the report."""

    capture: Capture
    lines: Mapping[str, Line]
    known: Measures = field(default_factory=Measures)
    pictured: bool = False


@dataclass(frozen=True, eq=False)
class Outcome:
    """A capture's cells of `captures.csv`, and for a pictured one a small copy of its last band."""

    row: Row
    thumbnail: Array | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """`product` is an index's name, `STACK` or `PER_BAND`. Rasters are written to `folder`."""

    product: str
    folder: Path
    flight_id: str
    rig: Rig
    calibration: str
    scale: Scale
    height: Height | None
    typical: Measures
    settings: Settings

    def files(self, task: Task) -> list[str]:
        name = task.capture.name
        return (
            [f"{name}_{b}.tif" for b in task.lines] if self.product == PER_BAND else [f"{name}.tif"]
        )

    def keys(self, tasks: Sequence[Task]) -> list[str]:
        """For each task, a name that changes with anything that its result depends on."""
        rig, settings = self.rig, self.settings
        shared = step_key(
            (self.product, self.flight_id, self.calibration, self.scale, self.height),
            (self.typical, settings.black_level, settings.keep_all, settings.compress),
            (rig.grid, rig.near, [(view.optics, view.correction) for view in rig.views.values()]),
        )
        return [
            step_key(
                (shared, task.capture.name, task.capture.time, task.lines, task.known),
                stamps(frame.path for frame in task.capture.frames.values()),
            )
            for task in tasks
        ]

    def size_of(self, task: Task) -> int:
        """About how many bytes its files take."""
        bands = 1 if self.product in INDICES else len(task.lines)
        return 4 * bands * self.rig.grid.width * self.rig.grid.height

    def run(self, task: Task) -> Outcome:
        """Check, process and store one capture. Each check comes as early as it can."""
        if rejected := self._rejection(task.known):
            return rejected
        capture = task.capture
        frames = {band: capture.frame(band) for band in task.lines}
        if not np.isfinite(list(task.lines.values())).all():
            raise FrameError(
                f"{capture.first.path} has no sunshine record within 10 s. Use "
                "--calibration panel to do without the sensor."
            )
        for band, (factor, _) in task.lines.items():
            if not 1e-12 < _full_scale(frames[band], factor) < 1e12:
                raise FrameError(
                    f"{frames[band].path} has an impossible light or exposure. {COPY_AGAIN}"
                )
        images = sensor_images(capture, self.rig, task.lines, self.settings.black_level)
        ceiling = CEILINGS[self.scale]
        measures = _measured(task, images, self.rig.reference, ceiling)
        if rejected := self._rejection(measures):
            return rejected
        if self.product == PER_BAND:
            for band, name in zip(task.lines, self.files(task), strict=True):
                whole = _without_gaps(images[band], task, band, self.settings)
                write_per_band(self.folder / name, capture.frames[band], whole.clip(0, ceiling))
            return self._kept(task, measures, images[self.rig.reference])
        index = self.product if self.product in INDICES else None
        done = register(images, self.rig, tuple(task.lines), index=index, ceiling=ceiling)
        measures = replace(measures, registration_px=done.worst_residual_px)
        if rejected := self._rejection(measures):
            return rejected
        raster = Raster(done.pixels, done.bands, self._provenance(capture, measures))
        write_raster(self.folder / self.files(task)[0], raster, compress=self.settings.compress)
        return self._kept(task, measures, done.pixels[-1])

    def _rejection(self, measures: Measures) -> Outcome | None:
        reason = None if self.settings.keep_all else quality.objection(measures, self.typical)
        return (
            Outcome({"status": "rejected", "reason": reason, **_cells(measures)})
            if reason
            else None
        )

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

    def _provenance(self, capture: Capture, measures: Measures) -> Provenance:
        position, grid = capture.position, self.rig.grid
        sensor_model = capture.first.response.sensor_model
        yaw, pitch, roll = capture.first.attitude_deg or (capture.first.heading_deg, None, None)
        return Provenance(
            camera=capture.camera.name,
            serial=capture.camera.serial,
            flight=names_of(self.flight_id)[0],
            flight_id=self.flight_id,
            capture=capture.name,
            time=time_text(capture),
            date=capture.day.isoformat() if clock.is_set(capture) else None,
            latitude=position.latitude if position else None,
            longitude=position.longitude if position else None,
            gps_altitude_m=position.altitude_m if position else None,
            yaw_deg=yaw,
            pitch_deg=pitch,
            roll_deg=roll,
            height_m=measures.height_m,
            height_source=self.height.source if self.height else None,
            focal_px=grid.focal,
            axis_col=-grid.left,
            axis_row=-grid.top,
            calibration=self.calibration,
            scale=self.scale,
            sensor_model=None if sensor_model == "own" else sensor_model,
            registration_px=measures.registration_px and round(measures.registration_px, 3),
        )


def recalled(task: Task, row: Row, paths: Sequence[Path]) -> Outcome:
    """The outcome of a task whose files an earlier run wrote to these paths."""
    if task.pictured and paths:
        with suppress(FrameError):  # the user may have changed it
            return Outcome(row, _thumbnail(read_raster(paths[-1]).pixels[-1]))
    return Outcome(row)


def _thumbnail(plane: Array) -> Array:
    size = _THUMBNAIL_WIDTH, round(_THUMBNAIL_WIDTH * plane.shape[0] / plane.shape[1])
    return cv2.resize(plane[::2, ::2], size, interpolation=cv2.INTER_AREA)


def _full_scale(frame: Frame, factor: float) -> float:
    """The value of a pixel that is about to saturate."""
    return factor * frame.response.scale * (frame.response.saturation - frame.response.black)


def _measured(task: Task, images: Mapping[str, Array], reference: str, ceiling: float) -> Measures:
    saturated, clipped, levels = [], [], []
    for band, (factor, offset) in task.lines.items():
        sample = images[band][::23, ::23]
        saturated.append(float(np.isnan(sample).mean()))
        clipped.append(float((sample > ceiling).mean()))
        bright = np.sort(sample, axis=None)[int(0.95 * sample.size)]  # NaN sorts last
        full = _full_scale(task.capture.frames[band], factor)
        levels.append(float(np.nan_to_num((bright - offset) / full, nan=1)))
    sharpness = quality.sharpness(images[reference])
    return replace(
        task.known,
        sharpness=sharpness,
        saturated_share=max(saturated),
        clipped_share=max(clipped),
        level=min(levels),
    )


def _without_gaps(image: Array, task: Task, band: str, settings: Settings) -> Array:
    """Photogrammetry programs cannot take NaN, so saturated pixels keep the least they can be."""
    if not np.isnan(image).any():
        return image
    frame, (factor, offset) = task.capture.frames[band], task.lines[band]
    response = replace(frame.response, saturation=2**16)
    whole = radiance(read_pixels(frame), response, factor=factor, black_level=settings.black_level)
    return np.asarray(np.nan_to_num(whole) + np.float32(offset))


def _cells(measures: Measures) -> Row:
    return {name: value and round(value, 3) for name, value in asdict(measures).items()}


def time_text(capture: Capture) -> str | None:
    return capture.time.isoformat(timespec="milliseconds") if clock.is_set(capture) else None
