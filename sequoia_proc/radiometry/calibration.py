"""Joins panel and sunshine into a line for each frame: reflectance = factor * radiance + offset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import CalibrationMode
from sequoia_proc.errors import CalibrationError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.radiometry.coefficients import Coefficients, read_coefficients
from sequoia_proc.radiometry.light import Light
from sequoia_proc.radiometry.panel import PanelReading
from sequoia_proc.radiometry.panel_fit import fit_panel
from sequoia_proc.radiometry.request import CalibrationRequest
from sequoia_proc.radiometry.sunshine import seconds

type Scale = Literal["reflectance", "relative", "uncalibrated"]
CEILINGS: dict[Scale, float] = {"reflectance": 1.0, "relative": np.inf, "uncalibrated": np.inf}


@dataclass(frozen=True)
class CaptureCalibration:
    """For each band of one capture: reflectance = gain * radiance + offset."""

    mode: CalibrationMode
    scale: Scale
    gain_and_offset: Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Calibration:
    """What turns one flight's radiance into reflectance.

    Attributes:
        mode: `panel+sun`, `panel`, `sun` or `none`.
        scale: `reflectance`, or `relative` or `uncalibrated` if the level is not known.
        reason: Why that mode was chosen.
        bands: The bands that were asked for. Others are calibrated too, where that is possible.
        light: The light sensor's records.
        capture_numbers: For each capture's id, its place in `gains` and `offsets`.
        gains: For each band, each capture's gain; NaN where the light is unknown.
        offsets: The same for the offset, which only several targets give.
        coefficients: What the panel says of the camera, which can be saved.
        readings: The panel readings that were used.
        notes: What the user should know.
    """

    mode: CalibrationMode
    scale: Scale
    reason: str
    bands: tuple[str, ...]
    light: Light
    capture_numbers: Mapping[str, int]
    gains: Mapping[str, Array]
    offsets: Mapping[str, Array] = field(default_factory=dict)
    coefficients: Coefficients | None = None
    readings: Sequence[PanelReading] = ()
    notes: Sequence[str] = ()

    def of(self, capture: Capture, bands: Sequence[str]) -> CaptureCalibration:
        """Raises `CalibrationError` for another flight's capture, or a band with no panel value."""
        if (number := self.capture_numbers.get(capture.id)) is None:
            raise CalibrationError(f"{capture.name} is of another flight. Calibrate that one.")
        if unknown := [band for band in bands if band not in self.gains]:
            raise CalibrationError(
                f"The panel is not known or not sound in the {unknown[0]} band. Give its "
                f"reflectance there, or read only {', '.join(self.gains)}."
            )
        offsets = {band: float(values[number]) for band, values in self.offsets.items()}
        pairs = {band: (float(self.gains[band][number]), offsets.get(band, 0.0)) for band in bands}
        return CaptureCalibration(self.mode, self.scale, pairs)


def _numbers(flight: Flight) -> dict[str, int]:
    return {capture.id: number for number, capture in enumerate(flight.captures)}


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
        ones = dict.fromkeys(flight.bands, np.ones(len(flight.captures)))
        return Calibration(
            "none", "uncalibrated", "as asked: exposure only", bands, light, _numbers(flight), ones
        )
    _require_sunshine(flight, request.mode, light)
    if "panel" in request.mode or (request.mode == "auto" and flight.panels):
        fit = fit_panel(flight, bands, request, light)
        calibration = _from_coefficients(flight, bands, fit.coefficients, fit.reason, light)
        return replace(calibration, readings=fit.readings, notes=fit.notes)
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
    gains = dict(zip(flight.bands, np.pi / light.in_flight(flight.bands).T, strict=True))
    return Calibration("sun", scale, reason, bands, light, _numbers(flight), gains)


def _from_coefficients(
    flight: Flight, bands: tuple[str, ...], known: Coefficients, reason: str, light: Light
) -> Calibration:
    k, shifts = known.at(seconds(flight.captures), known.bands)
    factors = k / light.in_flight(known.bands) if known.mode == "panel+sun" else k
    gains, offsets = (dict(zip(known.bands, values.T, strict=True)) for values in (factors, shifts))
    numbers = _numbers(flight)
    return Calibration(
        known.mode, "reflectance", reason, bands, light, numbers, gains, offsets, known
    )
