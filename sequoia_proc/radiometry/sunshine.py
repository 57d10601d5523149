"""The light sensor's records as one series, and its value at each exposure."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.flight.scan import Capture

MAX_GAP_S = 10.0
_SAME_RECORD_S = 0.05
_STIFFNESS = np.diag([1e-3, 1e-4, 0])
_EPOCH = datetime(1970, 1, 1)


@dataclass(frozen=True, eq=False)
class LightSeries:
    """One band's records in time order. `seconds` counts from 1970."""

    seconds: Array
    irradiance: Array
    angles_deg: Array
    behind_diffuser: bool = False


def seconds(captures: Sequence[Capture]) -> Array:
    return np.array([(capture.time - _EPOCH).total_seconds() for capture in captures])


def light_series(captures: Sequence[Capture], band: str) -> LightSeries | None:
    """Merge the records of these captures, some of which repeat their neighbours'."""
    held = [
        (moment, light)
        for capture, moment in zip(captures, seconds(captures), strict=True)
        if band in capture.frames and (light := capture.frames[band].sunshine)
    ]
    if not held:
        return None
    times = np.concatenate([moment + light.offset_s for moment, light in held])
    irradiance = np.concatenate([light.irradiance for _, light in held])
    angles = np.concatenate([light.angles_deg for _, light in held])
    order = np.argsort(times, kind="stable")
    kept = order[np.diff(times[order], prepend=-np.inf) > _SAME_RECORD_S]
    return LightSeries(times[kept], irradiance[kept], angles[kept], held[0][1].behind_diffuser)


def irradiance_at(series: LightSeries, moments: Array, smoothing_s: float) -> Array:
    """The light at each moment; NaN where no record is within 10 s.

    A parabola is fitted to the records around the moment, with Gaussian weights. A plain
    mean would lag, since a camera stores only the records from before its exposure.
    """
    values = np.interp(moments, series.seconds, series.irradiance)
    reach = 3 * smoothing_s
    starts, ends = np.searchsorted(series.seconds, [moments - reach, moments + reach])
    for index in np.flatnonzero(ends - starts >= 5):
        near = slice(starts[index], ends[index])
        lag, light = (series.seconds[near] - moments[index]) / smoothing_s, series.irradiance[near]
        powers = np.vander(lag, 3)
        weighted = powers.T * np.exp(-0.5 * lag**2)
        *_, now = np.linalg.solve(weighted @ powers + _STIFFNESS, weighted @ light)
        values[index] = np.clip(now, 0.9 * light.min(), 1.1 * light.max())
    earliest, latest = np.searchsorted(series.seconds, [moments - MAX_GAP_S, moments + MAX_GAP_S])
    return np.where(latest > earliest, values, np.nan)
