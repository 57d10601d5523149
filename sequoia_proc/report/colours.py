"""Colour scales."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BANDS
from sequoia_proc.io.files import significant

# Viridis, which rises evenly in lightness, and so reads the same with any colour vision.
INDEX_STOPS = (
    "#440154",
    "#472d7b",
    "#3b528b",
    "#2c728e",
    "#21918c",
    "#28ae80",
    "#5ec962",
    "#addc30",
    "#fde725",
)
GREY_STOPS = ("#000000", "#e0e0e0")  # for a band, whose brightness is no sign of vegetation
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6a00", "#5d3a9b")
NO_DATA = 235


@cache
def colour_table(stops: tuple[str, ...] = INDEX_STOPS) -> Array:
    """256 colours, as 8-bit RGB."""
    rgb = np.array([list(bytes.fromhex(stop[1:])) for stop in stops], np.uint8)
    along = np.linspace(0, len(rgb) - 1, 256)
    return np.stack([np.interp(along, range(len(rgb)), part) for part in rgb.T], -1).astype("u1")


def stops_for(band: str) -> tuple[str, ...]:
    return GREY_STOPS if band in BANDS else INDEX_STOPS


def stretch(planes: Iterable[Array], clipped: float = 2) -> tuple[float, float]:
    """The values for the ends of a colour scale, with so many per cent beyond each."""
    samples = [plane.ravel()[:: 1 + plane.size // 100_000] for plane in planes]
    valid = np.concatenate([[], *(sample[np.isfinite(sample)] for sample in samples)])
    if not valid.size:
        return 0.0, 1.0
    low, high = (significant(value, 3) for value in np.percentile(valid, [clipped, 100 - clipped]))
    return low, significant(max(high, low + 0.01 * (abs(low) or 1)), 3)


def close_stretch(plane: Array) -> tuple[float, float]:
    """For one map. Tracks and alleys far below the rest would leave a closed canopy one colour."""
    (low, high), (middle, _) = stretch([plane]), stretch([plane], 50)
    return max(low, significant(middle - max(5 * (high - middle), 0.1 * (high - low)), 3)), high


def coloured(
    values: Array, low: float = 0.0, high: float = 1.0, stops: tuple[str, ...] = INDEX_STOPS
) -> Array:
    """Values as 8-bit RGB; no data is light grey."""
    steps = np.nan_to_num((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
    rgb: Array = colour_table(stops).take(steps, 0)
    rgb[np.isnan(values)] = NO_DATA
    return rgb


@cache
def ordered_colours(count: int) -> Array:
    """8-bit RGB for classes that have an order."""
    steps = np.linspace(30, 225, count).astype(np.uint8)
    return cv2.applyColorMap(steps, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1]


def hex_colour(rgb: Array) -> str:
    return "#" + bytes(rgb.tolist()).hex()
