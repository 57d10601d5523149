"""What GPS altitude says: where the ground is, and which legs were flown at which level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.flight.scan import Capture
from sequoia_proc.io.crs import local_metres

type HeightSource = Literal["given", "tag", "ground", "motion"]

_HAND_HEIGHT_M = 1.0
_LEVEL_WITHIN_M = 5.0
_LEAST_LEG = 3
_LEAST_TRAVEL_M = 10.0
_LEAST_CLIMB_M = 8.0


@dataclass(frozen=True)
class Height:
    """A flight's typical height above the ground, and the GPS altitude that goes with it."""

    metres: float
    source: HeightSource
    gps_level_m: float | None = None

    def of(self, capture: Capture) -> float:
        """One capture's height. Small departures from the flight's are taken for GPS noise."""
        altitude = capture.position.altitude_m if capture.position else None
        metres = capture.first.height_m if self.source == "tag" else None
        if metres is None and altitude is not None and self.gps_level_m is not None:
            metres = self.metres + altitude - self.gps_level_m
        noise = max(0.1 * self.metres, 0 if self.source == "tag" else 3.0)
        if metres is None or abs(metres - self.metres) <= noise:
            return self.metres
        return round(max(metres, 0.1), 1)


def track(captures: Sequence[Capture]) -> Array:
    """East and north of the middle fix, and GPS altitude, in metres; NaN where unknown."""
    places = np.array(
        [
            (p.longitude, p.latitude, p.altitude_m) if (p := capture.position) else (None,) * 3
            for capture in captures
        ],
        float,
    ).reshape(-1, 3)
    if len(fixes := places[np.isfinite(places[:, 0]), :2]):
        places[:, :2] = local_metres(places[:, :2], np.quantile(fixes, 0.5, 0, method="lower"))
    return places


def flying_level(captures: Sequence[Capture]) -> float | None:
    """The GPS altitude of the level legs, however long the camera ran on the ground."""
    places = track(captures)
    level = [index for stretch in _level_stretches(places) for index in stretch]
    altitudes = places[level, 2] if level else places[np.isfinite(places[:, 2]), 2]
    return float(np.median(altitudes)) if altitudes.size else None


def panel_altitude(sortie: Sequence[Capture]) -> float | None:
    altitudes = track([capture for capture in sortie if capture.is_panel])[:, 2]
    known = altitudes[np.isfinite(altitudes)]
    return float(np.median(known)) - _HAND_HEIGHT_M if known.size else None


def resting_altitude(sortie: Sequence[Capture]) -> float | None:
    """Where the camera stood still before or after the flight, well below it."""
    places = track(sortie)
    places = places[np.isfinite(places[:, 2])]
    if len(places) < 3:
        return None
    rests = [
        ends[:, 2].mean()
        for ends in (places[:2], places[-2:])
        if np.linalg.norm(ends[0] - ends[1]) < 1.5
        and ends[:, 2].mean()
        < min(places[:, 2].min() + _LEVEL_WITHIN_M, places[:, 2].max() - _LEAST_CLIMB_M)
    ]
    return float(np.mean(rests)) if rests else None


def ground_altitude(sortie: Sequence[Capture]) -> float | None:
    at_panel = panel_altitude(sortie)
    return resting_altitude(sortie) if at_panel is None else at_panel


def legs(captures: Sequence[Capture], ground_m: float | None) -> list[list[Capture]]:
    """Captures by the sustained level that they are nearest to, lowest first."""
    places = track(captures)
    groups: list[Array] = []
    for altitudes in sorted((places[s, 2] for s in _level_stretches(places)), key=np.median):
        # Terrain-following leaves no gap between levels, and GPS drifts a little between batteries.
        least = 10.0 if ground_m is None else max(6.0, 0.2 * (np.median(altitudes) - ground_m))
        if groups and np.percentile(altitudes, 10) - np.percentile(groups[-1], 90) < least:
            groups[-1] = np.concatenate([groups[-1], altitudes])
        else:
            groups.append(altitudes)
    if len(groups) < 2:
        return [list(captures)]
    known = np.flatnonzero(np.isfinite(places[:, 2]))
    altitudes = np.interp(np.arange(len(captures)), known, places[known, 2])
    nearest = np.abs(altitudes[:, None] - [np.median(group) for group in groups]).argmin(1)
    return [
        [captures[i] for i in np.flatnonzero(nearest == leg).tolist()] for leg in range(len(groups))
    ]


def _level_stretches(places: Array) -> list[list[int]]:
    """Runs of captures that keep their altitude while they travel."""
    runs: list[list[int]] = []
    total = 0.0
    for index in np.flatnonzero(np.isfinite(places[:, 2])).tolist():
        if not runs or abs(places[index, 2] - total / len(runs[-1])) > _LEVEL_WITHIN_M:
            runs.append([])
            total = 0.0
        runs[-1].append(index)
        total += places[index, 2]

    def is_leg(run: list[int]) -> bool:
        travel = float(np.hypot(*np.ptp(places[run, :2], axis=0)))
        climb = abs(places[run[-1], 2] - places[run[0], 2])
        return len(run) >= _LEAST_LEG and travel >= max(_LEAST_TRAVEL_M, 5 * climb)

    return list(filter(is_leg, runs))
