"""Joins panel and sunshine into one factor per frame: reflectance = factor * radiance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.choices import SUNSHINE_SMOOTHING_S, BlackLevel, CalibrationMode
from sequoia_proc.errors import CalibrationError, FrameError
from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.outings import Flight
from sequoia_proc.radiometry.panel import Shot, group_shots, read_shot
from sequoia_proc.radiometry.panel_settings import PanelSettings
from sequoia_proc.radiometry.shots import ShotEvidence, differ, trusted_shots
from sequoia_proc.radiometry.sunshine import LightSeries, irradiance_at, light_series, seconds

Scale = Literal["reflectance", "relative", "uncalibrated"]


@dataclass(frozen=True)
class CalibrationRequest:
    """`ratios_only` says that the job is unharmed by a factor common to all bands."""

    mode: CalibrationMode = "auto"
    panel: PanelSettings = field(default_factory=PanelSettings)
    ratios_only: bool = False
    black_level: BlackLevel = "frame"
    smoothing_s: float = SUNSHINE_SMOOTHING_S


@dataclass(frozen=True, eq=False)
class Calibration:
    """`factors` is (capture, band), NaN where the light is unknown. `k` is (shot, band)."""

    mode: CalibrationMode
    scale: Scale
    reason: str
    bands: tuple[str, ...]
    factors: Array
    shots: Sequence[Shot] = ()
    k: Array = field(default_factory=lambda: np.empty((0, 0)))
    notes: Sequence[str] = ()


class Light:
    """An outing's sunshine records, in the bands of a job."""

    def __init__(self, flight: Flight, bands: Sequence[str], smoothing_s: float) -> None:
        self.bands, self._smoothing_s = bands, smoothing_s
        self.series: dict[str, LightSeries] = {
            band: series for band in bands if (series := light_series(flight.outing, band))
        }
        self.in_flight = np.stack([self.at(flight.captures, band) for band in bands], -1)
        self.covers_flight = bool(np.isfinite(self.in_flight).all(1).mean() >= 0.5)

    def at(self, captures: Sequence[Capture], band: str) -> Array:
        if band not in self.series:
            return np.full(len(captures), np.nan)
        return irradiance_at(self.series[band], seconds(captures), self._smoothing_s)


def calibrate(flight: Flight, bands: Sequence[str], request: CalibrationRequest) -> Calibration:
    """Choose and work out a flight's calibration, or raise `CalibrationError` saying why not."""
    bands = tuple(bands)
    if request.mode == "none":
        ones = np.ones((len(flight.captures), len(bands)))
        return Calibration("none", "uncalibrated", "as asked: exposure only", bands, ones)
    light = Light(flight, bands, request.smoothing_s)
    if "sun" in request.mode and not light.covers_flight:
        raise CalibrationError(
            f"--calibration {request.mode} needs sunshine records, and most of these captures "
            f"have none. Use --calibration {'panel' if flight.panels else 'none'}."
        )
    if "panel" in request.mode or (request.mode == "auto" and flight.panels):
        return _from_panel(flight, bands, request, light)
    return _from_sun(flight, bands, request, light)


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
    return Calibration("sun", scale, reason, bands, np.pi / light.in_flight)


def _from_panel(
    flight: Flight, bands: tuple[str, ...], request: CalibrationRequest, light: Light
) -> Calibration:
    other_way = f"--calibration {'sun' if light.covers_flight else 'none'}"
    shots, notes = _sound_shots(flight, bands, request, other_way)
    reflectance = _panel_reflectance(shots, request.panel.reflectance, other_way)
    evidence = ShotEvidence(
        names=[next(iter(shot.values())).capture.name for shot in shots],
        implied=np.pi * np.array([[s[b].radiance for b in bands] for s in shots]) / reflectance,
        sensed=np.array([[light.at([s[b].capture], b)[0] for b in bands] for s in shots]),
    )
    with_sun, reason = _use_sun(flight, request.mode, light, evidence)
    kept, verdicts = trusted_shots(evidence, with_sun, flight.camera.absolute)
    shots = [shots[index] for index in kept]
    k = np.pi * (evidence.sensed[kept] if with_sun else 1) / evidence.implied[kept]
    moments = seconds(flight.captures)
    factors = np.stack(
        [
            np.interp(moments, seconds([shot[band].capture for shot in shots]), k[:, column])
            for column, band in enumerate(bands)
        ],
        -1,
    )
    if with_sun:
        factors /= light.in_flight
    mode: CalibrationMode = "panel+sun" if with_sun else "panel"
    return Calibration(mode, "reflectance", reason, bands, factors, shots, k, notes + verdicts)


def _sound_shots(
    flight: Flight, bands: Sequence[str], request: CalibrationRequest, other_way: str
) -> tuple[list[Shot], list[str]]:
    if not flight.panels:
        raise CalibrationError(
            "no panel capture of this camera was taken within 30 minutes of the flight. Name "
            f"one with --panel, or use {other_way}."
        )
    _require_reflectance(flight.panels[0], bands, request.panel.reflectance, other_way)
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
    return shots, [f"A panel shot was left out. {fault}" for fault in faults]


def _require_reflectance(
    panel: Capture, bands: Sequence[str], known: Mapping[str, float], other_way: str
) -> None:
    if unknown := [band for band in bands if band not in known]:
        example = ",".join(f"{band}=0.5" for band in unknown)
        raise CalibrationError(
            f"{panel.first.path} shows a panel whose reflectance is not known. Give the values "
            f"printed on it, in the form --panel-reflectance {example}, or do without the panel "
            f"with {other_way}."
        )


def _panel_reflectance(shots: Sequence[Shot], known: Mapping[str, float], other_way: str) -> Array:
    return np.array([[known[band] for band in shot] for shot in shots])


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
