"""Scoring every sample with a model that has not seen its group."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from classify.evaluation import HeldOut, commonest
from classify.judging import Answers, cross_calibrated, fit_temperature
from classify.samples import Samples
from classify.season import guess_from_date
from classify.splits import Split

if TYPE_CHECKING:
    from classify.learning.trainer import Trainer


def cross_validate(
    samples: Samples, split: Split, trainer: "Trainer", seed: int, folds: Sequence[int]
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
