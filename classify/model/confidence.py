"""From a network's raw answers to confidence that means something, and to a range of stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sequoia_proc.arrays import Array

RANGE_HOLDS = 0.9
USUAL_REACH = 1.1  # for a model that has measured none: odds of 1 to 3
_LEAST_REACH = 0.3
_TEMPERATURES = np.geomspace(0.2, 20, 81)


@dataclass(frozen=True, eq=False)
class Scores:
    """`logits` is (sample, stage). `signatures` are the means of the network's early filters,
    which tell textures, colours and resolutions apart whatever the stage."""

    logits: Array
    signatures: Array

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            *(np.concatenate([getattr(p, n) for p in parts]) for n in ("logits", "signatures"))
        )


@dataclass(frozen=True, eq=False)
class Answers:
    """`novelty` is 1 for a usual sample of an unseen group, and more for a stranger one.

    A stage is in a sample's range if its log probability is within `reach` times that of the best.
    """

    probabilities: Array
    familiar: Array
    novelty: Array
    reach: Array

    @classmethod
    def of(cls, probabilities: Array, familiar: Array, novelty: Array, reach: float) -> Self:
        return cls(probabilities, familiar, novelty, np.full(len(familiar), reach))

    def updated(self, rows: Array, probabilities: Array, reach: Array | float) -> Answers:
        """With other answers for these `rows`."""
        changed = replace(
            self, probabilities=self.probabilities.astype(float), reach=self.reach.copy()
        )
        changed.probabilities[rows], changed.reach[rows] = probabilities, reach
        return changed

    def ranges(self) -> tuple[Array, Array]:
        """The numbers of each sample's earliest and latest stage."""
        inside = _behind_best(self.probabilities, self.novelty) <= self.reach[:, None]
        return inside.argmax(1), inside.shape[1] - 1 - inside[:, ::-1].argmax(1)


def _behind_best(probabilities: Array, novelty: Array) -> Array:
    logs = np.log(probabilities.astype(float) + 1e-30)
    return np.asarray((logs.max(1, keepdims=True) - logs) / np.maximum(novelty, 1)[:, None])


def fit_reach(probabilities: Array, novelty: Array, targets: Array) -> float:
    """The least at which the ranges of held-out samples hold their truth often enough."""
    if not len(targets):
        return USUAL_REACH
    behind = _behind_best(probabilities, novelty)[np.arange(len(targets)), targets]
    return max(float(np.quantile(behind, RANGE_HOLDS, method="higher")), _LEAST_REACH)


def softmax(logits: Array) -> Array:
    shares = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(shares / shares.sum(-1, keepdims=True))


def fit_temperature(logits: Array, targets: Array) -> float:
    """What to divide held-out logits by so that their probabilities are closest to the truth.

    By the Brier score, which one wrongly labelled flight sways less than the likelihood.
    """
    if not len(targets):
        return 1.0
    truth = np.eye(logits.shape[1])[targets]
    losses = [np.square(softmax(logits / t) - truth).sum() for t in _TEMPERATURES]
    # A faultless set would sharpen without end; one expected mistake keeps it in bounds.
    doubts = [softmax(logits / t).max(1).mean() ** 2 for t in _TEMPERATURES]
    return float(_TEMPERATURES[np.argmin(np.add(losses, doubts))])


def calibrated(logits: Array, novelty: Array, targets: Array) -> tuple[float, float]:
    """The temperature and the reach that suit these held-out samples."""
    temperature = fit_temperature(logits, targets)
    return temperature, fit_reach(softmax(logits / temperature), novelty, targets)


def cross_calibrated(
    logits: Array, novelty: Array, targets: Array, folds: Array
) -> tuple[Array, Array]:
    """Each fold's probabilities and reach, as only the other folds would set them."""
    probabilities, reach = np.empty_like(logits), np.empty(len(logits))
    for in_fold in (folds == fold for fold in np.unique(folds)):
        temperature, reach[in_fold] = calibrated(
            logits[~in_fold], novelty[~in_fold], targets[~in_fold]
        )
        probabilities[in_fold] = softmax(logits[in_fold] / temperature)
    return probabilities, reach
