"""Stages through a season, using the fact that crops do not grow backwards."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from classify.data.stages import UNKNOWN, Stages
from classify.season.entries import Entry
from classify.season.sequence import Durations, best_sequence, day_numbers, seasons
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.page import write_page

ENTRIES_NAME, PAGE_NAME = "season.csv", "season.html"
_MOST_PLOTTED = 60


def follow(
    probabilities: Array, table: pd.DataFrame, column: str, stages: Stages, durations: Durations
) -> tuple[Array, list[Entry]]:
    """Each sample's logits, given all the visits to its value of `column`; and each series' entries
    into the stages."""
    if stages.order_from is None:
        raise InputError("--series needs the order of the stages. Train with --stages a,b,c.")
    for needed in (column, "date"):
        if (blank := table[needed] == "").any():
            raise InputError(
                f"--series: {table['path'][blank].iloc[0]} has no {needed}. Add it to the table."
            )
    visits = (
        pd.DataFrame(probabilities, table.index, dtype=float)
        .groupby([table[column], table["date"]])
        .mean()
    )
    logits, entries = [np.empty((0, len(stages.names)))], list[Entry]()
    lasting = [durations.get(name) for name in stages.names]
    for name, of_series in visits.groupby(level=0):
        dates = of_series.index.get_level_values(1)
        for in_season in (seasons(dates) == n for n in np.unique(seasons(dates))):
            days = day_numbers(dates)[in_season]
            beliefs, grid, beginnings = best_sequence(
                of_series.to_numpy()[in_season], days, lasting
            )
            logits.append(beliefs)
            entries += _entries(str(name), days, beliefs.argmax(1), grid, beginnings)
    rows = visits.index.get_indexer(pd.MultiIndex.from_frame(table[[column, "date"]]))
    return np.concatenate(logits)[rows], entries


def _entries(
    name: str, days: Array, reached: Array, grid: Array, beginnings: Array
) -> Iterator[Entry]:
    for number, logits in enumerate(beginnings):
        before, since = days[reached < number].tolist(), days[reached >= number].tolist()
        is_seen = number >= reached[0] and since  # the others are only scored
        yield Entry(
            name, number, grid, logits, max(before, default=None), since[0] if is_seen else None
        )


def write_season_page(
    path: Path, predictions: pd.DataFrame, series: pd.Series, entries: pd.DataFrame, stages: Stages
) -> None:
    first, known = date.fromisoformat(predictions["date"].min()), predictions["stage"] != UNKNOWN
    lines = []
    groups = list(predictions[known].groupby(series[known], sort=True))[:_MOST_PLOTTED]
    for number, (name, of_series) in enumerate(groups):
        visits = of_series.groupby("date")["stage"].first()
        days = [(date.fromisoformat(day) - first).days for day in visits.index]
        apart = 0.3 * (number / len(groups) - 0.5)  # so that equal sequences do not hide each other
        lines.append(Series(str(name), days, [stages.names.index(s) + 1 + apart for s in visits]))
    when = Axis("date", whole=True, text=lambda days: f"{first + timedelta(days=days):%d %b}")
    cells = defaultdict(list)
    for entry in entries.to_dict("records"):
        cells[entry["series"], entry["stage"]].append(entry)
    write_page(
        path,
        "classify.report",
        "season.html",
        title="Stages through the season",
        chart=chart(lines, when, Axis("stage", [1, len(stages.names)], whole=True)),
        stages=stages.names,
        entries=cells,
        unknown_share=1 - known.mean(),
        names=entries["series"].unique().tolist(),
    )


def guess_from_date(days: pd.Series, trained: pd.DataFrame) -> Array | None:
    """The commonest stage on the nearest training date: what the calendar alone would say."""
    if (days == "").any() or (trained["date"] == "").any():
        return None
    usual = trained.groupby("date")["stage"].agg(lambda labels: labels.mode().iloc[0])
    wanted, known = (
        np.asarray(dates, str).astype("datetime64[D]") for dates in (days.unique(), usual.index)
    )
    nearest = usual.to_numpy()[np.abs(wanted[:, None] - known).argmin(1)]
    return np.asarray(days.map(dict(zip(days.unique(), nearest, strict=True))))
