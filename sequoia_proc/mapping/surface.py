"""Smooth surfaces through scattered values, of which some are wrong."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from sequoia_proc.arrays import Array

_MOST_NODES = 20_000
_STIFFNESSES = (3000.0, 100.0, 3.0, 0.3, 0.03)
_PULL_TO_ZERO = 1e-7
_HELD_OUT = 5  # one value in so many


@dataclass(frozen=True, eq=False)
class Surface:
    """`values` (layer, east, north) at nodes `spacing` apart from `corner`; bilinear between."""

    corner: Array
    spacing: float
    values: Array

    @classmethod
    def zero(cls, bounds: Array, spacing: float, layers: int = 1) -> Self:
        """Over `bounds`, which is the least and the most east and north."""
        extent = bounds[1] - bounds[0]
        spacing = max(spacing, float(np.sqrt(extent.prod() / _MOST_NODES)))
        return cls(bounds[0], spacing, np.zeros((layers, *(extent // spacing).astype(int) + 3)))

    @property
    def nodes(self) -> Array:
        steps = np.moveaxis(np.indices(self.values.shape[1:]), 0, -1)
        return np.asarray(self.corner + self.spacing * steps)

    def at(self, places: Array) -> Array:
        """(..., layer) at (..., east and north). Beyond its edge it stays as it is there."""
        steps = ((places - self.corner) / self.spacing).reshape(-1, 2).T
        layers = [ndimage.map_coordinates(v, steps, order=1, mode="nearest") for v in self.values]
        return np.stack(layers, -1).reshape(*places.shape[:-1], len(layers))

    def plus(self, values: Array) -> Surface:
        """With (east, north, layer) added at its nodes. A tenth of a millimetre is kept."""
        return Surface(
            self.corner, self.spacing, (self.values + np.moveaxis(values, -1, 0)).round(4)
        )

    def to_json(self) -> list[object]:
        return [self.corner.tolist(), self.spacing, self.values.tolist()]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        return cls(np.array(stored[0]), stored[1], np.array(stored[2]))


def fit_surface(
    start: Surface, places: Array, values: Array, weights: Array, noise: float
) -> tuple[Surface, Array]:
    """`start` plus a thin plate through `values` (point, layer), and how far it misses those that
    were held out.

    The plate is made softer for as long as it predicts those better. `weights` are at most 1, and
    misses below `noise` are never taken for outliers.
    """
    design, bending = _bilinear(start, places), _bending(start.values.shape[1:])
    held_out = np.arange(len(places)) % _HELD_OUT == 0

    def solve(stiffness: float, trust: Array) -> tuple[Array, Array]:
        weighted = design.T.multiply(trust)
        pull = _PULL_TO_ZERO * sparse.eye_array(design.shape[1])
        nodes = solve_symmetric(weighted @ design + stiffness * bending + pull, weighted @ values)
        return nodes, np.linalg.norm(design @ nodes - values, axis=1)

    def trust_by(misses: Array) -> Array:
        return np.asarray(weights / (1 + (misses / max(3 * np.median(misses), noise)) ** 2))

    misses = np.linalg.norm(values - np.median(values, 0), axis=1)
    best: tuple[float, float, Array] | None = None
    for stiffness in _STIFFNESSES:
        _, misses = solve(stiffness, trust_by(misses) * ~held_out)
        score = float(np.log(misses[held_out] + noise).mean())
        if best and score > best[0] - 0.01:
            break
        best = score, stiffness, misses
    assert best
    nodes, _ = solve(best[1], trust_by(best[2]))
    return start.plus(nodes.reshape(*start.values.shape[1:], -1)), best[2][held_out]


def solve_symmetric(matrix: Any, right: Array) -> Array:
    """For a sparse, positive definite `matrix`."""
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    return np.asarray(factors.solve(right))


def _bilinear(surface: Surface, places: Array) -> Any:
    """The matrix that takes the values at the nodes to those at `places`."""
    shape = surface.values.shape[1:]
    steps = ((places - surface.corner) / surface.spacing).clip(0, np.subtract(shape, 1 + 1e-9))
    corners = steps.astype(int)[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]
    shares = (1 - np.abs(corners - steps[:, None])).prod(-1)
    columns = corners[..., 0] * shape[1] + corners[..., 1]
    parts = shares.ravel(), columns.ravel(), 4 * np.arange(len(places) + 1)
    return sparse.csr_array(parts, (len(places), shape[0] * shape[1]))


def _bending(shape: tuple[int, ...]) -> Any:
    """A thin plate's energy, as a quadratic form of the values at the nodes."""

    def energy(count: int, order: int) -> Any:
        differences = sparse.csr_array(np.diff(np.eye(count), order, axis=0))
        return differences.T @ differences

    return sum(
        times * sparse.kron(energy(shape[0], order), energy(shape[1], 2 - order))
        for order, times in enumerate((1, 2, 1))
    )
