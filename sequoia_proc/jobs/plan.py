"""Everything that is decided once per flight, and the work that is left for each capture."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sequoia_proc.choices import BlackLevel
from sequoia_proc.errors import FrameError
from sequoia_proc.flight import clock
from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.height import Height
from sequoia_proc.pipeline import Rig, process_capture
from sequoia_proc.radiometry.calibration import Scale
from sequoia_proc.raster import Provenance, Raster, write_raster

STACK = "reflectance"
_SAMPLE_STEP = 12

Row = dict[str, object]


@dataclass(frozen=True)
class Task:
    capture: Capture
    factors: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Plan:
    """`product` is an index's name or `STACK`."""

    product: str
    folder: Path
    rig: Rig
    calibration: str
    scale: Scale
    black_level: BlackLevel
    compress: bool
    height: Height | None

    def make(self, task: Task) -> Raster:
        if not np.isfinite(list(task.factors.values())).all():
            raise FrameError(
                f"{task.capture.first.path} has no sunshine record within 10 s. Use "
                "--calibration panel to do without the sensor."
            )
        done = process_capture(
            task.capture,
            self.rig,
            task.factors,
            index=None if self.product == STACK else self.product,
            ceiling=1.0 if self.scale == "reflectance" else np.inf,
            black_level=self.black_level,
        )
        return Raster(
            done.pixels, done.bands, self._provenance(task.capture, done.worst_residual_px)
        )

    def write(self, task: Task) -> Row:
        """Process and store one capture, and return what was measured on the way."""
        raster = self.make(task)
        write_raster(self.folder / f"{task.capture.name}.tif", raster, compress=self.compress)
        sample = raster.pixels[-1, ::_SAMPLE_STEP, ::_SAMPLE_STEP]
        valid = sample[np.isfinite(sample)]
        return {
            "status": "ok",
            "height_m": raster.provenance.height_m,
            "registration_px": raster.provenance.registration_px,
            "median": round(float(np.median(valid)), 4) if valid.size else None,
            "valid_share": round(valid.size / sample.size, 4),
        }

    def _provenance(self, capture: Capture, residual_px: float | None) -> Provenance:
        position, grid = capture.position, self.rig.grid
        yaw, pitch, roll = capture.first.attitude_deg or (None, None, None)
        return Provenance(
            camera=capture.camera.name,
            serial=capture.camera.serial,
            flight=self.folder.name,
            capture=capture.name,
            time=time_text(capture),
            date=capture.day.isoformat() if clock.is_set(capture) else None,
            latitude=position.latitude if position else None,
            longitude=position.longitude if position else None,
            gps_altitude_m=position.altitude_m if position else None,
            yaw_deg=yaw,
            pitch_deg=pitch,
            roll_deg=roll,
            height_m=self.height.of(capture) if self.height else None,
            height_source=self.height.source if self.height else None,
            focal_px=grid.focal,
            axis_col=-grid.left,
            axis_row=-grid.top,
            calibration=self.calibration,
            scale=self.scale,
            registration_px=None if residual_px is None else round(residual_px, 3),
        )


def time_text(capture: Capture) -> str | None:
    return capture.time.isoformat(timespec="milliseconds") if clock.is_set(capture) else None
