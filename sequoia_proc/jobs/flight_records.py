"""What is written about a flight beside its rasters, and which folder it gets."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Self

from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.outings import Flight
from sequoia_proc.jobs.plan import Row, time_text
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
    counts: Mapping[str, int]
    median: float | None
    registration_px: float | None
    failures: Sequence[str]
    notes: Sequence[str]

    @classmethod
    def from_record(cls, folder: Path, record: Record) -> Self:
        calibration = record["calibration"]
        how = calibration["mode"], calibration["scale"], calibration["reason"]
        return cls(folder.name, folder, record["camera"]["name"], *how, **record["summary"])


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
