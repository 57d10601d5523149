"""What panel shots say about a camera, in a form that can be saved and used again."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import CalibrationError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.radiometry.sunshine import seconds

FILE_NAME = "calibration.json"
FORMAT_VERSION = 1
_SAME_LIGHT_S = 3600


@dataclass(frozen=True, eq=False)
class Coefficients:
    """`k` and `offsets` are (reading, band), at each reading's time in `seconds`."""

    mode: Literal["panel+sun", "panel"]
    serial: str
    black_level: str
    bands: tuple[str, ...]
    seconds: Array
    k: Array
    offsets: Array

    def at(self, moments: Array, bands: Sequence[str]) -> tuple[Array, Array]:
        """K and the offset as (moment, band): linear between readings, and held beyond them."""
        columns = [self.bands.index(band) for band in bands]
        k, offsets = (
            np.stack([np.interp(moments, self.seconds, values[:, at]) for at in columns], -1)
            for values in (self.k, self.offsets)
        )
        return k, offsets

    def to_json(self) -> dict[str, object]:
        plain = {key: np.asarray(value).tolist() for key, value in vars(self).items()}
        return {"format_version": FORMAT_VERSION, **plain}


def read_coefficients(
    path: Path, flight: Flight, bands: Sequence[str], black_level: str
) -> Coefficients:
    """The saved coefficients, if they have these bands and hold for this flight."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        stored = json.loads(path.read_bytes())
        known = tuple(stored["bands"])
        k, offsets = (
            np.array(stored[name], float).reshape(-1, len(known)) for name in ("k", "offsets")
        )
        times = np.array(stored["seconds"], float).reshape(len(k))
        is_newer = stored["format_version"] > FORMAT_VERSION
        saved = Coefficients(
            stored["mode"], stored["serial"], stored["black_level"], known, times, k, offsets
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise CalibrationError(
            f"{path} is missing or damaged. Give the folder of a flight calibrated with a panel."
        ) from error
    hours_apart = np.abs(seconds(flight.captures[:1]) - times).min() > _SAME_LIGHT_S
    is_lacking = not set(bands) <= set(known)
    objections = {
        "is from a newer release. Upgrade sequoia-proc": is_newer,
        f"is for the camera {saved.serial}. Use one of this camera": saved.serial
        != flight.camera.serial,
        "lacks a band of this job. Save it again, with the panel known in every band": is_lacking,
        f"needs --black-level {saved.black_level}": saved.black_level != black_level,
        "was made without sunshine records, so it holds only for the light of its own hour. "
        "Use a panel capture of this flight": saved.mode == "panel" and hours_apart,
    }
    for objection, applies in objections.items():
        if applies:
            raise CalibrationError(f"{path} {objection}.")
    return saved
