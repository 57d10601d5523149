"""What the light sensor would have read if it had been level.

A sensor with normal n reads light * (1 + s · (n - up)), where s points at the sun and grows with
the direct share of the light. The sun's bearing in the sensor's own frame of angles, that share
and the sensor's mounting are all fitted to the flight. Tilt changes from moment to moment and
with every turn, which tells it from clouds.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.lens import rotation
from sequoia_proc.radiometry.sunshine import LightSeries

_LEAST_RECORDS = 60
_MOST_RECORDS = 2500
_LAGS = (1, 4, 10)
_LONGEST_SPAN_S = 20.0
_LEAST_GAIN = 0.25
_LEAST_EFFECT = 0.005
_BLOCK = 25
_MOUNTING_SPREAD = math.radians(10)
_STEPS = 6


@dataclass(frozen=True)
class TiltFit:
    """`explained` is how much less the records flicker, on stretches that the fit did not use."""

    applied: bool
    explained: float
    mounting_deg: float
    diffuse_share: float


def levelled(
    series: Mapping[str, LightSeries], sun_elevation_deg: float
) -> tuple[dict[str, LightSeries], TiltFit | None]:
    """Correct every band, or none if the last band's records are explained no better by tilt."""
    usable = [of_band for of_band in series.values() if _angled(of_band).sum() >= _LEAST_RECORDS]
    if not usable or len(usable) < len(series):
        return dict(series), None
    slope = math.tan(math.radians(np.clip(sun_elevation_deg, 5, 85)))
    # Makers do not say which way their roll turns against their yaw, so both are tried.
    problem = max((_Problem(usable[-1], way, slope) for way in (1, -1)), key=lambda p: p.explained)
    values = problem.solve()
    effect = np.std(np.log(problem.gain(values, problem.turns)))
    applied = bool(problem.explained >= _LEAST_GAIN and effect >= _LEAST_EFFECT)
    mounting = math.degrees(math.hypot(*values[2:]))
    fit = TiltFit(
        applied,
        round(problem.explained, 3),
        round(mounting, 1),
        round(1 - problem.direct(values), 2),
    )
    if not applied:
        return dict(series), fit
    corrected = {}
    for band, of_band in series.items():
        same = _Problem(of_band, problem.way, slope)
        gain = same.gain(
            same.solve(), sensor_rotations(np.nan_to_num(of_band.angles_deg), problem.way)
        )
        corrected[band] = replace(
            of_band, irradiance=of_band.irradiance / np.where(_angled(of_band), gain, 1)
        )
    return corrected, fit


def _angled(series: LightSeries) -> Array:
    return np.asarray((np.abs(series.angles_deg) <= 720).all(1))


def sensor_rotations(angles_deg: Array, way: int = 1) -> Array:
    """Rz(yaw) Ry(pitch) Rx(roll) for each record. `way` is the sign of the roll."""
    roll_pitch_yaw = angles_deg.clip(-720, 720)[:, ::-1] * (way, 1, 1)
    return np.reshape([rotation(-angles).T for angles in roll_pitch_yaw], (-1, 3, 3))


class _Problem:
    """The unknowns are the horizontal part of s, and the two angles of the mounting."""

    def __init__(self, series: LightSeries, way: int, sun_slope: float) -> None:
        known = np.flatnonzero(_angled(series))
        start = max(0, (len(known) - _MOST_RECORDS) // 2)
        kept = known[start : start + _MOST_RECORDS]
        self.way, self._sun_slope = way, sun_slope
        self.turns, seconds = sensor_rotations(series.angles_deg[kept], way), series.seconds[kept]
        runs = np.vstack([np.arange(len(kept) - 4 * n)[:, None] + n * np.arange(5) for n in _LAGS])
        self._runs = runs[seconds[runs[:, -1]] - seconds[runs[:, 0]] < _LONGEST_SPAN_S]
        times = seconds[self._runs]
        # Divided differences, which are zero for any cubic, and so for the slow bend of a cloud.
        weights = 1 / (times[:, :, None] - times[:, None] + np.eye(5)).prod(2)
        self._weights = weights / np.linalg.norm(weights, axis=1, keepdims=True)
        self._weights /= 1 + (np.ptp(times, axis=1, keepdims=True) / 10) ** 2
        self._seen = self._flicker(np.log(series.irradiance[kept]))

    def direct(self, values: Array) -> float:
        return min(1.0, math.hypot(*values[:2]) * self._sun_slope)

    def gain(self, values: Array, turns: Array) -> Array:
        direct, mounting = self.direct(values), np.array([*values[2:], 1.0])
        normals = turns.reshape(-1, 3) @ (mounting / np.linalg.norm(mounting))
        facing = normals.reshape(-1, 3) @ (*values[:2], direct)
        return np.asarray(np.maximum(1 - direct + np.maximum(facing, 0), 0.2))

    def _flicker(self, logs: Array) -> Array:
        """How far five records lie off one smooth curve."""
        return np.asarray(np.einsum("ij,ij->i", logs[self._runs], self._weights))

    def _misses(self, values: Array) -> Array:
        return np.asarray(self._seen - self._flicker(np.log(self.gain(values, self.turns))))

    def solve(self, used: Array | float = 1.0) -> Array:
        """Gauss-Newton with Cauchy weights, so that the edges of clouds count for little."""
        values, prior = np.zeros(4), np.diag([0.1, 0.1, _MOUNTING_SPREAD**-2, _MOUNTING_SPREAD**-2])
        for _ in range(_STEPS if self._seen.size else 0):
            misses = self._misses(values)
            slopes = np.array([misses - self._misses(values + 1e-5 * e) for e in np.eye(4)]) / 1e-5
            spread = 2 * np.median(np.abs(misses)) + 1e-4
            weighted = slopes * (used / (spread**2 + misses**2))
            values += np.linalg.solve(
                weighted @ slopes.T + prior, weighted @ misses - prior @ values
            )
        return values

    @cached_property
    def explained(self) -> float:
        if not self._seen.size:
            return 0.0
        odd = self._runs[:, 2] // _BLOCK % 2 == 1
        misses = np.where(odd, self._misses(self.solve(~odd)), self._misses(self.solve(odd)))
        return float(1 - np.abs(misses).mean() / (np.abs(self._seen).mean() + 1e-12))
