"""Smooth fields of shifts fitted to block matches, of which many may be wrong."""

from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.matching import Matches
from sequoia_proc.geometry.warp import POWERS, polynomial_terms

MIN_MATCHES = 8
_MATCH_NOISE_PX = 0.15
_FULL_STRENGTH = 20.0
_ROUNDS = 6

type Prior = tuple[float, ...]


@dataclass(frozen=True, eq=False)
class FieldFit:
    """`residual_px` is the median miss at blocks, each predicted by a fit made without it."""

    values: Array
    residual_px: float
    support: int


def fit_polynomial(
    matches: Matches, focal: float, prior: Prior, tolerance: float
) -> FieldFit | None:
    """Fit a `View` correction, or None when too few matches agree within `tolerance` px.

    `prior` is the size expected of the terms of each degree, in px; its last value holds for
    all higher degrees. It keeps the field calm where a frame has no texture.
    """
    miss = _miss_of_consensus(matches, tolerance)
    terms = polynomial_terms(matches.points, focal)
    stiffness = np.diag((_MATCH_NOISE_PX / np.take(prior, POWERS.sum(1), mode="clip")) ** 2)
    for _ in range(_ROUNDS):
        if (trust := _trust(matches, miss, tolerance)) is None:
            return None
        weighted = terms.T * trust
        solver = np.linalg.solve(weighted @ terms + stiffness, weighted)
        coefficients = solver @ matches.shifts
        miss = np.hypot(*(terms @ coefficients - matches.shifts).T)
    # In a linear fit, the miss at a point left out is its miss over 1 less its leverage.
    return _supported(coefficients, miss / (1 - np.einsum("ij,ji->i", terms, solver)), tolerance)


# What one capture may add to its flight's correction: a shift, a slow turn or stretch, and local
# parallax and blur. Extents are in focal lengths. Each row of sizes, in px, is one account of the
# capture, with the noise of a match last; the matches choose the likelier.
_EXTENTS = np.array([50.0, 1.0, 0.1])
_ACCOUNTS = np.array([(2.0, 0.08, 0.0, 0.09), (2.0, 0.4, 0.25, 0.11)])


def fit_update(matches: Matches, mesh: Array, focal: float, tolerance: float) -> FieldFit | None:
    """Small shifts at the nodes of `mesh`, by Gaussian process regression."""
    trust = _trust(matches, _miss_of_consensus(matches, tolerance), tolerance)
    if trust is None:
        return None
    x, y = (matches.points / focal).T
    falloff = -0.5 / _EXTENTS[:, None, None] ** 2
    kernels = np.exp(falloff * ((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2))
    noise = np.diag(1 / np.maximum(trust, 1e-6))
    covariances = np.tensordot(_ACCOUNTS**2, [*kernels, noise], 1)
    inverses = np.linalg.inv(covariances)
    misfit = np.sum(inverses @ matches.shifts * matches.shifts, (1, 2))
    chosen = np.argmin(misfit + 2 * np.linalg.slogdet(covariances).logabsdet)
    inverse = inverses[chosen]
    weights = inverse @ matches.shifts
    # A Gaussian is the product of one along each axis, which makes the mesh cheap.
    across = np.exp(falloff * (mesh[0, :, :1] / focal - x) ** 2)
    down = (
        np.exp(falloff * (mesh[:, 0, 1:] / focal - y) ** 2) * _ACCOUNTS[chosen, :3, None, None] ** 2
    )
    nodes = ((down * weights.T[:, None, None]) @ across.mT).sum(1)
    left_out = np.hypot(*weights.T) / inverse.diagonal()
    return _supported(np.moveaxis(nodes, 0, -1), left_out, tolerance)


def _miss_of_consensus(matches: Matches, tolerance: float) -> Array:
    """How far each match is from the affine map that most of them agree on."""
    points, moved = matches.points, matches.points + matches.shifts
    affine = None
    if len(matches) >= MIN_MATCHES:
        affine, _ = cv2.estimateAffine2D(points, moved, ransacReprojThreshold=tolerance)
    if affine is None:
        return np.full(len(matches), np.inf)
    return np.asarray(np.hypot(*(points @ affine[:, :2].T + affine[:, 2] - moved).T))


def _trust(matches: Matches, miss: Array, tolerance: float) -> Array | None:
    near = miss < 2 * tolerance
    if near.sum() < MIN_MATCHES:
        return None
    spread = max(3 * float(np.median(miss[near])), _MATCH_NOISE_PX)
    clarity = np.minimum(matches.strength / _FULL_STRENGTH, 1.5) ** 2
    return np.asarray(clarity * near / (1 + (miss / spread) ** 4))


def _supported(values: Array, left_out: Array, tolerance: float) -> FieldFit | None:
    support = int((left_out < tolerance).sum())
    if support < max(MIN_MATCHES, len(left_out) / 4):
        return None
    return FieldFit(values, float(np.median(left_out)), support)
