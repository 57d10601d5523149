"""Scoring every sample with a model that has not seen its group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.data.stages import Stages
from classify.evaluation.held_out import HeldOut, commonest
from classify.model.confidence import Answers, cross_calibrated, fit_temperature
from classify.season.sequence import typical_durations
from classify.season.series import guess_from_date, sequence_logits
from sequoia_proc.arrays import Array

if TYPE_CHECKING:
    from classify.training.pytorch.trainer import Trainer

_LEAST_VISITS = 3


def cross_validate(
    samples: Samples, split: Split, trainer: Trainer, seed: int, folds: Sequence[int]
) -> tuple[HeldOut, float]:
    """The held-out answers of these folds, and the temperature that suits them all."""
    logits = np.zeros((len(samples), len(trainer.stages.names)), np.float32)
    familiar = np.ones(len(samples), bool)
    usual, dated = np.empty(len(samples), object), np.full(len(samples), None, object)
    for fold in folds:
        allowed, rows = split.trained_on(fold), split.held_out(fold)
        if not rows.size:
            continue
        trained, label = samples.take(allowed), f"Fold {fold + 1} of {len(folds)}"
        ((logits[rows], familiar[rows]),) = trainer.held_out_scores(
            trained, split.groups[allowed], seed, [samples.take(rows)], label
        )
        usual[rows] = commonest(trained)
        dated[rows] = guess_from_date(samples.table["date"].iloc[rows], trained.table)
    rows = np.flatnonzero(np.isin(split.fold, folds))
    held = samples.take(rows)
    targets = trainer.targets(held)
    answers = Answers(cross_calibrated(logits[rows], targets, split.fold[rows]), familiar[rows])
    scored = HeldOut(held, answers, split.groups[rows], usual[rows], split.fold[rows], dated[rows])
    return scored, fit_temperature(logits[rows], targets)


def cross_validated_sequences(held: HeldOut, column: str, stages: Stages) -> tuple[Array, float]:
    """The held-out probabilities of whole sequences, and the temperature that suits them all.

    For each fold, how long stages last and the temperature come from the other folds alone.
    """
    table, logits = held.samples.table, held.answers.probabilities.astype(float)
    folds = pd.Series(held.fold, table.index)
    # A series is followed in one piece.
    whole = folds.groupby(table[column]).transform("first").to_numpy()
    for fold in np.unique(whole):
        in_fold = whole == fold
        others = ~folds.isin(folds[in_fold]).to_numpy()
        durations = typical_durations(table[others], held.groups[others], stages.names)
        logits[in_fold] = sequence_logits(
            logits[in_fold], table[in_fold], column, stages, durations
        )
    # The samples of a visit share one answer, so they count once.
    visits = table.groupby([table[key] for key in (column, "date", "stage")]).ngroup().to_numpy()
    firsts = np.unique(visits, return_index=True)[1]
    logits, targets = logits[firsts], stages.numbers(table["stage"])[firsts]
    calibrated = cross_calibrated(logits, targets, whole[firsts])
    return calibrated[visits], fit_temperature(logits, targets)


def sequence_temperature(held: HeldOut, column: str, stages: Stages) -> float:
    """For `--series`, if the groups of `column` were themselves followed through a season."""
    table = held.samples.table
    if (
        stages.order_from is None
        or column not in table
        or (table[[column, "date"]] == "").any(axis=None)
    ):
        return 1.0
    if table.groupby(column)["date"].nunique().median() < _LEAST_VISITS:
        return 1.0
    return cross_validated_sequences(held, column, stages)[1]
