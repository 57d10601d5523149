"""Black level, sensor response and vignetting."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import RadialVignetting, Response, Vignetting
from sequoia_proc.constants import BlackLevel

_LEAST_TRANSMISSION, _MOST_TRANSMISSION = 0.05, 2.0


def vignetting_field(vignetting: Vignetting, shape: tuple[int, int]) -> Array:
    """The share of the light that reaches each pixel of a sensor of (rows, columns).

    For a polynomial, V = Σ c (x / width)^i (y / height)^j. For a radial model,
    V = 1 + k0 r + k1 r² + …, with r in pixels, or 1 over that if the model `is_gain`.
    """
    rows, columns = shape
    if isinstance(vignetting, RadialVignetting):
        across, down = (
            np.arange(columns) - vignetting.centre[0],
            np.arange(rows) - vignetting.centre[1],
        )
        values = polyval(np.hypot(across, down[:, None]), (1, *vignetting.coefficients))
        return np.asarray(1 / np.maximum(values, 1e-9) if vignetting.is_gain else values)
    x, y = np.arange(columns) / columns, np.arange(rows) / rows
    x_powers, y_powers, coefficients = np.array(vignetting.terms).T
    field: Array = (y[:, None] ** y_powers * coefficients) @ (x[:, None] ** x_powers).T
    return field


@lru_cache(maxsize=10)
def _flat_gain(vignetting: Vignetting, shape: tuple[int, int]) -> Array:
    field = vignetting_field(vignetting, shape)
    field[(field < _LEAST_TRANSMISSION) | (field > _MOST_TRANSMISSION)] = np.nan
    return 1 / field.astype(np.float32)


def above_black(counts: Array, black: float, saturation: float = np.inf) -> Array:
    """`counts` less the `black` level, as float32, with NaN from the `saturation` count up."""
    signal: Array = np.subtract(counts, np.float32(black), dtype=np.float32)
    signal.flat[np.flatnonzero(counts >= saturation)] = np.nan
    return signal


def flat_field(
    counts: Array,
    vignetting: Vignetting,
    black: float = 0.0,
    saturation: float = np.inf,
    row_slope: float = 0.0,
) -> Array:
    """Correct vignetting: (counts − black) / V(x, y) / (1 + row_slope · y).

    Black is subtracted before V is divided out, since it does not pass the lens.

    Args:
        counts: One band as (row, column), as the sensor stored it.
        vignetting: The fall-off V; see `vignetting_field`.
        black: The count that no light gives.
        saturation: The count from which a pixel is no data.
        row_slope: The gain for each row of a sensor that is read out while it is lit.

    Returns:
        float32 counts as if they were all at the centre, with NaN for no data.
    """
    signal = above_black(counts, black, saturation)
    cv2.multiply(signal, _flat_gain(vignetting, counts.shape), signal)
    if row_slope:
        signal /= 1 + np.float32(row_slope) * np.arange(len(signal), dtype="f4")[:, None]
    return signal


def radiance(
    pixels: Array, response: Response, *, factor: float = 1.0, black_level: BlackLevel = "frame"
) -> Array:
    """Scene radiance: `flat_field` times the response's scale, which holds exposure and gain.

    Args:
        pixels: One band's stored counts, as (row, column).
        response: The frame's sensor response.
        factor: What to multiply the result by.
        black_level: Which of the response's two black levels to subtract.

    Returns:
        float32, with NaN where the sensor was saturated. It is in W/m²/sr/nm for a MicaSense,
        and in arbitrary units for other cameras.
    """
    black = response.black if black_level == "frame" else response.model_black
    signal = flat_field(pixels, response.vignetting, black, response.saturation, response.row_slope)
    signal *= np.float32(response.scale * factor)
    return signal
