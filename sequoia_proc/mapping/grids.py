"""North-up grids of pixels, and any map resampled onto one."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.crs import WGS84, is_metric, reprojected, utm_zone
from sequoia_proc.io.raster import Georeference, Layer, Raster, Shape, Window, size_of, windows
from sequoia_proc.io.reducing import sampled

_NODE_STEP = 16
_MOST_READ = 2048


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


def overview(layer: Layer, grid: Georeference, shape: Shape) -> Raster:
    """`resampled` into memory. However much finer the layer is, little of it is held at a time."""
    moved, shrink = resampled(layer, grid, shape), (grid.pixel_m or 1) / (layer.pixel_m or 1)
    step = _NODE_STEP * max(1, int(_MOST_READ / max(shrink, 1) / _NODE_STEP))
    pixels = np.empty((len(layer.bands), *shape), np.float32)
    for window in windows(shape, (step, step)):
        pixels[:, *window] = moved.read(window)
    return Raster(pixels, layer.bands, layer.provenance, grid)


def metric_crs(layer: Layer) -> str:
    """Its own coordinate system if that is in metres of the ground, or else its UTM zone."""
    assert layer.place
    is_own = is_metric(layer.place.crs, layer.place.centres(np.zeros(2)))
    return layer.place.crs if is_own else utm_zone(*corners_of(layer, WGS84).mean(0))


def around(places: Array, layer: Layer, crs: str, side: int) -> tuple[Georeference, Shape]:
    """A grid of at most `side` px for looking at these places, with a margin."""
    margin = 0.06 * np.ptp(places, axis=0).max()
    bounds = np.array([places.min(0) - margin, places.max(0) + margin])
    return covering(bounds, crs, max(np.ptp(bounds, axis=0).max() / side, (layer.pixel_m or 0) / 4))
