"""Stages drawn over the frames and maps that the patches came from."""

import json
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from classify.data.samples import Samples
from classify.data.splits import image_keys
from classify.data.stages import UNKNOWN, Stages
from sequoia_proc import altitude
from sequoia_proc.arrays import Array
from sequoia_proc.io.files import file_name
from sequoia_proc.io.raster import Layer, Raster, windows
from sequoia_proc.io.writing import write_layer
from sequoia_proc.report.colours import coloured, ordered_colours
from sequoia_proc.report.page import write_picture

_MAP_WIDTH, _FRAME_WIDTH = 1200, 480
_LEGEND_LINE = 22
_MOST_PIXELS_READ = 8_000_000


def sample_picture(samples: Samples, row: int) -> Array:
    pixels: Array = samples.pixels(np.array([row]))[0]
    if samples.input_spec.is_photo:
        return np.moveaxis(pixels, 0, -1)
    return cv2.resize(coloured(pixels[-1]), (200, 200), interpolation=cv2.INTER_NEAREST)


@dataclass(frozen=True, eq=False)
class Staged:
    """The patches of one raster. `cells` are their (row, col) and `corners` their (top, left).

    `numbers` are their places in the order of stages, from 1; 0 for unknown.
    """

    first_row: int
    cells: Array
    corners: Array
    numbers: Array
    confidence: Array


def staged_rasters(table: pd.DataFrame, stages: Stages) -> dict[str, Staged]:
    """Each raster that has several patches, by the name of its picture."""
    places = table[["row", "col", "top", "left"]].to_numpy(int, na_value=0)
    numbers = stages.numbers(table["stage"]) + 1
    columns = places[:, :2], places[:, 2:], numbers, table["confidence"].to_numpy()
    keys, found = image_keys(table), dict[str, Staged]()
    for rows in table.groupby("path", sort=False).indices.values():
        if len(rows) > 1:
            parts = [file_name(part) for part in keys.iloc[int(rows[0])].split("/") if part]
            stem = "/".join(["pictures", *dict.fromkeys(parts)])
            staged = Staged(int(rows[0]), *(column[rows] for column in columns))
            found[stem if stem not in found else f"{stem}-{len(found)}"] = staged
    return found


def draw_stages(path: Path, layer: Layer, patches: Staged, side: int, stages: Stages) -> None:
    """A picture of one raster in grey, with its patches tinted by stage and a legend."""
    ratio = min(1.0, (_MAP_WIDTH if layer.place else _FRAME_WIDTH) / max(layer.shape))
    ground = _in_grey(layer, ratio)
    tint, palette = ground.copy(), [(70, 70, 70), *ordered_colours(len(stages.names)).tolist()]
    boxes = (np.hstack([patches.corners, patches.corners + side]) * ratio).round().astype(int)
    for (top, left, bottom, right), number in zip(
        boxes.tolist(), patches.numbers.tolist(), strict=True
    ):
        cv2.rectangle(tint, (left, top), (right - 1, bottom - 1), palette[number], cv2.FILLED)
    width, shares = max(ground.shape[1], 240), np.bincount(patches.numbers) / len(boxes)
    legend = [
        _legend_line(f"{name}: {share:.0%}", tuple(colour), width)
        for name, share, colour in zip((UNKNOWN, *stages.names), shares, palette, strict=False)
        if share
    ]
    blended = cv2.addWeighted(ground, 0.45, tint, 0.55, 0)
    padded = np.pad(blended, ((0, 4), (0, width - ground.shape[1]), (0, 0)), constant_values=255)
    write_picture(path, np.vstack([padded, *legend]))


def _in_grey(layer: Layer, ratio: float) -> Array:
    """Its last band at `ratio` of its size, as RGB."""
    shape = altitude.shrunk(layer.shape, ratio)
    small = altitude.resized(layer, shape)
    step = max(1, int(_MOST_PIXELS_READ / layer.shape[1] * ratio))
    values = np.vstack([small.read(part)[-1] for part in windows(shape, (step, shape[1]))])
    gaps, known = np.isnan(values), cv2.patchNaNs(values.clip(-1, 2), 0)
    grey = cv2.normalize(known, np.empty(0), 40, 220, cv2.NORM_MINMAX, cv2.CV_8U)
    grey[gaps] = 255  # dark would pass for unknown
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)


@lru_cache(maxsize=256)  # setting text takes longer than the rest of a picture
def _legend_line(text: str, colour: tuple[int, ...], width: int) -> Array:
    line = Image.new("RGB", (width, _LEGEND_LINE), "white")
    pen = ImageDraw.Draw(line)
    pen.rectangle((6, 1, 22, 17), colour)
    pen.text((30, 1), text, "black", font_size=15)
    return np.asarray(line)


def write_stage_map(path: Path, source: Layer, patches: Staged, side: int, stages: Stages) -> None:
    """For a georeferenced source, a GeoTIFF with one pixel for each patch."""
    if not source.place:
        return
    cells, corners = patches.cells, patches.corners
    stride = int(corners.max() // cells.max()) if cells.max() else side
    grid = np.full((2, *(cells.max(0) + 1)), np.nan, np.float32)
    grid[:, *cells.T] = patches.numbers, patches.confidence
    inset = (side - stride) / 2
    place = source.place.moved(inset, inset).resized((stride, stride), (1, 1))
    known = replace(source.provenance, stages=json.dumps(stages.names))
    write_layer(path, replace(Layer.of(Raster(grid, ("stage", "confidence"), known)), place=place))
