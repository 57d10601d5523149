"""The smooth field of shifts that brings one map onto another of the same ground."""

from dataclasses import dataclass

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.matching import Matches, cut_blocks, edge_spectra, match
from sequoia_proc.indices import compute_index
from sequoia_proc.io.raster import RGB, Layer, Raster, windows
from sequoia_proc.io.reducing import power_of_two, reduced
from sequoia_proc.mapping.grids import corners_of, covering, resampled
from sequoia_proc.mapping.locking import GPS_BOUND_M, find_lock
from sequoia_proc.mapping.surface import Surface, fit_surface
from sequoia_proc.runs.batch import run_whole

_MOST_PIXELS = 8e6
_BLOCK, _MOST_BLOCKS, _LEAST_BLOCKS = 64, 1200, 8
_REACH = 3  # so short that no block can slip by a crop row that it can see
_NODE_PX = 64
_WORST_ERROR_M = 0.3


@dataclass(frozen=True, eq=False)
class Correction:
    """`shifts` lead from a place on the reference to where the other map shows it.

    `error_m` is the median miss at places that the fit did not use, and `shift_m` the median shift.
    """

    shifts: Surface
    error_m: float | None
    shift_m: float


def working_pixel_m(places: Array, pixel_m: float) -> float:
    """The pixel with which a map around these places is matched."""
    return max(pixel_m, float(np.sqrt(np.ptp(places, axis=0).prod() / _MOST_PIXELS)))


def no_shifts(places: Array, spacing: float) -> Surface:
    """For a map around these places, wherever it may be moved."""
    margin = 2 * GPS_BOUND_M
    return Surface.zero(np.array([places.min(0) - margin, places.max(0) + margin]), spacing, 2)


def align(moving: Layer, reference: Layer, crs: str, workers: int | None) -> Correction | None:
    """In the metres of `crs`. None if no match is beyond doubt."""
    ours, theirs = corners_of(moving, crs), corners_of(reference, crs)
    shared = np.array(
        [np.maximum(ours.min(0), theirs.min(0)), np.minimum(ours.max(0), theirs.max(0))]
    )
    if not (shared[1] > shared[0]).all():
        return None
    pixel_m = working_pixel_m(shared, max(moving.pixel_m or 0, reference.pixel_m or 0))
    grid, shape = covering(shared + GPS_BOUND_M * np.array([[-1], [1]]), crs, pixel_m)
    fixed, loose = (
        _texture(resampled(layer, grid, shape), workers) for layer in (reference, moving)
    )
    if not (lock := find_lock(fixed.read(fixed.whole)[0], loose.read(loose.whole)[0], pixel_m)):
        return None
    shifts = no_shifts(ours, _NODE_PX * pixel_m)
    moved = grid.centres(grid.pixels_at(shifts.nodes) @ lock.matrix[:, :2].T + lock.matrix[:, 2])
    shifts, found, factor = shifts.plus(moved - shifts.nodes), None, power_of_two(lock.cell_px)
    while factor:  # from coarse to fine, so that each step only has a pixel or two to find
        small = reduced(fixed, factor)
        assert small.place
        warped = resampled(loose, small.place, small.shape, lambda xy: xy + shifts.at(xy))  # noqa: B023
        if (
            len(
                matches := _matched(
                    small.read(small.whole)[0], warped.read(warped.whole)[0], workers
                )
            )
            >= _LEAST_BLOCKS
        ):
            places, cell_m = small.place.centres(matches.points), factor * pixel_m
            moved = small.place.centres(matches.points + matches.shifts)
            more = moved + shifts.at(moved) - places - shifts.at(places)
            shifts, misses = fit_surface(shifts, places, more, np.ones(len(more)), 0.2 * cell_m)
            error_m = float(np.median(misses))
            if error_m < cell_m:  # blocks that match by chance miss by more
                found = Correction(
                    shifts, error_m, float(np.median(np.hypot(*shifts.at(places).T)))
                )
        factor //= 2
    return found if found and (found.error_m or 0) < max(_WORST_ERROR_M, pixel_m) else None


def _texture(layer: Layer, workers: int | None) -> Layer:
    """The one band that is matched, in memory. NDVI does not change with light and shadow."""

    def read(window: tuple[slice, slice]) -> Array:
        pixels = layer.read(window)
        if {"red", "nir"} <= {*layer.bands}:
            return compute_index("ndvi", dict(zip(layer.bands, pixels, strict=True)))
        return np.asarray(pixels.mean(0) if layer.bands == RGB else pixels[-1])

    plane, parts = np.empty(layer.shape, np.float32), windows(layer.shape, (512, 512))
    for window, pixels in zip(parts, run_whole(read, parts, workers=workers), strict=True):
        plane[window] = pixels
    return Layer.of(Raster(plane[None], ("texture",), place=layer.place))


def _matched(fixed: Array, loose: Array, workers: int | None) -> Matches:
    """Of blocks all over the ground that both images show."""
    both = np.isfinite(fixed + loose)
    stride = max(_BLOCK // 2, int(np.sqrt(both.sum() / _MOST_BLOCKS)))
    tops, lefts = (np.arange(0, side - _BLOCK + 1, stride) for side in fixed.shape)
    corners = np.stack(np.meshgrid(lefts, tops), -1).reshape(-1, 2)
    corners = (
        corners[cut_blocks(both, _BLOCK, corners).mean((1, 2)) > 0.8] if len(corners) else corners
    )
    shared = [np.where(both, image, np.nan) for image in (fixed, loose)]

    def of(some: Array) -> Matches:
        first, second = (edge_spectra(cut_blocks(image, _BLOCK, some)) for image in shared)
        return match(first, second, some + (_BLOCK - 1) / 2, _REACH)

    batches = [corners[start : start + 64] for start in range(0, len(corners), 64)]
    nothing = Matches(np.empty((0, 2)), np.empty((0, 2)), np.empty(0))
    return Matches.pooled([nothing, *run_whole(of, batches, workers=workers)])
