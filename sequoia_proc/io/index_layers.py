"""An index of any layer that has its bands."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.indices import Index, compute_index, find_index
from sequoia_proc.io.raster import RGB, Layer, Provenance, Window

_COLOURS = ("red", "green", "blue")
_MOST_REFLECTANCE = 1.2


def spectral_names(bands: Sequence[str]) -> tuple[str, ...]:
    """What formulas call them. A photo's channels stand in for the visible bands."""
    return _COLOURS if tuple(bands) == RGB else tuple(bands)


def lacking_bands(bands: Sequence[str], index: Index) -> list[str]:
    return [band for band in index.bands if band not in spectral_names(bands)]


def index_provenance(known: Provenance, bands: Sequence[str], index: Index) -> Provenance:
    return replace(
        known,
        formula=str(index) if str(index) != index.name else None,
        scale="colour" if tuple(bands) == RGB else known.scale,
    )


def as_index(layer: Layer, name: str | None) -> Layer:
    """An index of a layer's bands; the layer itself if it is that index, or if none is named."""
    if name is None or layer.bands == ((index := find_index(name)).name,):
        return layer

    def read(window: Window) -> Array:
        named = dict(zip(spectral_names(layer.bands), layer.read(window), strict=True))
        return compute_index(name, named)[None]

    known = index_provenance(layer.provenance, layer.bands, index)
    return replace(layer, bands=(index.name,), read=read, provenance=known, read_reduced=None)


def unfit_for(layer: Layer, index: Index, *, any_level: bool = False) -> str | None:
    """Why this index cannot be taken of a layer, to follow the file's name in a message."""
    known = layer.provenance
    if absent := lacking_bands(layer.bands, index):
        remedy = (
            f"Take it from the raw frames with `sequoia-proc index {index.name}`, and map those."
            if known.calibration and len(layer.bands) == 1
            else "Give a source with that band, or name its bands with --bands."
        )
        held = ", ".join(layer.bands)
        return f"has no {absent[0]} band, which {index.name} needs; it holds {held}. {remedy}"
    if index.ratio or any_level or layer.bands == RGB:
        return None
    if known.scale in ("relative", "uncalibrated"):
        return (
            f"is not calibrated to reflectance, which {index.name} needs. Make it again with a "
            f"panel, or choose a ratio index such as ndvi."
        )
    if not known.scale and (level := _usual_level(layer, index)) > _MOST_REFLECTANCE:
        return (
            f"holds values around {level:.4g}, and {index.name} needs reflectance from 0 to 1. "
            "Give --scale, such as 0.0001."
        )
    return None


def _usual_level(layer: Layer, index: Index) -> float:
    """Of its brightest band, along a few rows."""
    rows = np.linspace(0, layer.shape[0] - 1, 7).astype(int).tolist()
    sample = np.hstack([layer.read((slice(r, r + 1), layer.whole[1])) for r in rows])
    valid = sample[layer.bands.index(index.bands[-1])]
    valid = valid[np.isfinite(valid)]
    return float(np.median(valid)) if valid.size else 0.0


def vigour_index(bands: Sequence[str]) -> str | None:
    """What tells crop from soil in a layer of several bands."""
    return "exg" if tuple(bands) == RGB else "ndvi" if {"red", "nir"} <= {*bands} else None


def as_one_band(layer: Layer, path: Path, name: str | None = None) -> Layer:
    """The index that is named, or else the layer's only band or its `vigour_index`."""
    name = name or vigour_index(layer.bands)
    if not name and len(layer.bands) > 1:
        raise InputError(
            f"{path} holds {', '.join(layer.bands)}. Give a map of one index, or name its bands "
            f"with --bands."
        )
    if (
        name
        and layer.bands != (find_index(name).name,)
        and (why := unfit_for(layer, find_index(name)))
    ):
        raise InputError(f"{path} {why}")
    return as_index(layer, name)
