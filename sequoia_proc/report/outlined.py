"""A picture of a map with labelled outlines on it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import Layer
from sequoia_proc.mapping.grids import around, overview
from sequoia_proc.mapping.masks import inside_shapes
from sequoia_proc.report.colours import GREY_STOPS, INDEX_STOPS, colour_table, coloured, stretch
from sequoia_proc.report.page import write_picture

_LEAST_SIDE, _MOST_SIDE, _PX_PER_LABEL = 1200, 5000, 24


def write_outlined(
    path: Path,
    layer: Layer,
    crs: str,
    shapes: Array,
    labels: Sequence[str],
    classes: Array | None = None,
) -> None:
    """`layer` has one band, and `shapes` are in `crs`. It is large enough for the labels to fit.

    Shapes that have `classes` are tinted by those, over the map in grey.
    """
    places = shapely.get_coordinates(shapes)
    width_m = np.median(2 * shapely.area(shapes) / shapely.length(shapes))
    side = int(
        np.clip(np.ptp(places, axis=0).max() / width_m * _PX_PER_LABEL, _LEAST_SIDE, _MOST_SIDE)
    )
    grid, shape = around(places, layer, crs, side)
    values = overview(layer, grid, shape).pixels[0]
    rgb = coloured(values, *stretch([values]), INDEX_STOPS if classes is None else GREY_STOPS)
    top = -1 if classes is None else int(classes.max())
    for number in range(top + 1):
        inside = inside_shapes(
            shapes[classes == number], grid, (slice(0, shape[0]), slice(0, shape[1]))
        )
        rgb[inside] = 0.3 * rgb[inside] + 0.7 * colour_table()[255 * number // top]
    picture = Image.fromarray(rgb)
    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(15 if classes is None else 22)
    drawn = shapely.transform(shapes, grid.pixels_at)
    for ring in shapely.get_rings(shapely.get_parts(drawn)):
        pen.line(shapely.get_coordinates(ring).ravel().tolist(), "#e6194b", 2)
    middles = shapely.get_coordinates(shapely.point_on_surface(drawn)).tolist()
    for label, middle in zip(labels, middles, strict=True):
        pen.text(
            middle,
            " ".join(label.split())[:20],
            "white",
            font,
            "mm",
            stroke_width=2,
            stroke_fill="black",
        )
    write_picture(path, np.asarray(picture))
