"""From a flight and the user's settings to its plan and its tasks."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from sequoia_proc import quality
from sequoia_proc.flight.scan import spread_sample
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.pipeline.chain import Chain
from sequoia_proc.pipeline.options import Settings
from sequoia_proc.pipeline.plan import PER_BAND, Plan, Task
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.runs.batch import run_all
from sequoia_proc.stages.radiometry import flat_counts
from sequoia_proc.stages.rig import fit_rig_to, steady_captures, tagged_rig

_MOST_PICTURED = 40
_SHARPNESS_SAMPLE = 7


def plan_flight(
    folders: Mapping[str, Path], flight: Flight, calibration: Calibration, settings: Settings
) -> tuple[Plan, list[Task]]:
    changes = [
        change if np.isfinite(change) else None for change in _light_changes(flight, calibration)
    ]
    known = [
        replace(quality.measures_from_tags(capture), light_change=change)
        for capture, change in zip(flight.captures, changes, strict=True)
    ]
    height_m, steady = (
        flight.height.metres if flight.height else None,
        steady_captures(flight, known),
    )
    chain = Chain(settings.skip, settings.replace or {}, settings.then)
    if PER_BAND in folders or "registration" in settings.skip:
        rig = tagged_rig(steady, chain.undistorts)
    else:
        rig = fit_rig_to(steady, calibration.bands, height_m, chain.undistorts, settings.workers)
    sample = spread_sample(steady, _SHARPNESS_SAMPLE)
    sharp = [
        *filter(None, run_all(lambda c: quality.sharpness(flat_counts(c, rig.reference)), sample))
    ]
    typical = replace(
        quality.typical_of_flight(known, height_m), sharpness=median(sharp) if sharp else None
    )
    pictured = set(spread_sample(steady, _MOST_PICTURED))
    return Plan(folders, rig, typical, chain, settings), [
        Task(capture, calibration.of(capture, calibration.bands), measures, capture in pictured)
        for capture, measures in zip(flight.captures, known, strict=True)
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
    return [float(records.max() / records.min()) if records.size else np.nan for records in near]
