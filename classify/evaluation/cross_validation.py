"""Scoring every sample with a model that has not seen its group."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.data.stages import Stages
from classify.evaluation.held_out import HeldOut, commonest
from classify.model.confidence import Answers, calibrated, cross_calibrated
from classify.season.entries import Entry, fit_entry_temperature, holds, labelled_entries, paired
from classify.season.sequence import typical_durations
from classify.season.series import follow, guess_from_date

if TYPE_CHECKING:
    from classify.training.pytorch.trainer import Trainer

_LEAST_VISITS = 3


@dataclass(frozen=True, eq=False)
class Followed:
    """Held-out `answers` for whole series, the `settings` that suit them, and their `dates`'
    scores."""

    answers: Answers
    settings: dict[str, float]
    dates: dict[str, float] | None


def cross_validate(
    samples: Samples, split: Split, trainer: Trainer, seed: int, folds: Sequence[int]
) -> tuple[HeldOut, float, float]:
    """The held-out answers of these folds, and the temperature and the reach that suit them all."""
    logits = np.zeros((len(samples), len(trainer.stages.names)), np.float32)
    familiar, novelty = np.ones(len(samples), bool), np.ones(len(samples))
    usual, dated = np.empty(len(samples), object), np.full(len(samples), None, object)
    for fold in folds:
        allowed, rows = split.trained_on(fold), split.held_out(fold)
        if not rows.size:
            continue
        trained, label = samples.take(allowed), f"Fold {fold + 1} of {len(folds)}"
        ((logits[rows], familiar[rows], novelty[rows]),) = trainer.held_out_scores(
            trained, split.groups[allowed], seed, [samples.take(rows)], label
        )
        usual[rows] = commonest(trained)
        dated[rows] = guess_from_date(samples.table["date"].iloc[rows], trained.table)
    rows = np.flatnonzero(np.isin(split.fold, folds))
    held = samples.take(rows)
    found = logits[rows], novelty[rows], trainer.targets(held)
    probabilities, reach = cross_calibrated(*found, split.fold[rows])
    answers = Answers(probabilities, familiar[rows], novelty[rows], reach)
    scored = HeldOut(held, answers, split.groups[rows], usual[rows], split.fold[rows], dated[rows])
    return scored, *calibrated(*found)


def cross_validated_sequences(held: HeldOut, column: str, stages: Stages) -> Followed:
    """For each fold, how long stages last and every setting come from the other folds alone."""
    every, known = held.samples.table, held.answers.familiar
    folds = pd.Series(held.fold, every.index)
    whole = (
        folds.groupby(every[column]).transform("first").to_numpy()
    )  # a series stays in one piece
    logits, truth = (
        held.answers.probabilities.astype(float),
        labelled_entries(every, column, stages),
    )
    pairs = {}
    for fold in np.unique(whole):
        rows, others = known & (whole == fold), ~folds.isin(folds[whole == fold]).to_numpy()
        durations = typical_durations(every[others], held.groups[others], stages.names)
        logits[rows], entries = follow(logits[rows], every[rows], column, stages, durations)
        pairs[fold] = paired(entries, truth)
    # The samples of a visit share one answer, so they count once.
    table = every[known]
    visits = table.groupby([table[key] for key in (column, "date", "stage")]).ngroup().to_numpy()
    firsts = np.flatnonzero(known)[np.unique(visits, return_index=True)[1]]
    found = logits[firsts], held.answers.novelty[firsts], stages.numbers(every["stage"])[firsts]
    probabilities, reach = cross_calibrated(*found, whole[firsts])
    settings = dict(zip(("course_temperature", "course_reach"), calibrated(*found), strict=True))
    settings["entry_temperature"] = fit_entry_temperature([*chain(*pairs.values())])
    scored = [
        (entry, day, temperature)
        for fold, of_fold in pairs.items()
        for temperature in [
            fit_entry_temperature([p for f in pairs if f != fold for p in pairs[f]])
        ]
        for entry, day in of_fold
    ]
    answers = held.answers.updated(known, probabilities[visits], reach[visits])
    return Followed(answers, settings, date_scores(scored, truth))


def date_scores(
    scored: Sequence[tuple[Entry, float, float]], truth: pd.DataFrame
) -> dict[str, float] | None:
    """Of entries with their labelled day and their temperature, beside the other series' mean
    day."""
    if not scored:
        return None
    days = np.array([entry.days(temperature) for entry, _, temperature in scored])
    # Within a year, so that seasons can be mixed.
    into = (truth["day"] - truth.groupby("number")["day"].transform("first") + 182) % 365.25
    same = into.groupby(truth["number"])
    others = (same.transform("sum") - into) / (same.transform("size") - 1).replace(0, np.nan)
    scores = {
        "entries": len(scored),
        "error_days": float(np.abs(days[:, 0] - [day for _, day, _ in scored]).mean()),
        "interval_days": float((days[:, 2] - days[:, 1] + 1).mean()),
        "interval_holds": float(np.mean([holds(*each) for each in scored])),
    }
    return scores | (
        {"baseline_days": float((into - others).abs().mean())} if others.notna().any() else {}
    )


def sequence_settings(held: HeldOut, column: str, stages: Stages) -> dict[str, float]:
    """For `--series`, if the groups of `column` were themselves followed through a season."""
    table = held.samples.table
    if (
        stages.order_from is None
        or column not in table
        or (table[[column, "date"]] == "").any(axis=None)
        or table.groupby(column)["date"].nunique().median() < _LEAST_VISITS
    ):
        return {}
    return cross_validated_sequences(held, column, stages).settings
