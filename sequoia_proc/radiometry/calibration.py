"""Joins panel and sunshine into a line for each frame: reflectance = factor * radiance + offset."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import CalibrationMode
from sequoia_proc.errors import CalibrationError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.radiometry.coefficients import Coefficients, read_coefficients
from sequoia_proc.radiometry.light import Light
from sequoia_proc.radiometry.panel import Shot
from sequoia_proc.radiometry.panel_fit import fit_panel
from sequoia_proc.radiometry.request import CalibrationRequest
from sequoia_proc.radiometry.sunshine import seconds

type Scale = Literal["reflectance", "relative", "uncalibrated"]
CEILINGS: dict[Scale, float] = {"reflectance": 1.0, "relative": np.inf, "uncalibrated": np.inf}


@dataclass(frozen=True, eq=False)
class Calibration:
    """`factors` and `offsets` are (capture, band); a factor is NaN where the light is unknown."""

    mode: CalibrationMode
    scale: Scale
    reason: str
    bands: tuple[str, ...]
    light: Light
    factors: Array
    offsets: Array | float = 0.0
    coefficients: Coefficients | None = None
    shots: Sequence[Shot] = ()
    notes: Sequence[str] = ()


def calibrate(flight: Flight, bands: Sequence[str], request: CalibrationRequest) -> Calibration:
    """Choose and work out a flight's calibration, or raise `CalibrationError` saying why not.

    The choice rests on all the flight's bands, so it is the same whichever `bands` a job needs.
    """
    bands = tuple(bands)
    light = Light(flight, request.smoothing_s, request.tilt_correction)
    if request.saved:
        saved = read_coefficients(request.saved, flight, bands, request.black_level)
        _require_sunshine(flight, saved.mode, light)
        return _from_coefficients(flight, bands, saved, f"saved in {request.saved}", light)
    if request.mode == "none":
        ones = np.ones((len(flight.captures), len(bands)))
        return Calibration("none", "uncalibrated", "as asked: exposure only", bands, light, ones)
    _require_sunshine(flight, request.mode, light)
    if "panel" in request.mode or (request.mode == "auto" and flight.panels):
        fit = fit_panel(flight, bands, request, light)
        calibration = _from_coefficients(flight, bands, fit.coefficients, fit.reason, light)
        return replace(calibration, shots=fit.shots, notes=fit.notes)
    return _from_sun(flight, bands, request, light)


def _require_sunshine(flight: Flight, mode: CalibrationMode, light: Light) -> None:
    if "sun" in mode and not light.covers_flight:
        raise CalibrationError(
            f"the calibration {mode} needs sunshine records, and most of these captures have "
            f"none. Use --calibration {'panel' if flight.panels else 'none'}."
        )


def _from_sun(
    flight: Flight, bands: tuple[str, ...], request: CalibrationRequest, light: Light
) -> Calibration:
    if not light.covers_flight:
        raise CalibrationError(
            "there is no panel capture and there are no sunshine records, so nothing tells the "
            "light from the crop; NDVI from exposure alone can be off by 0.6. Name a panel "
            "capture with --panel, or accept uncalibrated values with --calibration none."
        )
    absolute = flight.camera.absolute
    if request.mode == "auto" and not (absolute or request.ratios_only):
        raise CalibrationError(
            "there is no panel capture, and this camera's sunshine sensor gives only a relative "
            "level, which suits ratio indices such as NDVI and nothing else. Name a panel "
            "capture with --panel, or accept relative values with --calibration sun."
        )
    reason = "as asked" if request.mode == "sun" else "sunshine records, and no panel capture"
    scale: Scale = "reflectance" if absolute else "relative"
    return Calibration("sun", scale, reason, bands, light, np.pi / light.in_flight(bands))


def _from_coefficients(
    flight: Flight, bands: tuple[str, ...], known: Coefficients, reason: str, light: Light
) -> Calibration:
    k, offsets = known.at(seconds(flight.captures), bands)
    factors = k / light.in_flight(bands) if known.mode == "panel+sun" else k
    return Calibration(known.mode, "reflectance", reason, bands, light, factors, offsets, known)
