"""A field in a few zones of like vigour, none of them too small for a machine."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import shapely
from scipy import ndimage

from sequoia_proc.arrays import Array
from sequoia_proc.io.gdal import placeless_allowed
from sequoia_proc.io.raster import Layer, Raster
from sequoia_proc.mapping.masks import inside_shapes, window_transform
from sequoia_proc.mapping.views import blurred

CELLS_PER_WIDTH = 5
_LEAST_AREA = 2  # in squares of the machine's width


@dataclass(frozen=True, eq=False)
class Zone:
    shape: Any
    mean: float


def management_zones(coarse: Raster, field: Any | None, count: int) -> list[Zone]:
    """From the lowest mean. `coarse` has `CELLS_PER_WIDTH` cells to the machine's width.

    There are fewer than `count` if some would be too small.
    """
    from rasterio import features

    place, values = coarse.place, coarse.pixels[0]
    assert place
    whole = Layer.of(coarse).whole
    if field is not None:  # so that a hedge or a road does not bleed into the field
        values = np.where(inside_shapes([field], place, whole), values, np.nan)
    valid = np.isfinite(values)
    if not valid.any():
        return []
    smooth = blurred(values, CELLS_PER_WIDTH / 2)
    # Cells on the field's edge get a zone too, and are then cut by it.
    covered = np.isfinite(smooth) & (cv2.dilate(valid.view("u1"), np.ones((3, 3), "u1")) > 0)
    covered = covered if field is not None else valid & np.isfinite(smooth)
    classes = np.digitize(smooth, _breaks(smooth[valid & covered], count))
    zones, least = _widened(classes, covered, count), _LEAST_AREA * CELLS_PER_WIDTH**2
    with placeless_allowed():
        zones = features.sieve(zones, min(least, zones.size - 1), mask=covered)
        pieces = [*features.shapes(zones, covered, transform=window_transform(place, whole))]
    found = []
    for number in np.unique(zones[valid & covered]):
        shape = shapely.union_all([shapely.geometry.shape(s) for s, n in pieces if n == number])
        parts = shapely.get_parts(shape if field is None else shape & field)
        mean = float(values[valid & covered & (zones == number)].mean())
        found.append(Zone(shapely.multipolygons(parts[shapely.area(parts) > 0]), mean))
    return sorted(found, key=lambda zone: zone.mean)


def _widened(classes: Array, covered: Array, count: int) -> Array:
    """What the machine's square cannot fit into goes to the nearest class that it can."""
    square = np.ones((CELLS_PER_WIDTH,) * 2, "u1")
    wide = covered & np.any(
        [
            cv2.morphologyEx(((classes == n) | ~covered).view("u1"), cv2.MORPH_OPEN, square)
            & (classes == n)
            for n in range(count)
        ],
        0,
    )
    nearest = ndimage.distance_transform_edt(~wide, return_distances=False, return_indices=True)
    return np.asarray(classes[*nearest], np.uint8)


def _breaks(values: Array, count: int) -> Array:
    """Between classes, by k-means. The rarest values do not get a class to themselves."""
    low, high = np.percentile(values, [1, 99])
    values, centres = values.clip(low, high), np.linspace(low, high, 2 * count + 1)[1::2]
    for _ in range(50):
        classes = np.digitize(values, (centres[1:] + centres[:-1]) / 2)
        sizes = np.bincount(classes, minlength=count)
        centres = np.where(
            sizes, np.bincount(classes, values, count) / np.maximum(sizes, 1), centres
        )
    return np.asarray((centres[1:] + centres[:-1]) / 2)
