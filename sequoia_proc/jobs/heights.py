"""Each flight's height above the ground, by the best route that it offers."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.batch import run_all
from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.height import (
    Height,
    HeightSource,
    flying_level,
    panel_altitude,
    resting_altitude,
    track,
)
from sequoia_proc.flight.outings import Flight
from sequoia_proc.geometry.features import Features, find_features, tie_points, travel_over_height
from sequoia_proc.geometry.lens import focal_px, unproject
from sequoia_proc.pipeline import sensor_image

_LEAST_HEIGHT_M = 3.0  # below this, GPS altitude says nothing
_LEAST_STEP_M = 1.0
_STRETCH = 4
_FEATURE_WIDTH = 320


def with_heights(flights: Sequence[Flight], given: float | None) -> list[Flight]:
    """One outing's flights with their heights. `given` is that of the lowest."""
    levels = [flying_level(flight.captures) for flight in flights]
    lowest = min((level for level in levels if level is not None), default=0.0)
    found = []
    for flight, level in zip(flights, levels, strict=True):
        if given is None:
            found.append(replace(flight, height=_measured(flight, level)))
        else:
            above = level - lowest if flight.leg and level is not None else 0
            found.append(replace(flight, height=Height(round(given + above, 2), "given", level)))
    return found


def _measured(flight: Flight, level: float | None) -> Height | None:
    def height(metres: float, source: HeightSource) -> Height:
        return Height(round(metres, 1), source, level)

    tagged = [h for capture in flight.captures if (h := capture.first.height_m) and h > 1]
    if tagged:
        return height(median(tagged), "tag")
    at_panel, at_rest = panel_altitude(flight.outing), resting_altitude(flight.outing)
    if level is not None and at_panel is not None and level - at_panel >= _LEAST_HEIGHT_M:
        return height(level - at_panel, "ground")
    seen = height_from_motion(flight, level)
    # The camera may have been hovering, not resting, so the images get a say.
    climbed = 0.0 if level is None or at_rest is None else level - at_rest
    if climbed >= _LEAST_HEIGHT_M and (seen is None or abs(climbed / seen - 1) < 0.2):
        return height(climbed, "ground")
    return height(seen, "motion") if seen else None


def height_from_motion(flight: Flight, level: float | None) -> float | None:
    """GPS distance over the images' own motion, along a few straight, level stretches."""
    places, band = track(flight.captures), flight.bands[-1]
    metres = heights = 0.0
    pairs = 0
    for stretch in _straight_stretches(places, level):
        features = run_all(lambda i: _rays(flight.captures[i], band), stretch)
        if len(features) < len(stretch):
            continue
        tolerance = 3 / focal_px(flight.captures[stretch[0]].frames[band].optics.lens)
        ties = [tie_points(*pair, tolerance) for pair in pairwise(features)]
        steps = np.diff(places[stretch], axis=0)
        # Along the stretch, the GPS errors of all but its ends cancel.
        along = steps @ steps.sum(0) / np.linalg.norm(steps.sum(0))
        for tie, distance in zip(ties, along, strict=True):
            if tie:
                metres, heights, pairs = (
                    metres + distance,
                    heights + travel_over_height(tie[2]),
                    pairs + 1,
                )
        if pairs >= _STRETCH - 1 and metres > 30:
            break
    return metres / heights if heights > 0.05 and metres > 0 else None


def _rays(capture: Capture, band: str) -> Features:
    found = find_features(sensor_image(capture, band), _FEATURE_WIDTH, 1200)
    return replace(found, points=unproject(capture.frames[band].optics.lens, found.points)[:, :2])


def _straight_stretches(places: Array, level: float | None) -> list[list[int]]:
    for length in range(min(_STRETCH, len(places)), 1, -1):
        starts = np.arange(len(places) - length + 1)
        runs = places[starts[:, None] + np.arange(length)]
        steps = np.linalg.norm(np.diff(runs, axis=1), axis=2)
        direct = np.linalg.norm(runs[:, -1] - runs[:, 0], axis=1)
        is_level = np.abs(runs[..., 2] - (level or 0)).max(1) < 8
        good = starts[(steps.min(1) > _LEAST_STEP_M) & (direct > 0.85 * steps.sum(1)) & is_level]
        if good.size:
            spread = np.unique(
                good[(len(good) * np.array([0.5, 0.2, 0.8, 0.35, 0.65])).astype(int)]
            )
            return [list(range(start, start + length)) for start in spread.tolist()]
    return []
