"""Local shifts between two bands, by correlating the direction of edges in small blocks.

Plants are dark in red and bright in near infrared, so brightness cannot be matched. The
direction of an edge, taken modulo 180°, is the same in both.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sequoia_proc.arrays import Array

_MIN_PEAK = 5.0  # over the spread of the correlation surface; noise alone rarely reaches 4.5
_PASS_BAND = 0.19  # cycles per pixel
_FAINT_EDGE = 0.3  # of the median power of the gradient


@dataclass(frozen=True, eq=False)
class Matches:
    """What is at plane `points` in the reference lies `shifts` further on in the other band."""

    points: Array
    shifts: Array
    strength: Array

    def __len__(self) -> int:
        return len(self.points)

    @staticmethod
    def pooled(several: list[Matches]) -> Matches:
        parts = zip(*((m.points, m.shifts, m.strength) for m in several), strict=True)
        return Matches(*map(np.concatenate, parts))


def block_corners(shape: tuple[int, ...], side: int, count: int) -> Array:
    """The (x, y) top left corners of about `count` blocks spread evenly over an image."""
    rows, columns = shape
    down = max(2, round((count * rows / columns) ** 0.5))
    x = np.linspace(0, columns - side, max(2, round(count / down)))
    y = np.linspace(0, rows - side, down)
    return np.stack(np.meshgrid(x, y), -1).reshape(-1, 2).round().astype(int)


def cut_blocks(image: Array, side: int, corners: Array) -> Array:
    """The blocks as (block, row, column)."""
    blocks: Array = sliding_window_view(image, (side, side))[corners[:, 1], corners[:, 0]]
    return blocks


def edge_spectra(blocks: Array) -> Array:
    """The spectrum of each block's edge directions."""
    count, side, _ = blocks.shape
    stacked = blocks.reshape(-1, side)  # one tall image, so that one call filters them all
    across: Array = cv2.Scharr(stacked, -1, 1, 0)
    down: Array = cv2.Scharr(stacked, -1, 0, 1)
    cv2.patchNaNs(across, 0)
    cv2.patchNaNs(down, 0)
    sine = cv2.multiply(across, down, scale=2)
    across *= across
    down *= down
    power = (across + down).reshape(blocks.shape)
    across -= down
    # Strong and moderate edges count alike; faint ones fade out.
    probes = power[:, 3::8, 3::8].reshape(count, -1)
    middle = probes.shape[1] // 2
    power += _FAINT_EDGE * np.partition(probes, middle)[:, middle, None, None] + np.float32(1e-30)
    weight = np.divide(_window(side), power, out=power).reshape(-1, side)
    across *= weight
    sine *= weight
    return _transform(cv2.merge([across, sine]).view(np.complex64).reshape(blocks.shape), 0)


def match(reference: Array, moving: Array, points: Array, reach: int) -> Matches:
    """Shifts of up to `reach` px between two sets of `edge_spectra`, where they are clear."""
    count, side, _ = moving.shape
    cross = reference.conj()
    cross *= moving
    # Crop rows put their power into a few frequencies. Flattening the spectrum lets the
    # irregular detail, which matches in one place only, outvote them.
    root = np.sqrt(np.abs(cross))
    root *= np.sqrt(root)
    root += np.float32(1e-20)
    cross *= np.divide(_pass_band(side), root, out=root)
    whole = _transform(cross, cv2.DFT_INVERSE).real
    lags = np.arange(-reach - 1, reach + 2)
    surfaces = whole[:, lags[:, None], lags]
    inner = 2 * reach + 1
    best = surfaces[:, 1:-1, 1:-1].reshape(count, -1).argmax(1)
    row, column = np.divmod(best, inner)
    around = sliding_window_view(surfaces, (3, 3), (1, 2))[np.arange(count), row, column]
    peak = around[:, 1, 1]
    strength = peak / (np.sqrt(np.square(whole[:, 1::3, 1::3]).mean((1, 2))) + 1e-20)
    clear = np.flatnonzero((strength > _MIN_PEAK) & (around.max((1, 2)) == peak))
    fraction = _summit(around[clear] / peak[clear, None, None])
    shifts = np.stack([column, row], -1)[clear] - reach + fraction
    sound = np.abs(fraction).max(1, initial=0) < 1
    return Matches(points[clear][sound], shifts[sound], strength[clear][sound])


def _summit(heights: Array) -> Array:
    """The (x, y) top of 3 × 3 peaks. They are near Gaussian, so their logarithm is a quadric."""
    z = np.log(np.maximum(heights, 0.05))
    x, y = (z[:, 1, 2] - z[:, 1, 0]) / 2, (z[:, 2, 1] - z[:, 0, 1]) / 2
    xx, yy = z[:, 1, 2] + z[:, 1, 0], z[:, 2, 1] + z[:, 0, 1]
    xy = (z[:, 0, 0] + z[:, 2, 2] - z[:, 0, 2] - z[:, 2, 0]) / 4  # slanting rows make a ridge
    determinant = np.maximum(xx * yy - xy * xy, 1e-9)
    return np.asarray(np.stack([xy * y - yy * x, xy * x - xx * y], -1) / determinant[:, None])


def _transform(blocks: Array, direction: int) -> Array:
    """The DFT of each block, in place. OpenCV does these 25 times as fast as NumPy."""
    for block in blocks.view(np.float32).reshape(*blocks.shape, 2):
        cv2.dft(block, block, direction)
    return blocks


@cache
def _window(side: int) -> Array:
    taper = np.hanning(side) ** 0.5
    return np.outer(taper, taper).astype(np.float32)


@cache
def _pass_band(side: int) -> Array:
    """Keeps out noise at the top, and at the bottom a block's overall direction."""
    cycles = np.fft.fftfreq(side)
    radius = np.hypot(cycles[:, None], cycles)
    gain = np.exp(-0.5 * (radius / _PASS_BAND) ** 2) * -np.expm1(-((radius * side / 3) ** 4))
    return np.asarray(gain, np.float32)
