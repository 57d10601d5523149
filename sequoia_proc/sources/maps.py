"""Opening georeferenced maps, and telling them apart."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reading import open_raster
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.sources.finding import QUALITY, Listing, find_sources
from sequoia_proc.sources.opening import Opened, open_all
from sequoia_proc.sources.stacks import stacked


def open_maps(listings: Sequence[Listing], decoding: Decoding) -> tuple[list[Opened], list[str]]:
    """Maps that are named apart may show the same flight, as when two are compared."""
    opened, faults = dict[Path, Opened](), [why for found in listings for why in found.left_out]
    for found in listings:
        try:
            images, unreadable = open_all(found.sources, decoding)
        except FrameError as error:
            images, unreadable = [], [str(error)]
        opened |= {image.source.path: image for image in images}
        faults += unreadable
    placed = [image for image in opened.values() if image.layer.place and image.layer.pixel_m]
    faults += [
        f"{path} has no coordinate system of the Earth in its tags. Assign one in "
        "a GIS, name a map's .tif or, for frames, make a map first: sequoia-proc mosaic"
        for path, image in opened.items()
        if not (image.layer.place and image.layer.pixel_m)
    ]
    if not placed:
        raise InputError(faults[-1])
    return placed, faults


def labels_of(maps: Sequence[Opened]) -> list[str]:
    """Their names, with as many folders as it takes where two would give rows that are alike."""
    alike = defaultdict(list)
    for image in maps:
        alike[image.source.path.stem, bool(image.layer.provenance.stages)].append(image.source.path)
    labels: dict[Path, str] = {}
    for (stem, _), paths in alike.items():
        shared = len(Path(os.path.commonpath(paths)).parts)
        labels |= {path: "/".join(path.parts[shared:]) or stem for path in paths}
    return [labels[image.source.path] for image in maps]


def quality_of(image: Opened) -> Layer | None:
    """The coarse map of errors that `mosaic` wrote with it, if that is still beside it."""
    with suppress(FrameError):
        quality = open_raster(image.source.path.parent / QUALITY / image.source.path.name)
        if quality.provenance == image.layer.provenance:
            return Layer.of(quality.load())
    return None


def open_map(path: Path, lineage: Lineage, decoding: Decoding) -> Opened:
    """The one map that a command works on."""
    maps, _ = open_maps([find_sources(path, lineage)], decoding)
    if len(joined := stacked(maps)) > 1:
        raise InputError(
            f"{path} holds {len(joined)} maps. Name one, such as {maps[-1].source.path}."
        )
    return joined[0][0]
