"""From a flight and the user's settings to its calibration, its plan and its tasks."""

from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from sequoia_proc import quality
from sequoia_proc.errors import InputError
from sequoia_proc.flight.scan import spread_sample
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.indices import INDICES
from sequoia_proc.pipeline.capture import sensor_image
from sequoia_proc.pipeline.options import Settings
from sequoia_proc.pipeline.plan import PER_BAND, Plan, Task
from sequoia_proc.pipeline.rig import fit_rig, tagged_rig
from sequoia_proc.quality import Measures
from sequoia_proc.radiometry.calibration import Calibration, calibrate
from sequoia_proc.radiometry.panel_settings import PanelSettings
from sequoia_proc.radiometry.request import CalibrationRequest
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.runs.batch import run_all

_MOST_PICTURED = 40
_SHARPNESS_SAMPLE = 7


def calibrate_for(
    product: str, flight: Flight, panel: PanelSettings, settings: Settings
) -> Calibration:
    """A flight's calibration in the bands that a product needs."""
    bands = INDICES[product].bands if product in INDICES else flight.bands
    if absent := [band for band in bands if band not in flight.bands]:
        cause = next((fault for capture in flight.captures for fault in capture.faults), None)
        remedy = "Add those files, or choose an index of the bands that it has."
        raise InputError(f"it has no {absent[0]} band, which {product} needs. {cause or remedy}")
    request = CalibrationRequest(
        mode=settings.calibration,
        panel=panel,
        ratios_only=product in INDICES and INDICES[product].ratio,
        black_level=settings.black_level,
        smoothing_s=settings.sunshine_smoothing,
        tilt_correction=settings.tilt_correction,
        saved=Path(settings.calibration_from) if settings.calibration_from else None,
    )
    return calibrate(flight, bands, request)


def plan_flight(
    product: str, flight: Flight, calibration: Calibration, folder: Path, settings: Settings
) -> tuple[Plan, list[Task]]:
    known = _known_from_tags(flight, calibration)
    tilts = [own.tilt_deg for own in known if own.tilt_deg is not None]
    typical = Measures(
        median(tilts) if tilts else None, flight.height.metres if flight.height else None
    )
    # What is fitted once for the flight must not come from its take-off or its turns.
    usual = [
        c
        for c, own in zip(flight.captures, known, strict=True)
        if not quality.objection(own, typical)
    ]
    steady = replace(flight, captures=tuple(usual) or flight.captures)
    rig = (
        tagged_rig(steady)
        if product == PER_BAND
        else fit_rig(steady, calibration.bands, settings.workers)
    )
    sample = spread_sample(steady.captures, _SHARPNESS_SAMPLE)
    sharp = [
        *filter(None, run_all(lambda c: quality.sharpness(sensor_image(c, rig.reference)), sample))
    ]
    typical = replace(typical, sharpness=median(sharp) if sharp else None)
    plan = Plan(
        product,
        folder,
        flight.id,
        rig,
        calibration.mode,
        calibration.scale,
        flight.height,
        typical,
        settings,
    )
    pictured = set(spread_sample(steady.captures, _MOST_PICTURED))
    lines = np.stack(np.broadcast_arrays(calibration.factors, calibration.offsets), -1).tolist()
    return plan, [
        Task(
            capture,
            dict(zip(calibration.bands, map(tuple, own), strict=True)),
            measures,
            capture in pictured,
        )
        for capture, own, measures in zip(flight.captures, lines, known, strict=True)
    ]


def _known_from_tags(flight: Flight, calibration: Calibration) -> list[Measures]:
    return [
        Measures(
            tilt_deg=quality.tilt_deg(attitude)
            if (attitude := capture.first.attitude_deg)
            else None,
            height_m=flight.height.of(capture) if flight.height else None,
            light_change=change if np.isfinite(change) else None,
        )
        for capture, change in zip(
            flight.captures, _light_changes(flight, calibration), strict=True
        )
    ]


def _light_changes(flight: Flight, calibration: Calibration) -> list[float]:
    """At a cloud's edge the sensor and the ground are in different light. With a panel alone,
    any change of light goes into the values."""
    light = calibration.light
    series = light.series.get(flight.bands[-1])
    if series is None or not light.covers_flight or calibration.mode == "none":
        return [np.nan] * len(flight.captures)
    if calibration.mode == "panel":
        in_flight = light.in_flight(flight.bands[-1:])[:, 0]
        ratios = in_flight / np.nanmedian(in_flight)
        return list(map(float, np.maximum(ratios, 1 / ratios)))
    spans = np.searchsorted(series.seconds, seconds(flight.captures)[:, None] + (-0.7, 0.7))
    near = (series.irradiance[start:end] for start, end in spans.tolist())
    return [float(own.max() / own.min()) if own.size else np.nan for own in near]
