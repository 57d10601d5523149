"""Vegetation indices, as rows of one table."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sequoia_proc.errors import InputError

if TYPE_CHECKING:
    from sequoia_proc.arrays import Array


@dataclass(frozen=True)
class Index:
    """`parts` turns `bands`, in that order, into a numerator and a denominator.

    A `ratio` index is unchanged by a factor common to all bands, so it needs no panel.
    """

    name: str
    bands: tuple[str, ...]
    ratio: bool
    parts: Callable[..., tuple[Array, Array]]


def _normalised(low: Array, high: Array) -> tuple[Array, Array]:
    return high - low, high + low


def _excess(low: Array, high: Array) -> tuple[Array, Array]:
    return high - low, low


INDICES = {
    index.name: index
    for index in (
        Index("ndvi", ("red", "nir"), True, _normalised),
        Index("ndre", ("red_edge", "nir"), True, _normalised),
        Index("gndvi", ("green", "nir"), True, _normalised),
        Index("ngrdi", ("red", "green"), True, _normalised),
        Index("cigreen", ("green", "nir"), True, _excess),
        Index("cire", ("red_edge", "nir"), True, _excess),
        Index("rvi", ("red", "nir"), True, lambda red, nir: (nir, red)),
        Index("osavi", ("red", "nir"), False, lambda red, nir: (nir - red, nir + red + 0.16)),
        Index("savi", ("red", "nir"), False, lambda r, n: (1.5 * (n - r), n + r + 0.5)),
        Index("evi2", ("red", "nir"), False, lambda r, n: (2.5 * (n - r), n + 2.4 * r + 1)),
    )
}


def find_index(name: str) -> Index:
    index = INDICES.get(re.sub(r"[\s_-]", "", name.lower()))
    if index is None:
        raise InputError(f"'{name}' is not a known index. Choose from {', '.join(INDICES)}.")
    return index


def compute_index(name: str, reflectance: Mapping[str, Array], out: Array | None = None) -> Array:
    """An index from arrays by band name; NaN where its denominator is zero."""
    import numpy as np  # late, since the command line lists the table in its help

    index = find_index(name)
    bands = [np.asarray(reflectance[band]) for band in index.bands]
    signed = (own if own.dtype.kind == "f" else own.astype(np.float32) for own in bands)
    numerator, denominator = index.parts(*signed)
    with np.errstate(divide="ignore", invalid="ignore"):
        values: Array = np.divide(numerator, denominator, out=out)
    if not denominator.all():
        values[denominator == 0] = np.nan
    return values
