"""Each plot's course through a season, as a double logistic curve, and what it says.

A curve's parameters are its level before the season, at its top and after it; the day of its rise
and the logarithm of how many days that takes; and the same for its fall. All plots are fitted at
once.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, stdtrit

from sequoia_proc.arrays import Array

LEAST_DATES = 5
CONFIDENCE = 0.9
_NDVI_FLOORS = (0.15, 0.25), (0.08, 0.12)  # of soil and of straw, and how far they vary
_USUAL_DAYS, _DAYS_SPREAD = 6.0, 0.6
_STEPS = 25
_BAD_FLIGHT = 0.25  # the share of the squared misses that is left without it
_LEAST_RISE = 5.0  # over the noise


@dataclass(frozen=True, eq=False)
class Traits:
    """By name, a value for each plot, and half the width of its interval; NaN where the flights do
    not show it. `set_aside` is the number of a date that fits no plot's curve."""

    values: dict[str, Array]
    margins: dict[str, Array]
    set_aside: int | None


def curve(parameters: Array, days: Array) -> Array:
    """(..., day) for (..., parameter)."""
    before, top, after, up, rise, down, fall = np.moveaxis(parameters, -1, 0)[..., None]
    risen, fallen = expit((days - up) / np.exp(rise)), expit((days - down) / np.exp(fall))
    return np.asarray(before + (top - before) * risen - (top - after) * fallen)


def season_traits(days: Array, values: Array, is_ndvi: bool) -> Traits:
    """From (plot, day) values, with NaN for gaps. Each plot must have some."""
    usual = np.nanmedian(values, 0)
    if (bad := _bad_flight(days, usual, is_ndvi)) is not None:
        values = np.where(np.arange(len(days)) == bad, np.nan, values)
    parameters, covariance, noise, freedom = _fitted(days, values, is_ndvi)
    seen = np.where(np.isfinite(values), days, np.nan)
    first, last = np.nanmin(seen, 1), np.nanmax(seen, 1)
    found = _traits(parameters, first, last)
    # Each trait's variance, from a step each way along every axis of the parameters' ellipsoid.
    steps = np.linalg.cholesky(covariance).mT
    moved = [
        _traits(parameters + way * steps[:, n], first, last) for n in range(7) for way in (1, -1)
    ]
    times = stdtrit(freedom, (1 + CONFIDENCE) / 2)
    shown = _shown(parameters, found, days, values, noise, is_ndvi)
    traits = {name: np.where(shown[name], value, np.nan) for name, value in found.items()}
    margins = {
        name: times * np.sqrt(sum((other[name] - value) ** 2 for other in moved) / 2)
        for name, value in traits.items()
    }
    margins["peak"] = np.hypot(margins["peak"], noise)  # a real top is never quite the curve's
    return Traits(traits, margins, bad)


def _bad_flight(days: Array, usual: Array, is_ndvi: bool) -> int | None:
    """The date without which the trial's own curve fits far better than without any other."""
    if len(days) < LEAST_DATES + 3:
        return None
    trials = np.where(np.eye(len(days), dtype=bool), np.nan, usual)
    misses = usual - curve(_fitted(days, trials, is_ndvi, robust=False)[0], days)
    left = np.nansum((misses + 0 * trials) ** 2, 1)
    best = left.argmin()
    is_far = abs(misses[best, best]) > 0.08 * np.ptp(usual)
    # The first and the last date have neighbours on one side only, and may just be on a slope.
    is_inner = 0 < best < len(days) - 1
    return int(best) if is_far and is_inner and left[best] < _BAD_FLIGHT * np.median(left) else None


def _priors(days: Array, values: Array, is_ndvi: bool) -> tuple[Array, Array]:
    """Where the fit starts, and how far from that it may well end."""
    low, high = np.nanmin(values, 1), np.nanmax(values, 1)
    span, gap = np.median(high - low) + 1e-9, np.median(np.diff(days))
    floors, floor_spreads = _NDVI_FLOORS if is_ndvi else ((low, low), (span / 2, span / 2))
    is_green = values > (high + np.minimum(low, floors[0]))[:, None] / 2
    up = days[is_green.argmax(1)] - gap / 2
    down = days[::-1][is_green[:, ::-1].argmax(1)] + gap / 2
    pace = np.log(_USUAL_DAYS)
    start = np.broadcast_arrays(floors[0], high, floors[1], up, pace, down, pace)
    spreads = floor_spreads[0], span / 2, floor_spreads[1], 30, _DAYS_SPREAD, 30, _DAYS_SPREAD
    return np.stack(start, 1), np.array(spreads)


def _fitted(
    days: Array, values: Array, is_ndvi: bool, robust: bool = True
) -> tuple[Array, Array, float, float]:
    """Gauss–Newton steps. Returns the parameters, their covariance, and the noise that all plots
    share with its degrees of freedom."""
    start, spreads = _priors(days, values, is_ndvi)
    known, span = np.isfinite(values), 2 * spreads[1]
    parameters, noise, freedom = start, 0.05 * span, 1.0
    for step in range(_STEPS):
        fitted = curve(parameters, days)
        nudged = curve(parameters[:, None] + 1e-5 * np.diag(spreads), days)
        slopes = (nudged - fitted[:, None]) / 1e-5  # by each parameter in its own spreads
        misses = np.nan_to_num(values - fitted)
        trust = known / (1 + robust * (misses / (4 * noise)) ** 4)
        weighted = slopes * trust[:, None] / noise**2
        covariance = np.linalg.inv(weighted @ slopes.mT + np.eye(7))
        pull = weighted @ misses[..., None] + ((start - parameters) / spreads)[..., None]
        parameters = parameters + (covariance @ pull)[..., 0].clip(-0.3, 0.3) * spreads * 0.7
        if robust and step > 5:
            # What the priors settle costs no degree of freedom. One more stands for a usual noise.
            freedom = float((trust.sum(1) - 7 + np.trace(covariance, 0, 1, 2)).mean().clip(0)) + 1
            noise = np.sqrt(((trust * misses**2).sum(1).mean() + (0.015 * span) ** 2) / freedom)
    # The plots of one flight err together, so that they add few degrees of freedom to each other.
    return parameters, covariance * np.outer(spreads, spreads), float(noise), 2 * freedom


def _traits(parameters: Array, first: Array, last: Array) -> dict[str, Array]:
    """Green-up and senescence are where the curve is halfway between its peak and its floors."""
    beyond = np.linspace(-0.5, 1.5, 161)
    days = first[:, None] + (last - first)[:, None] * beyond
    values, rows, flown = curve(parameters, days), np.arange(len(days)), slice(40, 121)
    top = values[:, flown].argmax(1) + flown.start
    peak, is_before = values[rows, top], np.arange(len(beyond)) < top[:, None]

    def days_above(floor: Array, side: Array) -> Array:
        heights = (values - (peak + floor)[:, None] / 2) / (
            np.abs(np.gradient(values, axis=1)) + 1e-12
        )
        return np.asarray(((heights + 0.5).clip(0, 1) * side).sum(1) * step)

    step, peak_day = days[:, 1] - days[:, 0], days[rows, top]
    up = peak_day - step / 2 - days_above(parameters[:, 0], is_before)
    down = peak_day - step / 2 + days_above(parameters[:, 2], ~is_before)
    return {
        "green_up": up,
        "peak": peak,
        "peak_date": peak_day,
        "senescence": down,
        "green_days": down - up,
        "area": np.trapezoid(values[:, flown], days[:, flown]),
    }


def _shown(
    parameters: Array,
    found: dict[str, Array],
    days: Array,
    values: Array,
    noise: float,
    is_ndvi: bool,
) -> dict[str, Array]:
    """Which traits the flights bracket. Where the floor of an index is not known beforehand, two
    flights must have seen it."""
    fitted, peak = curve(parameters, days) + 0 * values, found["peak"][:, None]
    sides = days < found["peak_date"][:, None], days > found["peak_date"][:, None]
    crossed, dropped = [], []
    for floor, side in zip(parameters[:, [0, 2]].T, sides, strict=True):
        rise = peak - floor[:, None]
        is_low = side & (peak - fitted > rise * (0.5 if is_ndvi else 0.75))
        crossed.append((is_low.sum(1) > (not is_ndvi)) & (rise[:, 0] > _LEAST_RISE * noise))
        dropped.append((side & (peak - fitted > 3 * noise)).any(1))
    enough = np.isfinite(values).sum(1) >= LEAST_DATES - 1
    shown = {
        "green_up": crossed[0],
        "senescence": crossed[1],
        "green_days": crossed[0] & crossed[1],
    }
    shown |= dict.fromkeys(("peak", "peak_date"), dropped[0] & dropped[1]) | {"area": enough}
    return {name: is_shown & enough for name, is_shown in shown.items()}
