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
    """The share of the light that reaches each pixel."""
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


def radiance(
    pixels: Array, response: Response, *, factor: float = 1.0, black_level: BlackLevel = "frame"
) -> Array:
    """Scene radiance times `factor` as float32, NaN where the sensor was saturated.

    Black is subtracted before the vignetting is divided out, since it does not pass the lens.
    """
    black = response.black if black_level == "frame" else response.model_black
    signal: Array = np.subtract(pixels, np.float32(black), dtype=np.float32)
    gain = _flat_gain(response.vignetting, pixels.shape)
    cv2.multiply(signal, gain, signal, response.scale * factor)
    if response.row_slope:
        signal /= 1 + np.float32(response.row_slope) * np.arange(len(signal), dtype="f4")[:, None]
    signal.flat[np.flatnonzero(pixels >= response.saturation)] = np.nan
    return signal
