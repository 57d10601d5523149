"""North-up grids of pixels, and any map resampled onto one."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.crs import reprojected
from sequoia_proc.io.raster import Georeference, Layer, Shape, Window, size_of
from sequoia_proc.io.reducing import sampled

_NODE_STEP = 16


def covering(
    places: Array, crs: str, pixel_m: float, corner: tuple[float, float] = (0, 0)
) -> tuple[Georeference, Shape]:
    """The grid around (point, x and y) whose edges lie whole pixels from `corner`."""
    steps = (places - corner) / pixel_m
    (west, south), (east, north) = np.floor(steps.min(0)), np.ceil(steps.max(0))
    transform = pixel_m, 0, corner[0] + west * pixel_m, 0, -pixel_m, corner[1] + north * pixel_m
    return Georeference(crs, tuple(map(float, transform)), pixel_m), (
        int(north - south),
        int(east - west),
    )


def corners_of(layer: Layer, crs: str) -> Array:
    """Of a georeferenced layer, in another coordinate system."""
    assert layer.place
    pixels = np.array([(0, 0), (0, 1), (1, 1), (1, 0)]) * layer.shape[::-1] - 0.5
    return reprojected(layer.place.centres(pixels), layer.place.crs, crs)


def nodes_of(window: Window, step: int) -> Array:
    """The column and row of nodes `step` apart, which `enlarged` takes to the window's pixels."""
    y, x = (
        part.start + (np.arange(-1, math.ceil(size / step) + 1) + 0.5) * step - 0.5
        for part, size in zip(window, size_of(window), strict=True)
    )
    return np.stack(np.meshgrid(x, y), -1)


def enlarged(nodes: Array, step: int) -> Array:
    return cv2.resize(nodes, None, fx=step, fy=step)[step:-step, step:-step]


def resampled(
    layer: Layer, grid: Georeference, shape: Shape, moved: Callable[[Array], Array] = np.asarray
) -> Layer:
    """A georeferenced layer on another grid. Each place shows what lay where it is `moved` to."""
    source, is_classes = layer.place, bool(layer.provenance.stages)
    assert source
    factor = 1 if is_classes else max(1, round((grid.pixel_m or 1) / (source.pixel_m or 1)))

    def read(window: Window) -> Array:
        places = reprojected(
            moved(grid.centres(nodes_of(window, _NODE_STEP))), grid.crs, source.crs
        )
        rows, columns = size_of(window)
        x, y = (
            enlarged(axis, _NODE_STEP)[:rows, :columns]
            for axis in cv2.split(source.pixels_at(places).astype("f4"))
        )
        return sampled(layer, x, y, factor, nearest=is_classes)

    return replace(layer, shape=shape, read=read, place=grid, striped=False)
