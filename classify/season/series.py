"""Stages through a season, using the fact that crops do not grow backwards."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from classify.data.stages import UNKNOWN, Stages
from classify.season.sequence import Durations, best_sequence, day_numbers, seasons
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.page import write_page

ENTRIES_NAME, PAGE_NAME = "season.csv", "season.html"
_MOST_PLOTTED = 60


def sequence_logits(
    probabilities: Array, table: pd.DataFrame, column: str, stages: Stages, durations: Durations
) -> Array:
    """Each sample's logits, given all the visits to its value of `column`."""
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
    sequences, lasting = [], [durations.get(name) for name in stages.names]
    for _, of_series in visits.groupby(level=0):
        dates = of_series.index.get_level_values(1)
        days, season = day_numbers(dates), seasons(dates)
        sequences += [
            best_sequence(of_series.to_numpy()[season == n], days[season == n], lasting)
            for n in np.unique(season)
        ]
    rows = visits.index.get_indexer(pd.MultiIndex.from_frame(table[[column, "date"]]))
    return np.concatenate(sequences)[rows]


def stage_entries(predictions: pd.DataFrame, series: pd.Series) -> pd.DataFrame:
    """When each series was first seen in each stage, and its last visit before that."""
    rows = []
    for name, of_series in predictions.groupby(series, sort=True):
        visits = of_series.groupby("date")["best_guess"].first()
        for _, season in visits.groupby(seasons(visits.index)):
            earlier = pd.Series(["", *season.index[:-1]], season.index)
            for day, stage in season.drop_duplicates().items():
                unknown = of_series["stage"][of_series["date"] == day] != stage
                rows.append((name, stage, day, earlier[str(day)], unknown.mean()))
    return pd.DataFrame(
        rows, columns=["series", "stage", "entered_by", "last_seen_before", "unknown_share"]
    )


def write_season_page(
    path: Path, predictions: pd.DataFrame, series: pd.Series, entries: pd.DataFrame, stages: Stages
) -> None:
    first = date.fromisoformat(predictions["date"].min())
    lines = []
    groups = list(predictions.groupby(series, sort=True))[:_MOST_PLOTTED]
    for number, (name, of_series) in enumerate(groups):
        visits = of_series.groupby("date")["best_guess"].first()
        days = [(date.fromisoformat(day) - first).days for day in visits.index]
        apart = 0.3 * (number / len(groups) - 0.5)  # so that equal sequences do not hide each other
        lines.append(Series(str(name), days, [stages.names.index(s) + 1 + apart for s in visits]))
    dates = entries["entered_by"] + np.where(entries["unknown_share"] > 0.5, " ?", "")
    when = Axis("date", whole=True, text=lambda days: f"{first + timedelta(days=days):%d %b}")
    write_page(
        path,
        "classify.report",
        "season.html",
        title="Stages through the season",
        chart=chart(lines, when, Axis("stage", [1, len(stages.names)], whole=True)),
        stages=stages.names,
        entries=dates.groupby([entries["series"], entries["stage"]]).agg(", ".join).to_dict(),
        unknown_share=(predictions["stage"] == UNKNOWN).mean(),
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
