"""Band registration: a wide search once per flight, then a small update for each capture."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.blocks import Level
from sequoia_proc.geometry.dense import fit_dense
from sequoia_proc.geometry.field import FieldFit, fit_polynomial, fit_update
from sequoia_proc.geometry.matching import Matches, edge_spectra, match
from sequoia_proc.geometry.warp import (
    Grid,
    Maps,
    View,
    pinhole_view,
    resample,
    sensor_maps,
    sensor_nodes,
    warp,
)

GOOD_RESIDUAL_PX = 0.6
_FLAT_WITHIN_PX = 0.2
_LEAST_DENSE_SUPPORT = 100


COARSE = (Level(4, 64, 35, 24, (50, 20, 2, 0.01)), Level(2, 64, 35, 16, (20, 5, 2, 0.5, 0.01)))
FINE = (Level(1, 64, 200, 10, (5, 2, 1, 1, 0.5)),)
CHECK = Level(1.5, 64, 80, 3)


@dataclass(frozen=True, eq=False)
class Alignment:
    """Where to sample a band, and its residual: None if the images held nothing to check."""

    nodes: Maps
    residual_px: float | None


@lru_cache(maxsize=8)
def _block_maps(view: View, grid: Grid, level: Level) -> Maps:
    x, y = (level.blocks(axis, grid) for axis in sensor_maps(sensor_nodes(view, grid), grid))
    return x.reshape(-1, level.side), y.reshape(-1, level.side)


def _spectra(image: Array, view: View, grid: Grid, level: Level) -> Array:
    if level.shrink >= 2:  # sampling so sparsely would alias
        return edge_spectra(level.blocks(warp(image, view, grid), grid))
    blocks = resample(image, _block_maps(view, grid, level))
    return edge_spectra(blocks.reshape(-1, level.side, level.side))


class Reference:
    """The sensor image of one capture's reference band, which the others are matched to."""

    def __init__(self, image: Array, view: View, grid: Grid) -> None:
        self.image, self.view, self.grid = image, view, grid
        self._spectra: dict[Level, Array] = {}

    def match(self, image: Array, view: View, level: Level) -> Matches:
        if level not in self._spectra:
            self._spectra[level] = _spectra(self.image, self.view, self.grid, level)
        moving = _spectra(image, view, self.grid, level)
        found = match(self._spectra[level], moving, level.centres(self.grid), level.reach)
        return replace(found, shifts=found.shifts * level.shrink)


def search(
    pairs: Sequence[tuple[Reference, Array]],
    view: View,
    levels: Sequence[Level] = COARSE + FINE,
    each: Callable[..., Iterable[Matches]] = map,
) -> View | None:
    """Fit one correction to pairs of a reference and the same capture's sensor image.

    Returns None if they hold nothing to match. `each` may be a parallel `map`.
    """
    grid, fitted = pairs[0][0].grid, view
    for level in levels:
        if min(level.shape(grid)) < 1.5 * level.side:
            continue
        found = Matches.pooled([*each(partial(_match_pair, fitted, level), pairs)])
        if fit := fit_polynomial(found, grid.focal, level.prior, level.tolerance):
            fitted = replace(fitted, correction=fitted.correction + fit.values)
    return None if fitted is view else fitted


def _match_pair(view: View, level: Level, pair: tuple[Reference, Array]) -> Matches:
    return pair[0].match(pair[1], view, level)


def align(reference: Reference, image: Array, view: View, near: bool = False) -> Alignment:
    """Check and update a flight's `view` on one capture. Over water or bare ground it stands.

    A capture that may be `near` the ground is registered densely if its depth asks for that.
    """
    fit = _update(reference, image, view)
    if not _is_good(fit) and (searched := search([(reference, image)], view)):
        second = _update(reference, image, searched)
        if second and (not fit or _merit(second) > _merit(fit)):
            view, fit = searched, second
    if near and (not fit or not _is_good(fit) or _has_depth(fit)):
        on_grid = warp(reference.image, reference.view, reference.grid)
        dense = fit_dense(on_grid, image, view, reference.grid)
        if dense and _is_worth_it(dense, fit):
            fit = dense
    if fit is None:
        return Alignment(sensor_nodes(view, reference.grid), None)
    return Alignment(sensor_nodes(view, reference.grid, fit.values), fit.residual_px)


def _is_good(fit: FieldFit | None) -> bool:
    return bool(fit and fit.residual_px <= GOOD_RESIDUAL_PX and fit.support >= CHECK.count / 4)


def _has_depth(fit: FieldFit) -> bool:
    """The blocks are large, so they can agree with a field and still hide parallax within them."""
    return bool(fit.values.std((0, 1)).max() > _FLAT_WITHIN_PX)


def _is_worth_it(dense: FieldFit, smooth: FieldFit | None) -> bool:
    """Its smaller blocks are noisier, so a dense field that is better can seem a little worse."""
    if dense.support < _LEAST_DENSE_SUPPORT:
        return False
    if smooth is None or smooth.support < CHECK.count / 4:
        return True
    return dense.residual_px < 1.2 * smooth.residual_px


def _update(reference: Reference, image: Array, view: View) -> FieldFit | None:
    grid = reference.grid
    return fit_update(reference.match(image, view, CHECK), grid.mesh(), grid.focal, CHECK.tolerance)


def _merit(fit: FieldFit) -> float:
    return fit.support / float(np.hypot(fit.residual_px, 0.1))


def registered(
    image: Array, reference: Array, focal_px: float | None = None
) -> tuple[Array, float | None]:
    """Lay one band onto another of the same ground, even if their contrast is reversed.

    Args:
        image: The band to move, as float32 (row, column), at least 400 px a side.
        reference: The band that stays, of the same shape.
        focal_px: The focal length, which sets how smooth the shifts are. By default, the width.

    Returns:
        `image` on the pixels of `reference`, and the median miss that is left, in pixels. That is
        None, and the image is unmoved, if the two share no texture.
    """
    rows, columns = reference.shape
    grid = Grid(-columns // 2, -rows // 2, columns, rows, focal_px or columns)
    view = pinhole_view(grid)
    found = align(Reference(reference, view, grid), image, view, near=True)
    return resample(image, sensor_maps(found.nodes, grid)), found.residual_px
