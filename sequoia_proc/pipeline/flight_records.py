"""What is written about a flight beside its rasters."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

import numpy as np

from sequoia_proc.flight.clock import time_text
from sequoia_proc.flight.scan import Capture
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.io.files import csv_file, write_csv, write_json
from sequoia_proc.pipeline.plan import Plan, Row, Task
from sequoia_proc.radiometry import coefficients
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.radiometry.panel import BandReading
from sequoia_proc.runs.records import Record

PAGE_NAME = "report.html"
CAPTURES_TABLE = "captures.csv"
CAPTURE_COLUMNS = (
    *("capture", "status", "reason", "time", "latitude", "longitude", "height_m"),
    *("registration_px", "median", "sharpness", "saturated_share", "tilt_deg", "light_change"),
    *("gps_altitude_m", "source", "clipped_share"),
)
SUNSHINE_TABLE = "sunshine.csv"
_SUNSHINE_COLUMNS = ("time", "band", "irradiance", "levelled", "yaw_deg", "pitch_deg", "roll_deg")
FILES = (CAPTURES_TABLE, SUNSHINE_TABLE, coefficients.FILE_NAME, PAGE_NAME)


@dataclass(frozen=True)
class FlightResult:
    """`counts` is the number of captures by status; `failures` holds their reasons."""

    name: str
    folder: Path
    camera: str
    calibration: str
    scale: str
    reason: str
    height_m: float | None
    height_source: str | None
    counts: Mapping[str, int]
    median: float | None
    registration_px: float | None
    failures: Sequence[str]
    notes: Sequence[str]
    product: str

    @classmethod
    def from_record(cls, folder: Path, record: Record) -> Self:
        calibration = record["calibration"]
        how = calibration["mode"], calibration["scale"], calibration["reason"]
        height = record["height_m"], record["height_source"]
        return cls(
            folder.name,
            folder,
            record["camera"]["name"],
            *how,
            *height,
            **record["summary"],
            product=record["product"],
        )


def capture_row(capture: Capture) -> Row:
    position = capture.position
    where = (position.latitude, position.longitude, position.altitude_m) if position else ()
    names = (("latitude", 8), ("longitude", 8), ("gps_altitude_m", 2))
    return {
        "capture": capture.name,
        "time": time_text(capture),
        "source": str(capture.first.path),
        **{n: round(v, digits) for (n, digits), v in zip(names, where, strict=False) if v},
    }


def identity(flight: Flight) -> Record:
    """What a flight's folder is known by, from its first capture on."""
    return {
        "flight_id": flight.id,
        "camera": {"name": flight.camera.name, "serial": flight.camera.serial},
        "capture_ids": [capture.id for capture in flight.captures],
        "panel_ids": [capture.id for capture in flight.panels],
    }


def flight_record(
    flight: Flight, calibration: Calibration, plan: Plan, tasks: Sequence[Task]
) -> Record:
    tilt = calibration.light.tilt
    return {
        "settings": plan.settings.affecting_results(),
        "altered": plan.chain.changes or None,
        "height_m": flight.height.metres if flight.height else None,
        "height_source": flight.height.source if flight.height else None,
        "calibration": {
            "mode": calibration.mode,
            "scale": calibration.scale,
            "reason": calibration.reason,
            "sensor_tilt": asdict(tilt) if tilt else None,
            "panel_shots": [
                {band: _reading_record(reading) for band, reading in shot.items()}
                for shot in calibration.readings
            ],
        },
        **_recipe_record(plan, tasks),
    }


def _reading_record(reading: BandReading) -> Record:
    targets = [
        {
            "corners": t.corners.round(1).tolist(),
            "radiance": t.radiance,
            "spread": t.spread,
            "reflectance": known,
        }
        for t, known in zip(reading.targets, reading.reflectances, strict=True)
    ]
    return {"capture": reading.capture.name, "found_by": reading.found_by, "targets": targets}


def write_tables(folder: Path, rows: Sequence[Row], calibration: Calibration) -> None:
    write_csv(folder / CAPTURES_TABLE, CAPTURE_COLUMNS, rows)
    if calibration.coefficients:
        write_json(folder / coefficients.FILE_NAME, calibration.coefficients.to_json())
    if not calibration.light.recorded:
        return
    with csv_file(folder / SUNSHINE_TABLE, _SUNSHINE_COLUMNS) as file:
        for band in filter(calibration.light.recorded.__contains__, calibration.bands):
            recorded = calibration.light.recorded[band]
            times = np.rint(recorded.seconds * 1000).astype("datetime64[ms]").astype(str).tolist()
            numbers = np.column_stack(
                [
                    recorded.irradiance,
                    calibration.light.series[band].irradiance,
                    recorded.angles_deg,
                ]
            )
            file.writelines(
                f"{time},{band},{read:.6g},{level:.6g},{yaw:.2f},{pitch:.2f},{roll:.2f}\n".replace(
                    "nan", ""
                )
                for time, (read, level, yaw, pitch, roll) in zip(
                    times, numbers.tolist(), strict=True
                )
            )


def _recipe_record(plan: Plan, tasks: Sequence[Task]) -> Record:
    """Enough to make any capture's bands again from its raw frames."""
    rig = plan.rig
    return {
        "rig": {
            "grid": asdict(rig.grid),
            "reference": rig.reference,
            "near": rig.near,
            "corrections": {band: view.correction.tolist() for band, view in rig.views.items()},
        },
        "captures": {
            task.capture.name: {
                "files": {
                    band: frame.path
                    for band, frame in task.capture.frames.items()
                    if band in task.bands or band == rig.reference
                },
                "lines": {
                    b: pair
                    for b, pair in task.calibration.gain_and_offset.items()
                    if math.isfinite(pair[0])
                },
            }
            for task in tasks
        },
    }


def summary(rows: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> Record:
    done = [row for row in rows if row["status"] == "ok"]

    def middle(column: str) -> float | None:
        values = [row[column] for row in done if row.get(column) is not None]
        return median(values) if values else None

    return {
        "counts": dict(Counter(row["status"] for row in rows)),
        "median": middle("median"),
        "registration_px": middle("registration_px"),
        "failures": [row["reason"] for row in rows if row["status"] == "failed"],
        "notes": list(notes),
    }
