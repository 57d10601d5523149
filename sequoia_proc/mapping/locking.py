"""The one shift, turn and scale that lay a map onto another, or none if that is in doubt.

Plots and crop rows repeat, so a map also matches well one plot further on. Their pattern has its
power in a few frequencies. With the spectrum flattened, what occurs once outvotes it: the field's
edges, tracks, gaps and patches. The best match must then stand far above the second best.
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from scipy import fft, ndimage

from sequoia_proc.arrays import Array
from sequoia_proc.io.reducing import area_mean

GPS_BOUND_M = 15.0
_LEAST_PEAK = 7.0  # over the spread of the correlation
_MOST_RIVAL = 0.6  # the second peak as a share of the first
_PEAK_RADIUS = 4
_WHITENING = 0.8
_PASS_BAND = 0.2  # cycles per pixel


@dataclass(frozen=True)
class _Search:
    """On images of `side` px, with so many steps of turn and of scale each way."""

    side: int
    turns: int
    scales: int


# A long flight has its heading and scale from GPS. A short one or a hover may be far off in both.
_SEARCHES = (_Search(448, 1, 1), _Search(384, 4, 3), _Search(160, 10, 6))


@dataclass(frozen=True, eq=False)
class Lock:
    """`matrix` (2, 3) takes the reference's pixels to the moving map's, to within `cell_px`."""

    matrix: Array
    cell_px: float


def find_lock(reference: Array, moving: Array, pixel_m: float) -> Lock | None:
    """For two images on one grid, with NaN for no data and a margin of `GPS_BOUND_M`."""
    for search in _SEARCHES:
        shrink = max(1.0, max(reference.shape) / search.side)
        shape = round(reference.shape[0] / shrink), round(reference.shape[1] / shrink)
        fixed, loose = (_whitened_edges(area_mean(image, shape)) for image in (reference, moving))
        if (found := _best(fixed, loose, search, GPS_BOUND_M / (pixel_m * shrink))) is not None:
            x, y = np.divide(reference.shape, shape)[::-1]
            enlarge = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
            return Lock((enlarge @ found @ np.linalg.inv(enlarge))[:2], shrink)
    return None


def _whitened_edges(image: Array) -> Array:
    """Edge directions with the angle doubled, since soil and crop may swap dark and bright."""
    across, down = (cv2.Scharr(image, -1, *order) for order in ((1, 0), (0, 1)))
    gradient = np.nan_to_num(across + 1j * down)
    power = np.abs(gradient) ** 2
    if not (valid := power > 0).any():
        return np.zeros([*map(fft.next_fast_len, image.shape)], np.complex64)
    edges = gradient**2 / (power + np.median(power[valid]))
    # The edge of the data is no edge on the ground.
    fade = (cv2.distanceTransform(np.isfinite(across).view(np.uint8), cv2.DIST_L2, 3) / 4).clip(
        0, 1
    )
    spectrum = fft.fft2(
        (edges - edges[valid].mean()) * fade, [*map(fft.next_fast_len, image.shape)]
    )
    strength = ndimage.uniform_filter(np.abs(spectrum), 3, mode="wrap")
    radius = np.hypot(*np.ix_(*map(fft.fftfreq, spectrum.shape)))
    gain = np.exp(-0.25 * (radius / _PASS_BAND) ** 2) / (strength + 1e-20) ** _WHITENING
    return np.asarray(fft.ifft2(spectrum * gain), np.complex64)


def _best(fixed: Array, loose: Array, search: _Search, bound_px: float) -> Array | None:
    rows, columns = fixed.shape
    wanted, pairs = fft.fft2(fixed).conj(), loose.view(np.float32).reshape(rows, columns, 2)
    y, x = np.ix_(*(fft.fftfreq(side, 1 / side) for side in fixed.shape))
    # Rivals are sought twice as far as a match is believed, in case the true one lies out there.
    distance, step = np.hypot(x, y), 5 / max(fixed.shape)
    near = distance < max(2 * bound_px, 4 * _PEAK_RADIUS)

    def correlated(turns: int, scales: int) -> tuple[float, Array, Array]:
        angle = turns * step
        matrix = cv2.getRotationMatrix2D(
            (columns / 2, rows / 2), np.degrees(angle), np.exp(scales * step)
        )
        turned = cv2.warpAffine(
            pairs, matrix, (columns, rows), None, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        )
        surface = (
            fft.ifft2(fft.fft2(turned.view(np.complex64)[..., 0]) * wanted)
            * complex(np.exp(2j * angle))
        ).real
        surface = surface / (1.48 * np.median(np.abs(surface[near])) + 1e-30) * near
        return float(surface.max()), surface, matrix

    trials = product(*(range(-most, most + 1) for most in (search.turns, search.scales)))
    peak, surface, matrix = max(
        (correlated(*trial) for trial in trials), key=lambda found: found[0]
    )
    row, column = np.unravel_index(surface.argmax(), surface.shape)
    rival = surface[np.hypot(x - x[0, column], y - y[row, 0]) > _PEAK_RADIUS].max()
    if peak < _LEAST_PEAK or rival > _MOST_RIVAL * peak or distance[row, column] > bound_px:
        return None
    shift = np.array([[1, 0, x[0, column]], [0, 1, y[row, 0]], [0, 0, 1]])
    return np.asarray(np.vstack([matrix, (0, 0, 1)]) @ shift)
