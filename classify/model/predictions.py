"""The table of predictions, a row for each patch or photo, and its summary."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.stages import UNKNOWN, Stages
from classify.model.confidence import Answers
from sequoia_proc.arrays import Array
from sequoia_proc.io.files import csv_file, inert
from sequoia_proc.io.raster import merged_limits

TABLE_NAME = "predictions.csv"
_TRACING = ("flight", "capture", "date", "time", "latitude", "longitude", "top", "left", "limits")


def probability_columns(stages: Stages) -> list[str]:
    return [f"p_{name}" for name in stages.names]


def prediction_table(samples: Samples, found: Answers, stages: Stages) -> pd.DataFrame:
    table, probabilities = samples.table, found.probabilities
    guess = np.array(stages.names, object)[probabilities.argmax(1)]
    answers = {"stage": np.where(found.familiar, guess, UNKNOWN), "best_guess": guess}
    answers["confidence"] = np.where(found.familiar, probabilities.max(1), np.nan)
    answers |= dict(zip(probability_columns(stages), probabilities.T, strict=True))
    parts = [table[["path", "row", "col"]], pd.DataFrame(answers), table[list(_TRACING)]]
    parts.append(pd.DataFrame(_ranges(*found.ranges(), found.familiar, stages)))
    return pd.concat(parts, axis=1).astype(dict.fromkeys(("row", "col", "top", "left"), "Int64"))


def _ranges(first: Array, last: Array, known: Array, stages: Stages) -> dict[str, Array]:
    """Empty for what is unknown, and for stages that have no order."""
    names, is_shown = np.array([*stages.names, ""], object), known & (stages.order_from is not None)
    ends = {"earliest": first, "latest": last}
    return {
        end: names[np.where(is_shown, numbers, -1).astype(int)] for end, numbers in ends.items()
    }


def summarised(
    table: pd.DataFrame, stages: Stages, level: str, keys: Sequence[pd.Series], why: pd.Series
) -> pd.DataFrame:
    """A row for each value of `keys`, with the stage that most of its samples have.

    Unknown samples have no vote, and give only a best guess where there are no others. `why` says
    what is known to make each sample unfamiliar.
    """
    known, groups = table["stage"] != UNKNOWN, table.groupby(list(keys), sort=False)
    unknown = 1 - known.groupby(list(keys), sort=False).mean().to_numpy()
    counts = known | ~known.groupby(list(keys), sort=False).transform("any")

    def over_groups(cells: pd.DataFrame) -> Any:
        return cells.astype(float).where(counts).groupby(list(keys), sort=False)

    votes = pd.get_dummies(table["best_guess"]).reindex(columns=stages.names, fill_value=0)
    shares = over_groups(votes).mean()
    means = over_groups(table[probability_columns(stages)]).mean().to_numpy()
    winner = (shares.to_numpy() + 1e-6 * means).argmax(1)  # probabilities break ties
    guess, is_answered = np.array(stages.names, object)[winner], unknown <= 0.5
    ends = pd.DataFrame(
        {end: stages.numbers(table[end]) for end in ("earliest", "latest")}, table.index
    )
    first, last = over_groups(ends).median().to_numpy().T
    index, shares = shares.index.get_level_values(0).astype(str), shares.mul(unknown < 1, axis=0)
    return pd.DataFrame(
        {
            "level": level,
            "name": index.to_numpy(),
            "date": groups["date"].first().where(groups["date"].nunique() == 1, "").to_numpy(),
            "stage": np.where(is_answered, guess, UNKNOWN),
            "best_guess": guess,
            "confidence": np.where(is_answered, means[np.arange(len(winner)), winner], np.nan),
            "count": groups.size().to_numpy(),
            "unknown_share": unknown,
            "unknown_because": np.where(unknown > 0, why.groupby(list(keys), sort=False).max(), ""),
            **{f"share_{name}": shares[name].to_numpy() for name in stages.names},
            "limits": groups["limits"].unique().map(merged_limits).to_numpy(),
            **_ranges(
                np.minimum(np.floor(first), winner),
                np.maximum(np.ceil(last), winner),
                is_answered,
                stages,
            ),
        }
    )


def write_frame(path: Path, table: pd.DataFrame) -> None:
    """Write a table in which no text can be run as a formula by a spreadsheet."""
    safe = table.copy()
    for column in table.columns:
        cells = table[column]
        if pd.api.types.is_float_dtype(cells):
            safe[column] = cells.astype(float).round(
                8 if column in ("latitude", "longitude") else 4
            )
        elif risky := {v: inert(v) for v in cells.unique() if isinstance(v, str) and inert(v) != v}:
            safe[column] = cells.replace(risky)
    with csv_file(path, list(table.columns)) as file:
        safe.to_csv(file, header=False, index=False, lineterminator="\n")
