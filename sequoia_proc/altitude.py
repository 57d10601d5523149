"""What a frame would look like from higher up."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import get_args
from zlib import crc32

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import LENS_BLUR_PX, SENSOR_NOISE, AltitudeMethod
from sequoia_proc.errors import InputError
from sequoia_proc.indices import INDICES
from sequoia_proc.io.index_layers import as_index
from sequoia_proc.io.raster import RGB, Layer, Shape, Window, size_of

SAME_HEIGHT = 1.03  # heights from GPS are not known more closely
_PHOTO_GAMMA = 2.2
_BAND_ROWS = 24

# Runs of new pixels: the old ones that each run takes in, and their (new, old) weights.
type _Weights = list[tuple[slice, Array]]


@dataclass(frozen=True)
class HigherCamera:
    """How to simulate a height; see `stages.simulate_altitude`."""

    method: AltitudeMethod = "bilinear"
    keep_size: bool = False
    blur: float = LENS_BLUR_PX
    noise: float = SENSOR_NOISE

    def __post_init__(self) -> None:
        if self.method not in get_args(AltitudeMethod):
            raise InputError(f"method must be one of {', '.join(get_args(AltitudeMethod))}.")

    def view_of(self, layer: Layer, from_m: float, to_m: float, index: str | None = None) -> Layer:
        """A layer as from `to_m` metres up, or an `index` of it."""
        ratio, known = min(1.0, from_m / to_m), layer.provenance
        if self.method == "optical":
            noise = 0 if layer.bands[0] in INDICES else self.noise  # which is in the bands
            seen = seen_from_higher(layer, ratio, self.blur, noise, known.capture or "")
            higher = as_index(seen, index)
        else:
            higher = resized(as_index(layer, index), shrunk(layer.shape, ratio))
        if self.keep_size:
            higher, ratio = resized(higher, layer.shape), 1.0
        known = replace(
            higher.provenance,
            height_m=to_m,
            height_source="simulated",
            simulated=self.method,
            simulated_from_m=known.simulated_from_m or from_m,
            shrink=ratio * (known.shrink or 1),
            focal_px=known.focal_px and known.focal_px * ratio * to_m / from_m,
            axis_col=known.axis_col and (known.axis_col + 0.5) * ratio - 0.5,
            axis_row=known.axis_row and (known.axis_row + 0.5) * ratio - 0.5,
            steps=(*known.steps, "simulate_altitude"),
        )
        return replace(higher, provenance=known)


def shrunk(shape: Shape, ratio: float) -> Shape:
    return max(1, round(shape[0] * ratio)), max(1, round(shape[1] * ratio))


def resized(layer: Layer, shape: Shape) -> Layer:
    """`cv2.resize` with INTER_LINEAR, a window at a time, leaving no data out of each mean."""
    steps = layer.shape[0] / shape[0], layer.shape[1] / shape[1]

    def read(window: Window) -> Array:
        size = size_of(window)
        firsts = [(part.start + 0.5) * step - 0.5 for part, step in zip(window, steps, strict=True)]
        rows, columns = (
            slice(max(0, math.floor(first)), min(limit, math.ceil(first + count * step) + 1))
            for first, count, step, limit in zip(firsts, size, steps, layer.shape, strict=True)
        )
        if size == shape:
            rows, columns = layer.whole
        matrix = np.array(
            [[steps[1], 0, firsts[1] - columns.start], [0, steps[0], firsts[0] - rows.start]]
        )
        result = np.empty((len(layer.bands), *size), np.float32)
        for plane, out in zip(layer.read((rows, columns)), result, strict=True):
            if size == shape:
                cv2.resize(plane, size[::-1], out)
            else:
                flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
                cv2.warpAffine(plane, matrix, size[::-1], out, flags, cv2.BORDER_REPLICATE)
            _mend_beside_gaps(out, plane, matrix)
        return result

    place = layer.place and layer.place.resized(layer.shape, shape)
    return replace(layer, shape=shape, read=read, place=place, read_reduced=None)


def seen_from_higher(
    layer: Layer,
    ratio: float,
    blur_px: float = LENS_BLUR_PX,
    noise: float = SENSOR_NOISE,
    seed: str = "",
) -> Layer:
    """Bands through the pixels, lens and noise of a camera 1 / `ratio` times as high.

    `blur_px` is the lens's Gaussian blur in the camera's own pixels, and `noise` is a share of
    the signal. The source already has its own of both, so only what is lacking is added.
    """
    gamma = _PHOTO_GAMMA if layer.bands == RGB else 1  # light adds up linearly; photos do not
    kernel = _footprint(math.sqrt(1 / ratio**2 - 1), blur_px)
    shape = shrunk(layer.shape, ratio)

    def read(window: Window) -> Array:
        (rows, down), (columns, across) = (
            _gathering(part.start, part.stop, before, after, kernel)
            for part, before, after in zip(window, layer.shape, shape, strict=True)
        )
        source = layer.read((rows, columns)) ** gamma if gamma != 1 else layer.read((rows, columns))
        light = np.array([_gathered(plane, down, across) for plane in source])
        rng = np.random.default_rng(
            [crc32(seed.encode(errors="replace")), *(w.start for w in window)]
        )
        light *= 1 + noise * math.sqrt(1 - ratio**2) * rng.standard_normal(light.shape, np.float32)
        return light.clip(0) ** (1 / gamma) if gamma != 1 else light

    place = layer.place and layer.place.resized(layer.shape, shape)
    return replace(layer, shape=shape, read=read, place=place, read_reduced=None)


def _footprint(width: float, blur_px: float) -> tuple[float, ...]:
    """A pixel `width` source pixels wide, behind a lens that blurs by `blur_px` such pixels."""
    reach = math.ceil(width / 2)
    box = np.clip(max(width, 1) / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
    sigma = max(blur_px * width, 1e-3)
    lens = cv2.getGaussianKernel(2 * math.ceil(3 * sigma) + 1, sigma).ravel()
    return tuple(np.convolve(box / box.sum(), lens).tolist())


def _mean_of_valid(total: Array, weight: Array) -> Array:
    """No data where the valid pixels hold under half of the weight."""
    return np.asarray(total / np.where(weight >= 0.5, weight, np.nan))


def _mend_beside_gaps(out: Array, plane: Array, matrix: Array) -> None:
    """Redo the bilinear means that took in a NaN, from their valid pixels only."""
    touched = np.flatnonzero(np.isnan(out))
    rows, columns = np.divmod(touched, out.shape[1])
    sides = np.array([[0], [1]])
    x, y = matrix[0, 0] * columns + matrix[0, 2], matrix[1, 1] * rows + matrix[1, 2]
    left, top = np.floor(x).astype(int), np.floor(y).astype(int)
    corners = plane[
        (top + sides).clip(0, plane.shape[0] - 1)[:, None],
        (left + sides).clip(0, plane.shape[1] - 1),
    ]
    weights = (1 - np.abs(y - top - sides))[:, None] * (1 - np.abs(x - left - sides))
    total = np.nansum(corners * weights, (0, 1))
    out.flat[touched] = _mean_of_valid(total, (weights * np.isfinite(corners)).sum((0, 1)))


@lru_cache(maxsize=8)  # the frames of a flight are of one size
def _gathering(
    start: int, stop: int, before: int, after: int, kernel: tuple[float, ...]
) -> tuple[slice, _Weights]:
    """Along one axis, the old pixels that these new ones need, and how.

    Blur and bilinear sampling are one step, so that only the pixels that are kept are worked out.
    """
    centres, reach = (np.arange(start, stop) + 0.5) * before / after - 0.5, len(kernel) // 2 + 1

    def span(places: Array) -> tuple[int, int]:
        return max(0, math.ceil(places[0] - reach)), min(before, math.floor(places[-1] + reach) + 1)

    (first, last), runs = span(centres), []
    for places in np.split(centres, range(_BAND_ROWS, len(centres), _BAND_ROWS)):
        low, high = span(places)
        weights = np.interp(
            np.arange(low, high) - places[:, None], range(-reach, reach + 1), (0, *kernel, 0)
        )
        runs.append(
            (slice(low - first, high - first), (weights / weights.sum(1)[:, None]).astype("f4"))
        )
    return slice(first, last), runs


def _gathered(plane: Array, down: _Weights, across: _Weights) -> Array:
    """Gaps are left out of each mean. Only the columns that have any are worked out twice."""
    sums = []
    for rows, weights in down:
        total = weights @ plane[rows]
        share, gapped = np.ones_like(total), np.flatnonzero(np.isnan(total[0]))
        if gapped.size:
            valid = np.isfinite(values := plane[rows, gapped])
            total[:, gapped], share[:, gapped] = (
                weights @ np.where(valid, values, 0),
                weights @ valid,
            )
        sums.append((total, share))
    both = np.concatenate(sums, axis=1)
    return _mean_of_valid(
        *np.concatenate([both[..., columns] @ w.T for columns, w in across], axis=2)
    )
