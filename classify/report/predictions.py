"""The page of `predict`, and the samples that are most worth scoring in the field next."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.stages import UNKNOWN, Stages
from classify.model.confidence import Answers
from classify.model.predictions import summarised
from classify.report.pictures import sample_picture
from sequoia_proc.arrays import Array
from sequoia_proc.report.colours import hex_colour, ordered_colours
from sequoia_proc.report.page import picture_uri, write_page

PAGE_NAME, TO_SCORE_NAME = "report.html", "to_score.csv"
_MOST_SHOWN, _MOST_LISTED = 10, 300


def worth_scoring(answers: Answers, places: pd.Series) -> Array:
    """The rows that are least certain and least familiar, each of another place.

    Refused ones come last, since they may show no crop at all.
    """
    worth = (1 - answers.probabilities.max(1)) * np.maximum(answers.novelty, 1)
    order = np.argsort(np.where(answers.familiar, -worth, answers.novelty), kind="stable")
    return np.asarray(order[~places.iloc[order].duplicated().to_numpy()][:_MOST_SHOWN])


def write_predictions_page(
    path: Path,
    samples: Samples,
    table: pd.DataFrame,
    groups: pd.Series,
    chosen: Array,
    why: pd.Series,
    stages: Stages,
    notes: Sequence[str],
) -> None:
    """`groups` names each sample's plot or flight, and `chosen` are the rows worth scoring."""

    def shown(rows: Array) -> list[dict[str, object]]:
        return [
            {
                **table.iloc[row],
                "name": Path(table["path"].iloc[row]).name,
                "why": why.iloc[row] or "its pixels are unlike those of the training images",
                "picture": picture_uri(sample_picture(samples, row)),
            }
            for row in rows.tolist()
        ]

    visits = summarised(table, stages, "", [groups, table["date"]], why)
    refused = table[table["stage"] == UNKNOWN].drop_duplicates("path").index.to_numpy()
    write_page(
        path,
        "classify.report",
        "predictions.html",
        title="Growth stages",
        notes=notes,
        count=len(table),
        unknown_share=(table["stage"] == UNKNOWN).mean(),
        names=sorted(visits["name"].unique(), key=lambda name: (len(name), name))[:_MOST_LISTED],
        dates=sorted(visits["date"].unique()),
        visits={(row["name"], row["date"]): row for row in visits.to_dict("records")},
        colours=dict(
            zip(stages.names, map(hex_colour, ordered_colours(len(stages.names))), strict=True)
        ),
        doubtful=shown(chosen[table["stage"].to_numpy()[chosen] != UNKNOWN]),
        refused=shown(refused[:_MOST_SHOWN]),
    )
