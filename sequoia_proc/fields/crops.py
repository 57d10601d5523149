"""Each plot's own raster, cut from a map."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.fields.statistics import Outline, outlines_on
from sequoia_proc.io.files import file_name
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import Layer, Window, shifted, size_of
from sequoia_proc.io.writing import write_layer
from sequoia_proc.mapping.masks import inside_shapes
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.output import replacing
from sequoia_proc.sources.opening import Opened


def write_crops(
    folder: Path, maps: Sequence[tuple[str, Opened]], outlines: Boundaries, force: bool
) -> list[str]:
    """Write `<map>/<plot>.tif`, with no data outside each outline. Returns notes for the user."""
    names = outlines.names()
    crops = {
        f"{file_name(label)}/{file_name(name)}.tif": _cropped(plot, name)
        for label, image in maps
        if not image.layer.provenance.stages
        for name, plot in zip(
            names, outlines_on(image.layer, outlines, image.source.path), strict=True
        )
        if min(size_of(plot.window))
    }
    if len({file_name(name).casefold() for name in names}) < len(names):
        raise InputError(f"Two plots of {outlines.path} would get one file's name. Rename one.")
    paths = [image.source.path for _, image in maps]
    with replacing(folder, "rasters of plots", crops, {}, paths, force=force) as out:
        for _ in run_whole(
            lambda name: write_layer(out.staged(name), crops[name]), [*crops], "Crops"
        ):
            pass
    return out.notes


def _cropped(plot: Outline, name: str) -> Layer:
    top, left = (part.start for part in plot.window)
    place = plot.place.moved(top, left)

    def read(window: Window) -> Array:
        pixels = plot.layer.read(shifted(window, top, left))
        return np.where(inside_shapes([plot.shape], place, window), pixels, np.nan)

    known = replace(plot.layer.provenance, capture=name)
    return Layer(size_of(plot.window), plot.layer.bands, read, known, place)
