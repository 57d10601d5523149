"""Whether a sample is like the training data, by its signature. No single image's is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sequoia_proc.arrays import Array

_MOST_PARTS = 10
_SHRINKAGE = 0.1
_FILTERS = 128  # of ResNet18's second stage; its first does not tell crops from other things
_MOST_PROTOTYPES, _LEAST_IMAGES = 24, 10


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """The Mahalanobis distance from all the training data."""

    centre: Array
    whitening: Array

    @classmethod
    def around(cls, views: Array) -> Self:
        signatures = views[:, 0]
        centre, spread = signatures.mean(0, float), signatures.std(0, float)
        spread += 0.1 * spread.mean() + 1e-6  # a filter that is nearly dead is not a fine ruler
        standard = (signatures - centre) / spread
        covariance = (1 - _SHRINKAGE) * standard.T @ standard / len(standard)
        lower = np.linalg.cholesky(covariance + _SHRINKAGE * np.eye(len(centre)))
        return cls(centre, np.linalg.inv(lower).T / spread[:, None])

    def distance(self, signatures: Array) -> Array:
        return np.asarray(np.linalg.norm((signatures - self.centre) @ self.whitening, axis=-1))

    @staticmethod
    def limit(held_out: Array) -> float:
        return float(np.quantile(held_out[:, 0], 0.97, method="higher"))


@dataclass(frozen=True, eq=False)
class Prototypes:
    """The cosine distance from the nearest of a few means, each over many images."""

    prototypes: Array

    @classmethod
    def around(cls, views: Array) -> Self:
        from sklearn.cluster import KMeans

        points = _directions(views).reshape(-1, _FILTERS)
        image = np.arange(len(points)) // views.shape[1]
        count = int(np.clip(len(views) // _LEAST_IMAGES, 1, _MOST_PROTOTYPES))
        count = min(count, len(np.unique(points, axis=0)))
        members = (
            KMeans(count, n_init=1, random_state=0).fit_predict(points) == np.arange(count)[:, None]
        )
        shared = [rows for rows in members if len(np.unique(image[rows])) >= _LEAST_IMAGES / 2]
        return cls(
            _directions(np.array([points[rows].mean(0) for rows in shared] or [points.mean(0)]))
        )

    def distance(self, signatures: Array) -> Array:
        return np.asarray(1 - (_directions(signatures) @ self.prototypes.T).max(-1))

    @staticmethod
    def limit(held_out: Array) -> float:
        """Past nearly every view of an unseen group, since real heights differ from simulated."""
        return 1.2 * float(np.quantile(held_out, 0.99, method="higher"))


def _directions(signatures: Array) -> Array:
    last = signatures[..., -_FILTERS:].astype(float)
    return np.asarray(last / (np.linalg.norm(last, axis=-1, keepdims=True) + 1e-12))


@dataclass(frozen=True, eq=False)
class Familiarity:
    """A sample is familiar within `limit` of the `shape`. Those of unseen groups are `usual`ly so
    far."""

    shape: Ellipsoid | Prototypes
    limit: float
    usual: float

    @classmethod
    def fit(
        cls, around: Callable[[Array], Ellipsoid | Prototypes], views: Array, groups: Array
    ) -> Self:
        """From signatures of (sample, view), the first view being the sample as it is. The limit
        comes from how far each group lies from all the others."""
        part = np.unique(groups, return_inverse=True)[1] % _MOST_PARTS
        if not part.any():
            part = np.arange(len(groups)) * _MOST_PARTS // len(groups)
        shape = around(views)
        if not part.any():
            return cls(shape, 1e30, 1e30)
        distances = np.concatenate(
            [around(views[part != held]).distance(views[part == held]) for held in np.unique(part)]
        )
        return cls(shape, shape.limit(distances), float(np.median(distances[:, 0])) + 1e-9)

    def judge(self, signatures: Array) -> tuple[Array, Array]:
        """Which are familiar, and the novelty of each."""
        distances = self.shape.distance(signatures)
        return distances <= self.limit, distances / self.usual

    def to_json(self) -> dict[str, Any]:
        stored = {name: value.tolist() for name, value in vars(self.shape).items()}
        return stored | {"limit": self.limit, "usual": self.usual}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Format version 1 has no `usual`, which is about half of an ellipsoid's limit."""
        limit, usual = float(stored["limit"]), float(stored.get("usual", stored["limit"] / 2))
        if "prototypes" in stored:
            return cls(Prototypes(np.reshape(stored["prototypes"], (-1, _FILTERS))), limit, usual)
        centre = np.array(stored["centre"], float)
        return cls(
            Ellipsoid(centre, np.reshape(stored["whitening"], (len(centre), -1))), limit, usual
        )
