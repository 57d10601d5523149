"""Which GPS fixes to believe: each is checked against the others, and against the images.

`places` is (capture, east, north and altitude) in metres, NaN where unknown. `pairs` numbers two
captures that overlap, and their `travel` is how far the images show the camera to have moved, in
heights above the ground.
"""

import numpy as np

from sequoia_proc.arrays import Array

_TOP_SPEED_M_S = 80.0
_JITTER_M = 30.0
_LEAST_TRAVEL = 0.05
_LEAST_HEIGHT_M = 3.0
_NEIGHBOURING_PAIRS = 15
_LEAST_MISS_M = 5.0
_RELIEF = 0.12  # of a step: the images may show treetops, or a slope


def unreachable_fixes(seconds: Array, places: Array) -> Array:
    """True for the fixes that no aircraft could reach from the bulk of the track in time."""

    def within_reach(first: Array, second: Array) -> Array:
        metres = np.linalg.norm(np.nan_to_num(places[first] - places[second]), axis=-1)
        return np.asarray(
            metres <= _JITTER_M + _TOP_SPEED_M_S * abs(seconds[first] - seconds[second])
        )

    fixes = np.flatnonzero(np.isfinite(places[:, 0] + seconds))
    runs = np.split(fixes, np.flatnonzero(~within_reach(fixes[:-1], fixes[1:])) + 1)
    # Of equally long runs the later is believed, since a receiver settles with time.
    believed, *others = sorted(runs, key=len)[::-1]
    for run in others:
        at = np.searchsorted(believed, run[0])
        joins = ((believed[max(at - 1, 0) : at], run[:1]), (believed[at : at + 1], run[-1:]))
        if all(within_reach(*join).all() for join in joins):
            believed = np.insert(believed, at, run)
    return np.isin(np.arange(len(places)), np.setdiff1d(fixes, believed))


def stray_fixes(places: Array, pairs: Array, travel: Array) -> Array:
    """True for the fixes whose distances to their neighbours are not those that the images show.

    That finds a single stray fix, one that has gone stale, and the shorter side of a jump.
    """
    stray = np.zeros(len(places), bool)
    fixed = np.isfinite(places[pairs, 0]).all(1)
    pairs, travel = pairs[fixed], travel[fixed]
    if len(pairs) < 3:
        return stray
    misses = _misses(places, pairs, travel)
    while True:
        open_pairs = ~stray[pairs].any(1)
        ends, wrong = pairs[open_pairs].ravel(), np.repeat(misses[open_pairs] > 1, 2)
        against, total = (np.bincount(ends, votes, len(places)) for votes in (wrong, None))
        # One pair alone may be a false match, and cannot say which of its two fixes is wrong.
        blame = np.where((against >= 2) & (against > total / 2), against / np.maximum(total, 1), 0)
        if not blame.any():
            break
        stray[np.argmax(blame + 1e-3 * against)] = True
    return stray | _beyond_a_jump(len(places), pairs[open_pairs], misses[open_pairs] > 1)


def height_from_motion(places: Array, pairs: Array, travel: Array) -> tuple[float, float] | None:
    """The height in metres that turns `travel` into GPS distances, and the longest of them."""
    metres = _distances(places, pairs)
    moved = np.isfinite(metres) & (travel > _LEAST_TRAVEL)
    if not moved.any():
        return None
    metres, travel = metres[moved], travel[moved]
    (agreed,) = _agreed_heights(metres[None], travel[None])
    near = np.abs(metres - agreed * travel) < _LEAST_MISS_M + _RELIEF * metres
    if near.sum() < min(2, len(near)):
        return None
    return float(metres[near] @ travel[near] / np.square(travel[near]).sum()), metres[near].max()


def _distances(places: Array, pairs: Array) -> Array:
    east, north, up = (places[pairs[:, 1]] - places[pairs[:, 0]]).T
    return np.asarray(np.sqrt(east**2 + north**2 + np.nan_to_num(up) ** 2))


def _agreed_heights(metres: Array, travel: Array) -> Array:
    """For each row of pairs, the height of the one that most others closely agree with."""
    heights = metres / np.maximum(travel, _LEAST_TRAVEL)
    apart = metres[:, None] - heights[..., None] * travel[:, None]
    votes = (1 / (1 + (apart / (1 + 0.03 * metres[:, None])) ** 2)).sum(2)
    votes *= (travel > _LEAST_TRAVEL) & (heights > _LEAST_HEIGHT_M)
    agreed = np.take_along_axis(heights, votes.argmax(1)[:, None], 1)[:, 0]
    return np.where(votes.any(1), agreed, np.nan)


def _misses(places: Array, pairs: Array, travel: Array) -> Array:
    """How far each pair's GPS distance is off, as a share of what is tolerated.

    The height is that of the pairs flown just before and after, since the ground may rise.
    """
    metres, count = _distances(places, pairs), min(_NEIGHBOURING_PAIRS, len(pairs))
    starts = np.clip(np.arange(len(pairs)) - count // 2, 0, len(pairs) - count)
    around = starts[:, None] + np.arange(count)
    heights = _agreed_heights(metres[around], travel[around])
    heights[np.isnan(heights) & (travel <= _LEAST_TRAVEL)] = 0  # a hover shows no height
    altitudes = np.nan_to_num(places[pairs[:, 0], 2])
    climbed = altitudes - np.median(altitudes[around], 1)
    expected = np.array([heights, heights + climbed]) * travel  # following the terrain, or not
    misses = np.nan_to_num(np.abs(metres - expected).min(0))
    noise_m = 10 * np.quantile(misses, 0.25, method="lower")  # 3 σ, even if most pairs are off
    return np.asarray(misses / (max(_LEAST_MISS_M, noise_m) + _RELIEF * np.nan_to_num(expected[0])))


def _beyond_a_jump(count: int, pairs: Array, wrong: Array) -> Array:
    """Groups of fixes that agree among themselves, but never with a larger group beside them."""
    if not wrong.any():
        return np.zeros(count, bool)
    from scipy import sparse  # late, since few flights come this far

    links = sparse.coo_array((np.ones((~wrong).sum()), pairs[~wrong].T), (count, count))
    group = sparse.csgraph.connected_components(links, directed=False)[1]
    sizes, sides = np.bincount(group), group[pairs[wrong]]
    smaller = np.take_along_axis(sides, sizes[sides].argmin(1)[:, None], 1)[:, 0]
    conflicts = np.bincount(smaller[sides[:, 0] != sides[:, 1]], minlength=len(sizes))
    return np.asarray(conflicts[group] >= 2)
