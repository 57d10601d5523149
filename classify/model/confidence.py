"""From a network's raw answers to confidence that means something, and to `unknown`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sequoia_proc.arrays import Array

FAMILIAR_SHARE = 0.97
_SHRINKAGE = 0.1
_MOST_PARTS = 10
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
    probabilities: Array
    familiar: Array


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


@dataclass(frozen=True, eq=False)
class Familiarity:
    """An input is familiar if its signature's Mahalanobis distance is within `limit`."""

    centre: Array
    whitening: Array
    limit: float = np.inf

    @classmethod
    def _around(cls, signatures: Array) -> Self:
        centre, spread = signatures.mean(0, float), signatures.std(0, float)
        spread += 0.1 * spread.mean() + 1e-6  # a filter that is nearly dead is not a fine ruler
        standard = (signatures - centre) / spread
        covariance = (1 - _SHRINKAGE) * standard.T @ standard / len(standard)
        lower = np.linalg.cholesky(covariance + _SHRINKAGE * np.eye(len(centre)))
        return cls(centre, np.linalg.inv(lower).T / spread[:, None])

    @classmethod
    def fit(cls, signatures: Array, groups: Array) -> Self:
        """The limit comes from how far each training group lies from all the others."""
        part = np.unique(groups, return_inverse=True)[1] % _MOST_PARTS
        if not part.any():
            part = np.arange(len(groups)) * _MOST_PARTS // len(groups)
        distances = [
            cls._around(signatures[part != held]).distance(signatures[part == held])
            for held in np.unique(part)
            if (part != held).any()
        ]
        whole = cls._around(signatures)
        limit = (
            np.quantile(np.concatenate(distances), FAMILIAR_SHARE, method="higher")
            if distances
            else 1e30
        )
        return cls(whole.centre, whole.whitening, float(limit))

    def distance(self, signatures: Array) -> Array:
        return np.asarray(np.linalg.norm((signatures - self.centre) @ self.whitening, axis=1))

    def knows(self, signatures: Array) -> Array:
        return np.asarray(self.distance(signatures) <= self.limit)

    def to_json(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        centre = np.array(stored["centre"], float)
        return cls(
            centre, np.reshape(stored["whitening"], (len(centre), -1)), float(stored["limit"])
        )


def cross_calibrated(logits: Array, targets: Array, folds: Array) -> Array:
    """Each fold's probabilities, at a temperature that only the other folds have chosen."""
    probabilities = np.empty_like(logits)
    for fold in np.unique(folds):
        in_fold = folds == fold
        probabilities[in_fold] = softmax(
            logits[in_fold] / fit_temperature(logits[~in_fold], targets[~in_fold])
        )
    return probabilities
