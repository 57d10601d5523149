"""What is left between overlapping frames: a gain for each, and the effect of the view's angle.

It is fitted on a coarse grid of the ground, which also shows how far the views disagree.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BANDS
from sequoia_proc.indices import INDICES, compute_index
from sequoia_proc.io.raster import RGB, Georeference, Raster, Shape
from sequoia_proc.mapping.grids import covering
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.mapping.surface import solve_symmetric
from sequoia_proc.mapping.views import View, blurred, thumbnail, thumbnail_factor
from sequoia_proc.runs.batch import run_whole

_CELL = 4  # in pixels of a thumbnail
_FITTED_PER_FRAME = 150
# How firmly a frame keeps its own level, against the weight of its overlaps. Free gains would make
# the overlaps agree better, but let the level drift across the flight.
_CALIBRATED, _AUTO_EXPOSED = 0.3, 0.003
_LENS_TERMS = 2
# How many frames it takes to tell each of a view's terms from the frames' own errors.
_TERMS_IN_FRAMES = (0.15, 0.15, 0.02, 0.02, 0.02, 0.02, 0.02)
_ROUNDS = 6


def is_light(band: str) -> bool:
    return band in (*BANDS, *RGB)


def _is_normalised(band: str) -> bool:
    return band in INDICES and INDICES[band].bounds == (-1, 1)


def to_gain_scale(band: str, values: Array) -> Array:
    """On which a gain is a constant offset. For NDVI, that is half the logarithm of nir / red."""
    if is_light(band):
        return np.asarray(np.log(np.maximum(values, 1e-20)))
    return np.arctanh(values.clip(-0.999, 0.999)) if _is_normalised(band) else values


def from_gain_scale(band: str, values: Array) -> Array:
    return np.exp(values) if is_light(band) else np.tanh(values) if _is_normalised(band) else values


@dataclass(frozen=True, eq=False)
class Levelling:
    """On the scale of gains: `offsets` (frame, band), the `effects` (term, band) of a view's terms,
    and each band's usual `scatter` after both. A frame is less `typical` than 1 the worse it fits.
    `folder` holds each frame's thumbnail."""

    folder: Path
    offsets: Array
    effects: Array
    scatter: Array
    typical: Array

    def corrections(self, views: dict[int, View]) -> dict[int, Array]:
        """For each frame's view, what brings its level to the robust mean of all these views."""
        bands = next(iter(views.values())).frame.image.layer.bands
        levels = np.array(
            [view.level(np.load(self.folder / f"{n}.npy")) for n, view in views.items()]
        )
        effects = np.array(
            [np.tensordot(self.effects.T, view.terms(), 1) for view in views.values()]
        )
        effects += self.offsets[[*views], :, None, None]
        # Where every view is at its very edge, they count alike.
        weights = np.array(
            [view.weight + 1e-12 * (view.margin > -0.05) for view in views.values()], "f4"
        )
        weights *= np.isfinite(levels).all(1) * self.typical[[*views], None, None] ** 2
        scaled = np.stack([to_gain_scale(b, levels[:, n]) for n, b in enumerate(bands)], 1)
        mean = _robust_mean(np.nan_to_num(scaled - effects), weights[:, None], self.scatter)
        return dict(zip(views, np.nan_to_num(mean - scaled), strict=True))


def corrected(
    band: str, values: Array, correction: Array, enlarge: Callable[[Array], Array]
) -> Array:
    """With a `correction` on the scale of gains, which is known at nodes that are to `enlarge`."""
    if is_light(band):
        return np.asarray(values * enlarge(np.exp(correction.clip(-2, 2))))
    if not _is_normalised(band):
        return np.asarray(values + enlarge(correction))
    change = enlarge(np.tanh(correction.clip(-1, 1)))
    return np.asarray((values + change) / (1 + values * change))  # the tanh of a sum


def _robust_mean(values: Array, weights: Array, scatter: Array) -> Array:
    """Of (view, band, row, column). All bands of a view share its weight, to keep their ratios."""
    trust, tolerance = weights, 3 * scatter[:, None, None]
    for last in (False, False, True):
        with np.errstate(invalid="ignore"):
            mean: Array = (values * trust).sum(0) / trust.sum(0)
        if not last:
            trust = weights / (1 + np.square((values - mean) / tolerance).mean(1, keepdims=True))
    return mean


@dataclass(frozen=True, eq=False)
class _Samples:
    """What a frame shows in a `cell` of the grid: `values` (sample, band) on the scale of gains."""

    frame: Array
    cell: Array
    weight: Array
    terms: Array
    values: Array

    def means(self, values: Array, count: int) -> Array:
        """(cell, band), weighted."""
        sums = [np.bincount(self.cell, self.weight * column, count) for column in values.T]
        with np.errstate(invalid="ignore"):
            return np.asarray(np.transpose(sums / np.bincount(self.cell, self.weight, count)))


def level(
    frames: Sequence[Placed],
    folder: Path,
    is_mean: bool,
    workers: int | None,
    scheduler: str | None,
) -> tuple[Levelling, Raster]:
    """The levelling, and a coarse map of `views`, `<band>_spread` and `<band>_error`.

    The error is that of a mean of the views if `is_mean`, else of one. `folder` is scratch space.
    """
    layer, pixel_m = frames[0].image.layer, np.median([frame.pixel_m for frame in frames])
    cell_m = float(_CELL * thumbnail_factor(layer) * pixel_m)
    grid, shape = covering(
        np.concatenate([f.outline for f in frames]), frames[0].ground.crs, cell_m
    )
    bands = layer.bands + ("ndvi",) * ({"red", "nir"} <= {*layer.bands})
    work = partial(_sampled, folder, grid, shape, bands)
    parts = run_whole(work, [*enumerate(frames)], "Levelling", workers, scheduler)
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    samples = _Samples(*(np.concatenate(column) for column in columns))
    fit, count = _fitted(samples, len(frames), layer.bands == RGB, folder), len(layer.bands)
    values = samples.values - samples.terms @ fit.effects
    # More than in the mean, since frames that are off show what those near them may be off by.
    weight = samples.weight * np.sqrt(fit.typical[samples.frame])
    planes = _quality(replace(samples, values=values, weight=weight), bands, shape, is_mean)
    offsets, effects, scatter = (a[..., :count] for a in (fit.offsets, fit.effects, fit.scatter))
    quality = Raster(np.array([*planes.values()], np.float32), tuple(planes), place=grid)
    return Levelling(folder, offsets, effects, scatter, fit.typical), quality


def _sampled(
    folder: Path,
    grid: Georeference,
    shape: Shape,
    bands: Sequence[str],
    numbered: tuple[int, Placed],
) -> _Samples:
    number, frame = numbered
    np.save(folder / f"{number}.npy", small := thumbnail(frame.image.layer))
    around = grid.pixels_at(frame.outline).astype(int).clip(0, np.subtract(shape[::-1], 1))
    cells = np.stack(np.meshgrid(*(np.arange(axis.min(), axis.max() + 1) for axis in around.T)), -1)
    view = View.of(frame, frame.ground.under(grid.centres(cells)).astype(np.float32))
    named = dict(
        zip(bands, view.level(np.array([blurred(p, _CELL / 3) for p in small])), strict=False)
    )
    values = np.stack(
        [to_gain_scale(b, named[b] if b in named else compute_index(b, named)) for b in bands], -1
    )
    kept = (view.weight > 0) & np.isfinite(values).all(-1)
    return _Samples(
        np.full(kept.sum(), number, np.int32),
        (cells[kept] @ (1, shape[1])).astype(np.int32),
        view.weight[kept],
        np.stack(view.terms(), -1)[kept],
        values[kept],
    )


def _fitted(every: _Samples, frames: int, is_photo: bool, folder: Path) -> Levelling:
    """By reweighted least squares, with the ground's own values eliminated."""
    step = 1 + len(every.cell) // (_FITTED_PER_FRAME * max(frames, 100))
    lot = np.random.default_rng(0).integers(step, size=every.cell.max(initial=0) + 1)
    chosen = (lot[every.cell] == 0) & (np.bincount(every.cell)[every.cell] > 1)
    frame, cell, weight, terms, values = (part[chosen] for part in vars(every).values())
    terms[:, -_LENS_TERMS:] *= is_photo  # a frame's vignetting has been corrected already
    rows, cell = np.arange(len(cell)), np.unique(cell, return_inverse=True)[1]
    of_frames = sparse.csr_array((np.ones(len(rows)), (rows, frame)), (len(rows), frames))
    design = sparse.hstack([of_frames, terms], "csr")
    solution, scatter = np.zeros((design.shape[1], values.shape[1])), np.ones(values.shape[1])
    trust, typical, overlap = weight.astype(float), np.ones(frames), weight @ of_frames + 1e-9
    firmness = overlap * (_AUTO_EXPOSED if is_photo else _CALIBRATED)
    of_terms = firmness.mean() * np.array(_TERMS_IN_FRAMES)
    for _ in range(_ROUNDS if len(rows) else 0):
        to_mean = sparse.csr_array((trust / np.bincount(cell, trust)[cell], (cell, rows)))
        of_cells, weighted = to_mean @ design, design.T.multiply(trust)
        normal = weighted @ design - of_cells.T.multiply(np.bincount(cell, trust)) @ of_cells
        prior = sparse.diags_array(np.append(firmness * typical**2, of_terms))
        apart = values - (to_mean @ values)[cell]
        solution = solve_symmetric(normal + prior, weighted @ apart)
        misses = apart - design @ solution + (of_cells @ solution)[cell]
        scatter = 1.5 * np.median(np.abs(misses), 0) + 1e-6
        squares = np.square(misses / scatter).mean(1)
        if not is_photo:
            misfit = (weight * squares.clip(0, 9)) @ of_frames / overlap
            typical = _typical(solution[:frames], misfit, scatter)
        trust = weight * typical[frame] / (1 + squares / 9)
    offsets, effects = np.split(solution.astype("f4"), [frames])
    return Levelling(folder, offsets, effects, scatter.astype("f4"), typical.astype("f4"))


def _typical(offsets: Array, misfit: Array, scatter: Array) -> Array:
    """From 1 down, for frames that are off the others as a whole or in patches.

    Sunlit ground under a shaded light sensor must not set the flight's level.
    """
    usual = np.maximum(1.5 * np.median(np.abs(offsets), 0), scatter / 2)
    patchiness = np.maximum(misfit / (np.median(misfit) + 1e-9), 1)
    return np.asarray(1 / (patchiness * np.sqrt(1 + np.square(offsets / usual).mean(1))))


def _quality(
    samples: _Samples, bands: Sequence[str], shape: Shape, is_mean: bool
) -> dict[str, Array]:
    """Each frame's own offset counts as disagreement, since it averages out no better for being
    known."""
    count = shape[0] * shape[1]
    values = np.transpose([from_gain_scale(b, samples.values[:, n]) for n, b in enumerate(bands)])
    squares = samples.means((values - samples.means(values, count)[samples.cell]) ** 2, count)
    total = np.bincount(samples.cell, samples.weight, count)[:, None]
    effective = total / samples.means(samples.weight[:, None], count)
    # Where there are few views, their spread leans on that of the rest of the flight.
    several = np.nan_to_num(effective[:, 0]) > 1.5
    usual = (
        np.median((squares * effective)[several] / (effective[several] - 1), 0)
        if several.any()
        else np.nan
    )
    spread = np.sqrt(squares + usual / effective)
    views = np.bincount(samples.cell, minlength=count)
    planes = {"views": np.where(views, views, np.nan)}
    for number, band in enumerate(bands):
        planes[f"{band}_spread"] = spread[:, number]
        planes[f"{band}_error"] = spread[:, number] / (np.sqrt(effective[:, 0]) if is_mean else 1)
    return {name: plane.reshape(shape) for name, plane in planes.items()}
