"""Joins panel and sunshine into a line for each frame: reflectance = factor * radiance + offset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.choices import SUNSHINE_SMOOTHING_S, BlackLevel, CalibrationMode
from sequoia_proc.errors import CalibrationError, FrameError
from sequoia_proc.flight.outings import Flight
from sequoia_proc.radiometry.coefficients import Coefficients, read_coefficients
from sequoia_proc.radiometry.light import Light
from sequoia_proc.radiometry.panel import Shot, group_shots, read_shot
from sequoia_proc.radiometry.panel_settings import PanelSettings
from sequoia_proc.radiometry.shots import ShotEvidence, differ, sensor_doubts, trusted_shots
from sequoia_proc.radiometry.sunshine import seconds

type Scale = Literal["reflectance", "relative", "uncalibrated"]
CEILINGS: dict[Scale, float] = {"reflectance": 1.0, "relative": np.inf, "uncalibrated": np.inf}


@dataclass(frozen=True)
class CalibrationRequest:
    """`ratios_only` says that the job is unharmed by a factor common to all bands."""

    mode: CalibrationMode = "auto"
    panel: PanelSettings = field(default_factory=PanelSettings)
    ratios_only: bool = False
    black_level: BlackLevel = "frame"
    smoothing_s: float = SUNSHINE_SMOOTHING_S
    tilt_correction: bool = True
    saved: Path | None = None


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
    """Choose and work out a flight's calibration, or raise `CalibrationError` saying why not."""
    bands = tuple(bands)
    light = Light(flight, bands, request.smoothing_s, request.tilt_correction)
    if request.saved:
        saved = read_coefficients(request.saved, flight, bands, request.black_level)
        _require_sunshine(flight, saved.mode, light)
        return _from_coefficients(flight, saved, f"saved in {request.saved}", light)
    if request.mode == "none":
        ones = np.ones((len(flight.captures), len(bands)))
        return Calibration("none", "uncalibrated", "as asked: exposure only", bands, light, ones)
    _require_sunshine(flight, request.mode, light)
    if "panel" in request.mode or (request.mode == "auto" and flight.panels):
        return _from_panel(flight, bands, request, light)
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
    return Calibration("sun", scale, reason, bands, light, np.pi / light.in_flight)


def _from_panel(
    flight: Flight, bands: tuple[str, ...], request: CalibrationRequest, light: Light
) -> Calibration:
    shots, notes = _sound_shots(flight, bands, request, light)
    slopes, offsets = np.array([[shot[b].line() for shot in shots] for b in bands]).T
    evidence = ShotEvidence(
        names=[shot[bands[0]].capture.name for shot in shots],
        implied=np.pi / slopes,
        sensed=np.array([[light.at([s[b].capture], b)[0] for b in bands] for s in shots]),
    )
    with_sun, reason = _use_sun(flight, request.mode, light, evidence)
    kept, verdicts = trusted_shots(evidence, with_sun, flight.camera.absolute)
    shots = [shots[index] for index in kept]
    if with_sun and not flight.camera.absolute:
        verdicts += sensor_doubts(evidence.sensed[kept], light.in_flight)
    coefficients = Coefficients(
        mode="panel+sun" if with_sun else "panel",
        serial=flight.camera.serial,
        black_level=request.black_level,
        bands=bands,
        seconds=seconds([shot[bands[0]].capture for shot in shots]),
        k=slopes[kept] * (evidence.sensed[kept] if with_sun else 1),
        offsets=offsets[kept],
    )
    calibration = _from_coefficients(flight, coefficients, reason, light)
    return replace(calibration, shots=shots, notes=notes + verdicts)


def _from_coefficients(
    flight: Flight, known: Coefficients, reason: str, light: Light
) -> Calibration:
    k, offsets = known.at(seconds(flight.captures))
    factors = k / light.in_flight if known.mode == "panel+sun" else k
    return Calibration(
        known.mode, "reflectance", reason, known.bands, light, factors, offsets, known
    )


def _sound_shots(
    flight: Flight, bands: Sequence[str], request: CalibrationRequest, light: Light
) -> tuple[list[Shot], list[str]]:
    other_way = f"--calibration {'sun' if light.covers_flight else 'none'}"
    if not flight.panels:
        raise CalibrationError(
            "no panel capture of this camera was found within 30 minutes of the flight. Name "
            f"one with --panel, or use {other_way}."
        )
    shots, faults = [], []
    for exposures in group_shots(flight.outing):
        try:
            shots.append(read_shot(exposures, bands, request.panel, request.black_level))
        except FrameError as error:
            faults.append(str(error))
    if not shots:
        raise CalibrationError(
            f"no panel capture can be used. {' '.join(faults)} Show where the panel is with "
            f"--panel-region x,y,width,height, or use {other_way}."
        )
    if known := [shot for shot in shots if all(own.reflectances for own in shot.values())]:
        return known, [f"A panel shot was left out. {fault}" for fault in faults]
    unknown = {band: own for band, own in shots[0].items() if not own.reflectances}
    raise CalibrationError(
        f"{next(iter(unknown.values())).capture.first.path} shows a panel whose reflectance is not "
        "known. Give the values printed on it, in the form --panel-reflectance "
        f"{','.join(f'{band}=0.5' for band in unknown)}, or do without the panel with {other_way}."
    )


def _use_sun(
    flight: Flight, mode: CalibrationMode, light: Light, evidence: ShotEvidence
) -> tuple[bool, str]:
    sensed = np.isfinite(evidence.sensed).all(1)
    if mode == "panel+sun" and not sensed.any():
        raise CalibrationError(
            f"the panel capture {evidence.names[0]} has no sunshine records. "
            "Use --calibration panel."
        )
    if mode != "auto":
        return mode == "panel+sun", "as asked"
    if not (light.covers_flight and sensed.any()):
        return False, "a panel, and no sunshine records for both it and the flight"
    ratio = np.median(evidence.sensed[sensed] / evidence.implied[sensed], 1)
    if flight.camera.absolute and differ(ratio, 1).all():
        return False, (
            f"at the panel the light sensor read {abs(ratio[0] - 1):.0%} "
            f"{'less' if ratio[0] < 1 else 'more'} than the panel implies, so one of them was "
            "shaded or tilted, and the sensor is left out"
        )
    return True, "a panel and sunshine records"
