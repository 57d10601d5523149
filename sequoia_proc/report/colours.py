"""Colour scales."""

from functools import cache

import cv2
import numpy as np

from sequoia_proc.arrays import Array

# Brown through yellow to green, falling in lightness towards both ends like a dry or lush field.
INDEX_STOPS = ("#6b3410", "#b9772b", "#ecd98a", "#a5cb5c", "#3a9a45", "#07492b")
SERIES = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a6a00", "#5d3a9b")
NO_DATA = 235


@cache
def _index_table() -> Array:
    stops = np.array([list(bytes.fromhex(stop[1:])) for stop in INDEX_STOPS], np.uint8)
    along = np.linspace(0, len(stops) - 1, 256)
    return np.stack([np.interp(along, range(len(stops)), part) for part in stops.T], -1).astype(
        "u1"
    )


def coloured(values: Array, low: float = 0.0, high: float = 1.0) -> Array:
    """Index values as 8-bit RGB; no data is light grey."""
    steps = np.nan_to_num((values - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
    rgb: Array = _index_table().take(steps, 0)
    rgb[np.isnan(values)] = NO_DATA
    return rgb


@cache
def ordered_colours(count: int) -> Array:
    """8-bit RGB for classes that have an order."""
    steps = np.linspace(30, 225, count).astype(np.uint8)
    return cv2.applyColorMap(steps, cv2.COLORMAP_TURBO).reshape(-1, 3)[:, ::-1]


def hex_colour(rgb: Array) -> str:
    return "#" + bytes(rgb.tolist()).hex()
