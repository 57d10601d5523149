"""The one evaluation: held-out predictions to `metrics.json`, a table and a page."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.data.stages import Stages
from classify.evaluation.metrics import Metrics, credited, measure, reliability
from classify.model.confidence import Answers
from classify.model.predictions import TABLE_NAME, prediction_table, write_frame
from classify.report.pictures import sample_picture
from sequoia_proc.arrays import Array
from sequoia_proc.io.files import write_json
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.page import picture_uri, write_page

METRICS_NAME, PAGE_NAME = "metrics.json", "report.html"
FILES = (METRICS_NAME, TABLE_NAME, PAGE_NAME)
SHARED_FILES = (METRICS_NAME, PAGE_NAME)
_MISTAKES_SHOWN = 15
_MIXED_SIZES = 1.3


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Samples with the probabilities from models that had not seen them."""

    samples: Samples
    answers: Answers
    groups: Array
    baseline: Array | str
    fold: Array | int = 0
    from_date: Array | None = None

    def table(self, stages: Stages) -> pd.DataFrame:
        return prediction_table(self.samples, self.answers, stages).assign(
            label=self.samples.table["stage"],
            group=self.groups,
            fold=self.fold,
            baseline=self.baseline,
        )


def versions() -> dict[str, str]:
    found = {}
    for name in ("sequoia-proc", "numpy", "torch", "torchvision", "onnxruntime", "scikit-learn"):
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def commonest(samples: Samples) -> str:
    return str(samples.table["stage"].mode().iloc[0])


def mixture_notes(table: pd.DataFrame, one_height: bool) -> list[str]:
    """A model can learn to tell stages by how they were recorded, and not by the crop."""
    notes = []
    if len(kinds := sorted(set(table["calibration"].replace("", "not stated")))) > 1:
        notes.append(f"The data mixes kinds of calibration ({', '.join(kinds)}).")
    sizes = table["size_m"].dropna()
    if one_height and len(sizes) and sizes.max() > _MIXED_SIZES * sizes.min():
        notes.append(
            f"The data mixes pixel sizes: a sample spans from {sizes.min():.2g} to "
            f"{sizes.max():.2g} m of ground."
        )
    return notes


def split_record(split: Split, table: pd.DataFrame, scored: Sequence[int]) -> dict[str, Any]:
    groups = pd.Series(split.groups)
    return {
        "kind": split.kind,
        "group": split.group_by,
        "folds": split.folds,
        "optimistic": split.optimism,
        "same_survey": split.same_survey,
        "groups_per_class": groups.groupby(table["stage"]).nunique().to_dict(),
        "held_out": [groups[split.fold == fold].unique().tolist() for fold in scored],
    }


def write_evaluation(
    folder: Path,
    title: str,
    held: HeldOut,
    stages: Stages,
    about: dict[str, Any],
    history: Sequence[dict[str, Any]] = (),
    shared: Path | None = None,
) -> Metrics:
    """Write `FILES`. `about` holds the `split`, the `notes` and whatever else should be kept.

    The folder `shared` gets the `SHARED_FILES`, which neither name nor show any sample or group.
    """
    table = held.table(stages)
    metrics: Metrics = measure(table, stages) | {
        "stages": stages.names,
        **about,
        "versions": versions(),
    }
    if held.from_date is not None and all(held.from_date):
        metrics["baseline"]["date_alone"] = float((table["label"] == held.from_date).mean())
    write_json(folder / METRICS_NAME, metrics)
    write_frame(folder / TABLE_NAME, table.drop(columns="baseline"))
    right = table["label"] == credited(table["label"], table["best_guess"], stages)
    worst = (
        table[~right]
        .dropna(subset="confidence")
        .sort_values("confidence", ascending=False)
        .drop_duplicates("path")
    )
    mistakes = [
        {
            **table.iloc[row],
            "name": Path(table["path"].iloc[row]).name,
            "picture": picture_uri(sample_picture(held.samples, row)),
        }
        for row in worst.index[:_MISTAKES_SHOWN]
    ]
    bins = reliability(table["confidence"], right.to_numpy(float))
    honesty = [
        Series("if confidence were exact", [0, 1], [0, 1], colour="#aab3ae"),
        Series(
            "this model", bins["stated"].to_numpy(), bins["right"].to_numpy(), "dots", "#0072b2"
        ),
    ]
    epochs = np.arange(1, len(history) + 1)
    curves = [
        Series(name.replace("_", " "), epochs, [epoch[name] for epoch in history])
        for name in ("loss", "validation_accuracy")
        if history and name in history[0]
    ]
    by_group = right.groupby(table["group"]).agg(["mean", "size"]).sort_values("mean")[:20]
    page = partial(
        write_page,
        package="classify.report",
        template="evaluation.html",
        title=title,
        reliability=chart(honesty, Axis("confidence"), Axis("share that was right")),
        training=chart(curves, Axis("epoch"), Axis(includes=[0])) if curves else None,
    )
    page(folder / PAGE_NAME, m=metrics, by_group=by_group.to_dict("index"), mistakes=mistakes)
    if shared:
        split = {key: value for key, value in metrics["split"].items() if key != "held_out"}
        notes = [note for note in metrics["notes"] if note not in held.samples.notes]
        anonymous = metrics | {"split": split, "notes": notes}
        write_json(shared / METRICS_NAME, anonymous)
        page(shared / PAGE_NAME, m=anonymous, by_group={}, mistakes=[])
    return metrics
