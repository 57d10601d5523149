"""The two ways to a model with an honest score: hold out once, or every fold and refit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.evaluation.cross_validation import cross_validate, sequence_temperature
from classify.evaluation.held_out import HeldOut, commonest
from classify.model.confidence import Answers, fit_temperature, softmax
from classify.model.graphs import score
from sequoia_proc.arrays import Array

if TYPE_CHECKING:
    from classify.training.pytorch.networks import Classifier
    from classify.training.pytorch.trainer import Trainer

_FOLDS_TO_SPARE_ONE = 4


@dataclass(frozen=True, eq=False)
class Fitted:
    """`rows` are the samples in each role: train, validation or test."""

    model: Classifier
    history: list[dict[str, Any]]
    held: HeldOut
    temperature: float
    rows: dict[str, Array]
    sequence_temperature: float = 1.0


def fit_and_score(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    return (_refitted if trainer.recipe.refits else _held_out_once)(samples, split, trainer, seed)


def _refitted(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    held, temperature = cross_validate(samples, split, trainer, seed, range(split.folds))
    rows = {"train": np.arange(len(samples))}
    for_sequences = sequence_temperature(held, split.group_by, trainer.stages)
    return Fitted(*trainer.train(samples, seed), held, temperature, rows, for_sequences)


def _held_out_once(samples: Samples, split: Split, trainer: Trainer, seed: int) -> Fitted:
    from classify.training.pytorch.loop import torch_scorer
    from classify.training.pytorch.trainer import familiarity

    rows = {"train": split.trained_on(0), "test": split.held_out(0)}
    if trainer.recipe.validates and split.folds >= _FOLDS_TO_SPARE_ONE:
        fewer = split.trained_on(0, 1)
        if samples.table["stage"].iloc[fewer].nunique() == samples.table["stage"].nunique():
            rows |= {"train": fewer, "validation": split.held_out(1)}
    sets = {name: samples.take(of_role) for name, of_role in rows.items() if of_role.size}
    model, history = trainer.train(sets["train"], seed, sets.get("validation"))
    scorer, temperature = torch_scorer(model), 1.0
    if watched := sets.get("validation"):
        temperature = fit_temperature(
            score(watched, scorer, 1, None).logits, trainer.targets(watched)
        )
    known = familiarity(sets["train"], split.groups[rows["train"]], scorer, 1)
    found = score(sets["test"], scorer, 1, None)
    answers = Answers(softmax(found.logits / temperature), known.knows(found.signatures))
    held = HeldOut(sets["test"], answers, split.groups[rows["test"]], commonest(sets["train"]))
    return Fitted(model, history, held, temperature, rows)
