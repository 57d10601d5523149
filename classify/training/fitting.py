"""The two ways to a model with an honest score: hold out once, or every fold and refit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.evaluation.cross_validation import (
    cross_validate,
    sequence_settings,
)
from classify.evaluation.held_out import HeldOut, commonest
from classify.model.confidence import USUAL_REACH, Answers, calibrated, softmax
from classify.model.graphs import score
from sequoia_proc.arrays import Array

if TYPE_CHECKING:
    from classify.training.pytorch.networks import Classifier
    from classify.training.pytorch.trainer import Trainer

_FOLDS_TO_SPARE_ONE = 4


@dataclass(frozen=True, eq=False)
class Fitted:
    """`rows` are the samples in each role: train, validation or test. `settings` are those
    of ranges and series."""

    model: Classifier
    history: list[dict[str, Any]]
    held: HeldOut
    temperature: float
    rows: dict[str, Array]
    settings: dict[str, float]


def fit_and_score(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    return (_refitted if trainer.recipe.refits else _held_out_once)(samples, split, trainer, seed)


def _refitted(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    held, temperature, reach = cross_validate(samples, split, trainer, seed, range(split.folds))
    rows = {"train": np.arange(len(samples))}
    settings = {"reach": reach} | sequence_settings(held, split.group_by, trainer.stages)
    return Fitted(*trainer.train(samples, seed), held, temperature, rows, settings)


def _held_out_once(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    from classify.training.pytorch.loop import torch_scorer

    rows = {"train": split.trained_on(0), "test": split.held_out(0)}
    if trainer.recipe.validates and split.folds >= _FOLDS_TO_SPARE_ONE:
        fewer = split.trained_on(0, 1)
        if samples.table["stage"].iloc[fewer].nunique() == samples.table["stage"].nunique():
            rows |= {"train": fewer, "validation": split.held_out(1)}
    sets = {name: samples.take(of_role) for name, of_role in rows.items() if of_role.size}
    model, history = trainer.train(sets["train"], seed, sets.get("validation"))
    scorer, temperature, reach = torch_scorer(model), 1.0, USUAL_REACH
    known = trainer.familiarity(model, sets["train"], split.groups[rows["train"]], seed)
    if watched := sets.get("validation"):
        found = score(watched, scorer, 1, None)
        temperature, reach = calibrated(
            found.logits, known.judge(found.signatures)[1], trainer.targets(watched)
        )
    found = score(sets["test"], scorer, 1, None)
    answers = Answers.of(softmax(found.logits / temperature), *known.judge(found.signatures), reach)
    held = HeldOut(sets["test"], answers, split.groups[rows["test"]], commonest(sets["train"]))
    return Fitted(model, history, held, temperature, rows, {"reach": reach})
