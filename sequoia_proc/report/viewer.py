"""What `viewer.html` needs to show maps that pan, zoom and tell the value under a click."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.crs import WGS84, crs_name, reprojected
from sequoia_proc.io.raster import RGB, Raster
from sequoia_proc.io.writing import to_bytes
from sequoia_proc.report.colours import (
    NO_DATA,
    close_stretch,
    colour_table,
    coloured,
    stops_for,
    stretch,
)
from sequoia_proc.report.page import picture_uri


def picture_of(small: Raster) -> Array:
    """A photo map as it is, one band stretched to its values, and a stack with plants in red."""
    if len(small.bands) == 1:
        return coloured(small.pixels[0], *close_stretch(small.pixels[0]), stops_for(small.bands[0]))
    planes = np.dstack([*small.pixels])
    if small.bands != RGB:
        wanted = [band for band in ("nir", "red", "green") if band in small.bands]
        order = wanted if len(wanted) == 3 else (small.bands[::-1] * 2)[:3]
        planes = np.dstack([small.band(band) / stretch([small.band(band)], 1)[1] for band in order])
        planes = planes.clip(0) ** 0.6
    return np.where(np.isnan(planes), np.uint8(NO_DATA), to_bytes(planes))


def viewer(maps: Sequence[Raster], labels: Sequence[str]) -> dict[str, Any]:
    """For small maps on one north-up grid in metres. Those of one band share a colour scale."""
    grid, (rows, columns) = maps[0].place, maps[0].pixels.shape[1:]
    assert grid
    corners = grid.centres(np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)]) - 0.5)
    shared = {
        band: stretch(small.pixels for small in maps if small.bands == (band,))
        for band in {small.bands[0] for small in maps}
    }
    return {
        "size": [columns, rows],
        "pixel_m": grid.transform[0],
        "crs": crs_name(grid.crs),
        "corners": corners.tolist(),
        "degrees": reprojected(corners, grid.crs, WGS84).tolist(),
        "maps": [
            _shown(small) | {"label": label, "shared": shared[small.bands[0]]}
            for small, label in zip(maps, labels, strict=True)
        ],
    }


def _shown(small: Raster) -> dict[str, Any]:
    """One band travels as 255 levels, which the page colours. Level 0 is no data."""
    if len(small.bands) > 1:
        return {"picture": picture_uri(picture_of(small))}
    band, plane = small.bands[0], small.pixels[0]
    low, high = stretch([plane], 0.01)
    levels = np.nan_to_num(((plane - low) * (254 / (high - low))).clip(0, 254) + 1.5).astype("u1")
    return {
        "band": band,
        "levels": picture_uri(levels, ".png"),
        "range": (low, high),
        "own": close_stretch(plane),
        "colours": colour_table(stops_for(band)).tobytes().hex(),
    }
