"""Layers with larger pixels, each the mean of the ground that it covers."""

from dataclasses import replace

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import Layer, Shape, Window, size_of

_MOST_DECODED = 8  # JPEG can be decoded at a half, a quarter and an eighth


def area_mean(plane: Array, shape: Shape) -> Array:
    """A smaller plane, in which each pixel is the mean of the valid ones that it covers."""
    small = cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)
    if np.isfinite(small).all():
        return small
    valid = np.isfinite(plane)
    total, share = (area_mean(p, shape) for p in (np.where(valid, plane, 0), valid.astype("f4")))
    return np.asarray(total / np.where(share > 0.25, share, np.nan))


def reduced(layer: Layer, factor: int) -> Layer:
    """With pixels `factor` times as wide. Rows and columns that are left over are dropped."""
    if factor == 1:
        return layer
    shape = layer.shape[0] // factor, layer.shape[1] // factor
    decoded = int(np.gcd(factor, _MOST_DECODED)) if layer.read_reduced else 1
    rest = factor // decoded

    def read(window: Window) -> Array:
        rows, columns = (slice(part.start * rest, part.stop * rest) for part in window)
        if layer.read_reduced:
            pixels = layer.read_reduced((rows, columns), decoded)
        else:
            pixels = layer.read((rows, columns))
        return np.array([area_mean(p, size_of(window)) for p in pixels]) if rest > 1 else pixels

    place = layer.place and layer.place.resized((factor, factor), (1, 1))
    return replace(layer, shape=shape, read=read, place=place, read_reduced=None)


def power_of_two(ratio: float) -> int:
    """The nearest one, and at least 1."""
    return int(2 ** max(0, round(np.log2(ratio))))


def sampled(layer: Layer, x: Array, y: Array, factor: int = 1, *, nearest: bool = False) -> Array:
    """The bands at these float32 columns and rows, from the layer reduced by `factor`.

    Only the window around them is read. Beyond the layer's edge they are NaN.
    """
    layer = reduced(layer, factor)
    if factor > 1:
        x, y = ((axis + 0.5) / factor - 0.5 for axis in (x, y))
    ends = np.array([cv2.minMaxLoc(axis)[:2] for axis in (y, x)]) + np.array([-1, 3])
    (top, bottom), (left, right) = ends.T.clip(0, layer.shape).T.astype(int).tolist()
    if top >= bottom or left >= right:
        return np.full((len(layer.bands), *x.shape), np.nan, np.float32)
    how, maps = cv2.INTER_NEAREST if nearest else cv2.INTER_LINEAR, (x - left, y - top)
    planes = layer.read((slice(top, bottom), slice(left, right)))
    return np.array([cv2.remap(plane, *maps, how, borderValue=(np.nan,)) for plane in planes])
