"""The day on which a plot entered each stage, which may lie between two visits."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from classify.data.stages import Stages
from classify.season.sequence import day_numbers, seasons
from sequoia_proc.arrays import Array

INTERVAL_HOLDS = 0.9
USUAL_ENTRY_TEMPERATURE = 1.0
COLUMNS = (
    "series",
    "stage",
    "entered",
    "entered_earliest",
    "entered_latest",
    "entered_by",
    "last_seen_before",
)
_TEMPERATURES = np.geomspace(0.2, 5, 15)


@dataclass(frozen=True, eq=False)
class Entry:
    """The `logits` that a series entered the stage of this `number` on each day of a `grid`.

    It was last seen in an earlier stage on the day `before`, and in this or a later one `by`;
    None if never.
    """

    series: str
    number: int
    grid: Array
    logits: Array
    before: int | None
    by: int | None

    def days(self, temperature: float) -> Array:
        """The likeliest day, and the ends of its interval."""
        tail = (1 - INTERVAL_HOLDS) / 2
        likeliest = self._quantile(0.5, _TEMPERATURES[0])  # as the stages of the visits have it
        earliest, latest = (self._quantile(share, temperature) for share in (tail, 1 - tail))
        return np.array([likeliest, min(earliest, likeliest), max(latest, likeliest)])

    def _quantile(self, share: float, temperature: float) -> int:
        weights = np.exp((self.logits - self.logits.max()) / temperature) * np.gradient(self.grid)
        return int(self.grid[np.searchsorted(weights.cumsum() / weights.sum(), share)])


def entry_table(entries: Sequence[Entry], stages: Stages, temperature: float) -> pd.DataFrame:
    """The stage of the first visit began at a time that no visit shows."""

    def row(entry: Entry) -> list[str]:
        estimates = [None] * 3 if entry.before is None else entry.days(temperature).tolist()
        days = [*estimates, entry.by, entry.before]
        dates = ["" if day is None else str(np.datetime64(day, "D")) for day in days]
        return [entry.series, stages.names[entry.number], *dates]

    return pd.DataFrame(
        [row(entry) for entry in entries if entry.by is not None], columns=COLUMNS, dtype=object
    )


def labelled_entries(table: pd.DataFrame, column: str, stages: Stages) -> pd.DataFrame:
    """By the labels: the `day` halfway between the visits on which each stage's `number` began."""
    found = []
    numbers = pd.Series(stages.numbers(table["stage"]), table.index)
    for name, visits in numbers.groupby([table[column], table["date"]]).median().groupby(level=0):
        dates = visits.index.get_level_values(1)
        for in_season in (seasons(dates) == n for n in np.unique(seasons(dates))):
            days, reached = (
                day_numbers(dates)[in_season],
                np.maximum.accumulate(visits.to_numpy()[in_season]),
            )
            for number in range(int(reached[0]) + 1, int(reached[-1]) + 1):
                first = int((reached >= number).argmax())
                found.append((str(name), number, (days[first - 1] + 1 + days[first]) / 2))
    return pd.DataFrame(found, columns=["series", "number", "day"])


def paired(entries: Sequence[Entry], truth: pd.DataFrame) -> list[tuple[Entry, float]]:
    """Each labelled entry's day, with the estimate of it from its own season."""
    by_stage = defaultdict(list)
    for entry in entries:
        by_stage[entry.series, entry.number].append(entry)
    return [
        (min(estimates, key=lambda entry: abs(entry.grid.mean() - day)), day)
        for series, number, day in truth.itertuples(index=False)
        if (estimates := by_stage[series, number])
    ]


def fit_entry_temperature(pairs: Sequence[tuple[Entry, float]]) -> float:
    """The least at which the intervals of held-out series hold their labelled days often enough."""
    for temperature in _TEMPERATURES.tolist() if len(pairs) >= 10 else [USUAL_ENTRY_TEMPERATURE]:
        if (
            not pairs
            or np.mean([holds(entry, day, temperature) for entry, day in pairs]) >= INTERVAL_HOLDS
        ):
            break
    return float(temperature)


def holds(entry: Entry, day: float, temperature: float) -> bool:
    _, earliest, latest = entry.days(temperature)
    return bool(earliest - 0.5 <= day <= latest + 0.5)
