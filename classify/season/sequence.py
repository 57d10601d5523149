"""The likeliest sequence of a crop through its stages, which never goes back."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from sequoia_proc.arrays import Array

# For a stage, the mean and the spread of the logarithm of how many days it lasts.
type Durations = Mapping[str, Sequence[float]]

_NEW_SEASON_DAYS = 150
_YEAR_DAYS = 365.25
_LONG_PAUSE_DAYS, _LONGEST_WINTER_DAYS = 45, 210
_LEAST_BELIEF = 0.01  # so that one misleading day cannot rule a stage out
_FRESH_AFTER_DAYS = 10  # visits closer than this make much the same mistakes
_LEAST_SPREAD = 0.2
_MOST_SURPRISE = 5.0  # a crop may be far quicker or slower, if its images insist
_MOST_STEPS = 400


def day_numbers(dates: pd.Index) -> Array:
    return dates.to_numpy(str).astype("datetime64[D]").astype(int)


def seasons(dates: pd.Index) -> Array:
    """The season of each of the sorted dates."""
    return np.concatenate([[0], np.cumsum(np.diff(day_numbers(dates)) > _NEW_SEASON_DAYS)])


def days_of_stages(table: pd.DataFrame) -> dict[str, float]:
    """Each stage's median day of the season, so that years can be mixed."""
    dated = table[table["date"] != ""]
    if dated.empty:
        return {}
    days, stages = pd.Series(day_numbers(pd.Index(dated["date"]))), dated["stage"].to_numpy()
    medians = ((days - _season_start(days, stages)) % _YEAR_DAYS).groupby(stages).median()
    return {str(stage): day for stage, day in medians.items()}


def _season_start(days: pd.Series, stages: Array) -> float:
    """The end of a long pause: for wheat, not of the longest, which is its winter.

    The right one cuts no stage in two, and puts the visits into the fewest seasons.
    """
    ends = np.unique(days % _YEAR_DAYS)
    pauses = np.diff(ends, prepend=ends[-1] - _YEAR_DAYS)
    least = (
        pauses.max() if pauses.max() > _LONGEST_WINTER_DAYS else min(_LONG_PAUSE_DAYS, pauses.max())
    )

    def misfit(number: int) -> tuple[float, ...]:
        years, into = np.divmod(days - ends[number], _YEAR_DAYS)
        return round(into.groupby(stages).std().sum()), years.nunique(), -pauses[number]

    return float(ends[min(np.flatnonzero(pauses >= least).tolist(), key=misfit)])


def typical_durations(table: pd.DataFrame, groups: Array, names: Sequence[str]) -> Durations:
    """From labelled groups that were seen before, during and after a stage."""
    found = defaultdict(list)
    visits = table[["date", "stage"]].assign(group=groups).query("date != ''").value_counts()
    commonest = visits.reset_index().drop_duplicates(["group", "date"]).sort_values("date")
    for _, of_group in commonest.groupby("group"):
        for _, season in of_group.groupby(seasons(pd.Index(of_group["date"]))):
            days = pd.Series(day_numbers(pd.Index(season["date"])), season["stage"])
            spans = days.groupby(level=0).agg(["min", "max"]).reindex(list(names))
            before, after = spans["max"].shift(1), spans["min"].shift(-1)
            lengths = (spans["max"] + after - before - spans["min"]) / 2
            # Each end lies anywhere between two visits.
            doubts = ((spans["min"] - before) ** 2 + (after - spans["max"]) ** 2) / 12 / lengths**2
            for name in lengths.index[lengths > 0]:
                found[name].append((np.log(lengths[name] + 1), doubts[name]))
    durations = {}
    for name, pairs in found.items():
        logs, variances = np.transpose(pairs)
        variance = logs.var() + variances.mean() + _LEAST_SPREAD**2 * (1 + 1 / len(logs))
        durations[name] = [float(logs.mean()), float(np.sqrt(variance))]
    return durations


def best_sequence(
    evidence: Array, days: Array, lasting: Sequence[Sequence[float] | None]
) -> tuple[Array, Array, Array]:
    """For each (visit, stage), the logit of the best sequence through it. Then a grid of days, and
    for each (stage, day) the logit of the best sequence in which the stage begins on that day.

    `lasting` has each stage's duration where that is known. A sequence is the days on which the
    stages change, which may lie before the first visit and after the last.
    """
    margin = 1 + min(
        int(sum(np.exp(duration[0]) for duration in lasting if duration)), _MOST_STEPS // 2
    )
    grid = np.arange(days[0] - margin, days[-1] + margin + 1)
    if len(grid) > _MOST_STEPS:
        grid = np.unique([*days, *grid[:: len(grid) // _MOST_STEPS + 1], grid[-1]])
    weights = np.minimum(np.gradient(days) / _FRESH_AFTER_DAYS, 1) if len(days) > 1 else np.ones(1)
    so_far = (days < grid[:, None]) @ (weights[:, None] * np.log(evidence + _LEAST_BELIEF))
    lengths = grid - grid[:, None]

    def spans(stage: int) -> Array:
        """The belief that the stage runs from one day of the grid to another."""
        belief = np.where(lengths < 0, -np.inf, so_far[:, stage] - so_far[:, stage, None])
        if duration := lasting[stage]:
            surprise = 0.5 * np.square((np.log(np.abs(lengths) + 1) - duration[0]) / duration[1])
            belief -= np.minimum(surprise, _MOST_SURPRISE)
        return np.asarray(belief)

    before = [np.where(grid == grid[0], 0, -np.inf)]
    for stage in range(len(lasting) - 1):
        before.append((before[-1][:, None] + spans(stage)).max(0))
    after, beliefs = np.where(grid == grid[-1], 0, -np.inf), np.empty(evidence.shape)
    at, beginnings = np.searchsorted(grid, days), np.empty((len(lasting), len(grid)))
    for stage in reversed(range(len(lasting))):
        onwards = spans(stage) + after
        begun = np.maximum.accumulate(before[stage][:, None] + onwards)[at]
        beliefs[:, stage] = np.where(grid > days[:, None], begun, -np.inf).max(1)
        after = onwards.max(1)
        beginnings[stage] = before[stage] + after
    return beliefs, grid, beginnings
