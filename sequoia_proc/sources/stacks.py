"""Maps that have a file for each band, as Pix4D and DJI Terra write them, as stacks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BANDS
from sequoia_proc.io.raster import Window
from sequoia_proc.sources.opening import Opened

_BAND_WORD = re.compile(r"[ _-]?(blue|green|red[ _-]?edge|red|nir)(?!.*(blue|green|red|nir))", re.I)


def stacked(images: Sequence[Opened]) -> list[tuple[Opened, list[Path]]]:
    """Each image with its files. Maps of one band are joined if they have one grid, and names that
    differ only in the band."""
    groups = defaultdict(list)
    for image in images:
        layer, path = image.layer, image.source.path
        is_band = layer.place and len(layer.bands) == 1 and layer.bands[0] in BANDS
        groups[(_without_band(path), layer.shape, layer.place) if is_band else path].append(image)
    return [
        (_joined(group), [path for image in group for path in image.source.files])
        for group in groups.values()
    ]


def _without_band(path: Path) -> Path:
    return path.with_stem(_BAND_WORD.sub("", path.stem) or "stack")


def _joined(group: Sequence[Opened]) -> Opened:
    first = group[0]
    if len(group) == 1:
        return first

    def read(window: Window) -> Array:
        return np.concatenate([image.layer.read(window) for image in group])

    layer = replace(first.layer, bands=tuple(image.layer.bands[0] for image in group), read=read)
    source = replace(first.source, relative=_without_band(first.source.relative))
    return replace(first, source=source, layer=layer)
