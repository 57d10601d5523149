"""Trials with known truth: their corners, and their plots' courses through a season."""

import numpy as np
from hillside import ORIGIN, PITCH_M, PLOT_M


def rough_corners(trial, seed, off_m=0.5):
    """The crop's outer corners, each `off_m` away in some direction."""
    near, far = (
        (PITCH_M - PLOT_M) / 2,
        PITCH_M * (trial.columns, trial.rows) - (PITCH_M - PLOT_M) / 2,
    )
    true = trial.to_ground(
        np.array([near[0], far[0], far[0], near[0]]), np.repeat([near[1], far[1]], 2)
    )
    ways = np.random.default_rng(seed).uniform(0, 2 * np.pi, 4)
    return true + ORIGIN + off_m * np.column_stack([np.cos(ways), np.sin(ways)])


def courses(seed, plots=60, every=10, flight_error=0.012):
    """Days, each plot's NDVI on them, and its true traits. They grow and ripen along Gompertz
    curves, which are lopsided as the product's are not."""
    rng = np.random.default_rng(seed)
    centre = rng.normal((35, 105, 0.68, 2.1, 2.2), (4, 6, 0.04, 0.15, 0.15))
    up, down, most, *paces = rng.normal(centre, (4, 5, 0.04, 0.1, 0.1), (plots, 5)).T[..., None]
    soil, straw = rng.uniform(0.1, 0.22), rng.uniform(0.18, 0.32)

    def ndvi(days):
        grown = soil + most * np.exp(-np.exp((up - days) / np.exp(paces[0])))
        return straw + (grown - straw) * np.exp(-np.exp((days - down) / np.exp(paces[1])))

    days = np.arange(rng.integers(every), 140, every).astype(float)
    fine = np.arange(days[0], days[-1] + 0.01, 0.1)
    true = ndvi(fine)
    peak = true.max(1, keepdims=True)
    traits = {
        "peak": peak[:, 0],
        "peak_date": fine[true.argmax(1)],
        "area": np.trapezoid(true, fine),
    }
    traits["green_up"] = fine[(true > (peak + soil) / 2).argmax(1)]
    traits["senescence"] = fine[::-1][(true > (peak + straw) / 2)[:, ::-1].argmax(1)]
    traits["green_days"] = traits["senescence"] - traits["green_up"]
    seen = (
        ndvi(days)
        + rng.normal(0, flight_error, len(days))
        + rng.normal(0, 0.01, (plots, len(days)))
    )
    return days, seen, traits


def curve_scores(seeds, **season):
    """For each trait: the share that is given, its median miss, and how often its interval
    holds."""
    from sequoia_proc.fields.curves import season_traits

    misses, margins = {}, {}
    for days, seen, true in (courses(seed, **season) for seed in seeds):
        found = season_traits(days, seen, is_ndvi=True)
        for name in true:
            misses[name] = np.append(misses.get(name, []), abs(found.values[name] - true[name]))
            margins[name] = np.append(margins.get(name, []), found.margins[name])
    return {
        name: (given.mean(), np.median(miss[given]), (miss <= margins[name])[given].mean())
        for name, miss in misses.items()
        for given in [np.isfinite(miss)]
    }
