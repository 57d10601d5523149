"""What is written about a flight beside its rasters, and which folder it gets."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.outings import Flight
from sequoia_proc.jobs.plan import Plan, Row, Task, time_text
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.records import Record, read_record

CAPTURES_TABLE = "captures.csv"
CAPTURE_COLUMNS = (
    *("capture", "status", "reason", "time", "latitude", "longitude", "height_m"),
    *("registration_px", "median", "valid_share", "gps_altitude_m", "source"),
)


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

    @classmethod
    def from_record(cls, folder: Path, record: Record) -> Self:
        calibration = record["calibration"]
        how = calibration["mode"], calibration["scale"], calibration["reason"]
        height = record["height_m"], record["height_source"]
        return cls(
            folder.name, folder, record["camera"]["name"], *how, *height, **record["summary"]
        )


def flight_folder(output: Path, flight: Flight, taken: set[Path]) -> Path:
    """The folder of this flight's earlier results, or else a name that nothing has yet."""
    ids = {capture.id for capture in flight.captures}
    for name in flight.names():
        folder = output / name
        if folder in taken:
            continue
        record = read_record(folder)
        if record is None:
            break
        same_camera = record.get("camera", {}).get("serial") == flight.camera.serial
        # A part of a flight, run alone, must not take the place of the whole.
        earlier = set(record.get("capture_ids", ()))
        if same_camera and 2 * len(ids & earlier) > len(earlier):
            break
    return folder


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


def calibration_record(calibration: Calibration) -> Record:
    return {
        "mode": calibration.mode,
        "scale": calibration.scale,
        "reason": calibration.reason,
        "panel_shots": [
            {
                band: {
                    "capture": reading.capture.name,
                    "corners": reading.corners.round(1).tolist(),
                    "radiance": reading.radiance,
                    "spread": round(reading.spread, 4),
                    "k": k,
                }
                for (band, reading), k in zip(shot.items(), ks.tolist(), strict=True)
            }
            for shot, ks in zip(calibration.shots, calibration.k, strict=True)
        ],
    }


def recipe_record(plan: Plan, tasks: Sequence[Task]) -> Record:
    """Enough to make any capture's bands again from its raw frames."""
    rig = plan.rig
    return {
        "folder": plan.folder.resolve(),
        "rig": {
            "grid": asdict(rig.grid),
            "reference": rig.reference,
            "corrections": {band: view.correction.tolist() for band, view in rig.views.items()},
        },
        "captures": {
            task.capture.name: {
                "files": {
                    band: frame.path
                    for band, frame in task.capture.frames.items()
                    if band in task.factors or band == rig.reference
                },
                "factors": {b: f if math.isfinite(f) else None for b, f in task.factors.items()},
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
