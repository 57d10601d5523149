"""Each flight's height above the ground, from those of its GPS fixes that can be believed."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, compress
from statistics import median

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.flight.fixes import height_from_motion, stray_fixes, unreachable_fixes
from sequoia_proc.flight.height import (
    Height,
    HeightSource,
    flying_level,
    panel_altitude,
    resting_altitude,
    track,
)
from sequoia_proc.flight.scan import Capture
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.geometry.features import Features, find_features, tie_points, travel_over_height
from sequoia_proc.geometry.lens import focal_px, unproject
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.runs.batch import run_all, run_batch
from sequoia_proc.stages.radiometry import flat_counts

_LEAST_HEIGHT_M = 3.0  # below this, GPS altitude says nothing
_LEAST_STEP_M = 1.0
_STRETCH = 4
_MOST_SUSPECTS = 4
_ENOUGH_PAIRS = 5
_SURE_BASELINE_M = 12.0
_FEATURE_WIDTH = 320


def with_heights(flights: Sequence[Flight], given: float | None) -> list[Flight]:
    """One sortie's flights with their heights. `given` is that of the lowest."""
    checked = [_with_fixes_checked(flight) for flight in flights]
    levels = [flying_level(flight.captures) for flight, _ in checked]
    lowest = min((level for level in levels if level is not None), default=0.0)
    found = []
    for (flight, motion), level in zip(checked, levels, strict=True):
        if given is None:
            found.append(replace(flight, height=_measured(flight, level, motion)))
        else:
            above = level - lowest if flight.leg and level is not None else 0
            found.append(replace(flight, height=Height(round(given + above, 2), "given", level)))
    return found


def _measured(
    flight: Flight, level: float | None, motion: tuple[float, float] | None
) -> Height | None:
    def height(metres: float, source: HeightSource) -> Height:
        return Height(round(metres, 1), source, level)

    tagged = [h for capture in flight.captures if (h := capture.first.height_m) and h > 1]
    if tagged:
        return height(median(tagged), "tag")
    seen, baseline_m = motion or (None, 0)
    # The fix at the panel may not have settled, and a camera that seems to rest may be hovering.
    for ground, is_doubted in (
        (panel_altitude(flight.sortie), baseline_m > _SURE_BASELINE_M),
        (resting_altitude(flight.sortie), True),
    ):
        climbed = 0.0 if level is None or ground is None else level - ground
        if climbed >= _LEAST_HEIGHT_M and not (
            seen and is_doubted and abs(climbed / seen - 1) > 0.2
        ):
            return height(climbed, "ground")
    return height(seen, "motion") if seen else None


def _with_fixes_checked(flight: Flight) -> tuple[Flight, tuple[float, float] | None]:
    """The flight without its bad fixes, and what `height_from_motion` makes of the rest.

    Matching every frame would take longer than its NDVI, so only some stretches are looked at:
    those around sudden steps, and enough others for a height.
    """
    captures, moments = flight.captures, seconds(flight.captures)
    places = track(captures)
    bad = unreachable_fixes(moments, places)
    places[bad] = np.nan
    travel: dict[tuple[int, int], float] = {}
    for stretch in _around_sudden_steps(moments, places):
        travel |= _travel_within(flight, stretch)
    suspect_pairs = len(travel)
    for stretch in _straight_stretches(places, flying_level(captures)):
        if len(travel) < suspect_pairs + _ENOUGH_PAIRS and tuple(stretch[:2]) not in travel:
            travel |= _travel_within(flight, stretch)
    pairs = np.array(sorted(travel), int).reshape(-1, 2)
    moved = np.array([travel[pair] for pair in sorted(travel)])
    bad |= stray_fixes(places, pairs, moved)
    places[bad] = np.nan
    return flight.without_fixes([*compress(captures, bad)]), height_from_motion(
        places, pairs, moved
    )


def _travel_within(flight: Flight, stretch: Sequence[int]) -> dict[tuple[int, int], float]:
    """For the pairs of these captures that overlap, the camera's travel in heights."""
    band = flight.bands[-1]
    found = run_batch(lambda index: _rays(flight.captures[index], band), stretch)
    features = {
        i: rays for i, rays in zip(stretch, found, strict=True) if isinstance(rays, Features)
    }

    def travel(pair: tuple[int, int]) -> float | None:
        tolerance = 3 / focal_px(flight.captures[pair[0]].frames[band].optics.lens)
        ties = tie_points(features[pair[0]], features[pair[1]], tolerance)
        return travel_over_height(ties[2]) if ties else None

    pairs = list(combinations(features, 2))
    measured = zip(pairs, run_all(travel, pairs), strict=True)
    return {pair: heights for pair, heights in measured if heights is not None}


def _rays(capture: Capture, band: str) -> Features:
    found = find_features(flat_counts(capture, band), _FEATURE_WIDTH, 1200)
    return replace(found, points=unproject(capture.frames[band].optics.lens, found.points)[:, :2])


def _around_sudden_steps(moments: Array, places: Array) -> list[list[int]]:
    """The captures around the steps that are far quicker than usual, as after a stale fix."""
    fixes = np.flatnonzero(np.isfinite(places[:, 0]))
    if len(fixes) <= _STRETCH + 1:
        return [fixes.tolist()] if len(fixes) > 1 else []
    metres = np.linalg.norm(np.nan_to_num(np.diff(places[fixes], axis=0)), axis=1)
    elapsed = np.maximum(np.diff(moments[fixes]), 0.1)
    excess = metres - 1.3 * np.quantile(metres / elapsed, 0.75) * elapsed
    stretches: list[list[int]] = []
    for step in np.argsort(-excess).tolist():
        is_covered = any({*fixes[step : step + 2]} <= {*stretch} for stretch in stretches)
        if excess[step] > 8 and not is_covered and len(stretches) < _MOST_SUSPECTS:
            start = np.clip(step - 2, 0, len(fixes) - _STRETCH - 2)
            stretches.append(fixes[start : start + _STRETCH + 2].tolist())
    return stretches


def _straight_stretches(places: Array, level: float | None) -> list[list[int]]:
    """Up to five, from all over the flight, that are level and have no long gap."""
    fixes = np.flatnonzero(np.isfinite(places[:, 0]))
    found: list[list[int]] = []
    for length in range(min(_STRETCH, len(fixes)), 1, -1):
        numbers = np.lib.stride_tricks.sliding_window_view(fixes, length)
        runs = np.nan_to_num(places[numbers] - (0, 0, level or 0))
        steps = np.linalg.norm(np.diff(runs, axis=1), axis=2)
        direct = np.linalg.norm(runs[:, -1] - runs[:, 0], axis=1)
        is_even = (steps.min(1) > _LEAST_STEP_M) & (steps.max(1) < 3 * np.median(steps))
        is_level = np.abs(runs[..., 2]).max(1) < 8
        good = numbers[is_even & (direct > 0.85 * steps.sum(1)) & is_level]
        spread = (len(good) * np.array([0.5, 0.2, 0.8, 0.35, 0.65])).astype(int)
        found += [good[at].tolist() for at in dict.fromkeys(spread.tolist()) if len(good)]
    return found[:5]
