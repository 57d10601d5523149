"""Stages drawn over the frames and maps that the patches came from."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from classify.samples import Samples
from classify.stages import UNKNOWN, Stages
from sequoia_proc import altitude
from sequoia_proc.arrays import Array
from sequoia_proc.raster import Layer, Raster
from sequoia_proc.raster.value import windows
from sequoia_proc.raster.writing import write_layer
from sequoia_proc.report.colours import coloured, ordered_colours
from sequoia_proc.report.page import write_picture

_MAP_WIDTH, _FRAME_WIDTH = 1200, 480
_LEGEND_LINE = 22


def sample_picture(samples: Samples, row: int) -> Array:
    pixels: Array = samples.pixels(np.array([row]))[0]
    if samples.look.is_photo:
        return np.moveaxis(pixels, 0, -1)
    return cv2.resize(coloured(pixels[-1]), (200, 200), interpolation=cv2.INTER_NEAREST)


def stage_numbers(patches: pd.DataFrame, stages: Stages) -> Array:
    """Each patch's place in the order of stages, from 1; 0 for unknown."""
    numbers = {name: number for number, name in enumerate(stages.names, 1)}
    return patches["stage"].map(numbers).fillna(0).to_numpy(int)


def draw_stages(path: Path, layer: Layer, patches: pd.DataFrame, side: int, stages: Stages) -> None:
    """A picture of one raster in grey, with its patches tinted by stage and a legend."""
    ratio = min(1.0, (_MAP_WIDTH if layer.place else _FRAME_WIDTH) / max(layer.shape))
    shape = altitude.shrunk(layer.shape, ratio)
    small = altitude.resized(layer, shape)
    step = max(1, int(1000 * ratio))
    values = np.vstack([small.read(part)[-1] for part in windows(shape, (step, shape[1]))])
    grey = cv2.normalize(
        np.nan_to_num(values.clip(-1, 2)), np.empty(0), 40, 220, cv2.NORM_MINMAX, cv2.CV_8U
    )
    grey[np.isnan(values)] = 255  # dark would pass for unknown
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    tint, palette = picture.copy(), np.vstack([[70, 70, 70], ordered_colours(len(stages.names))])
    corners = patches[["top", "left"]].to_numpy(float)
    boxes = (np.hstack([corners, corners + side]) * ratio).round().astype(int).tolist()
    numbers = stage_numbers(patches, stages)
    for (top, left, bottom, right), number in zip(boxes, numbers.tolist(), strict=True):
        tint[top:bottom, left:right] = palette[number]
    shown = np.unique(numbers).tolist()
    legend = Image.new("RGB", (max(shape[1], 240), _LEGEND_LINE * len(shown) + 6), "white")
    pen = ImageDraw.Draw(legend)
    for line, number in enumerate(shown):
        top, name = 5 + line * _LEGEND_LINE, (UNKNOWN, *stages.names)[number]
        pen.rectangle((6, top, 22, top + 16), tuple(palette[number].tolist()))
        pen.text((30, top), f"{name}: {(numbers == number).mean():.0%}", "black", font_size=15)
    blended = cv2.addWeighted(picture, 0.45, tint, 0.55, 0)
    padded = np.pad(blended, ((0, 0), (0, legend.width - shape[1]), (0, 0)), constant_values=255)
    write_picture(path, np.vstack([padded, np.asarray(legend)]))


def write_stage_map(
    path: Path, source: Layer, patches: pd.DataFrame, side: int, stages: Stages
) -> None:
    """For a georeferenced source, a GeoTIFF with one pixel for each patch."""
    if not source.place:
        return
    cells, corners = patches[["row", "col"]].to_numpy(int), patches[["top", "left"]].to_numpy(int)
    stride = int(corners.max() // cells.max()) if cells.max() else side
    grid = np.full((2, *(cells.max(0) + 1)), np.nan, np.float32)
    grid[:, *cells.T] = stage_numbers(patches, stages), patches["confidence"].to_numpy()
    inset = (side - stride) / 2
    place = source.place.moved(inset, inset).resized((stride, stride), (1, 1))
    known = replace(source.provenance, stages=json.dumps(stages.names))
    write_layer(path, replace(Layer.of(Raster(grid, ("stage", "confidence"), known)), place=place))
