"""Vegetation indices, as rows of one table."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sequoia_proc.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from sequoia_proc.arrays import Array


@dataclass(frozen=True)
class Index:
    """`parts` turns `bands`, in that order, into a numerator and a denominator.

    A `ratio` index is unchanged by a factor common to all bands, so it needs no panel.
    `bounds` are the least and the most that it can be.
    """

    name: str
    bands: tuple[str, ...]
    ratio: bool
    parts: Callable[..., tuple[Array, Array]]
    bounds: tuple[float, float] = (-1.0, 1.0)

    def of(self, bands: Sequence[Array], out: Array | None = None) -> Array:
        """From float arrays of `bands`, none of them negative. NaN where it divides by zero."""
        import numpy as np  # late, since the command line lists the table in its help

        numerator, denominator = self.parts(*bands)
        with np.errstate(divide="ignore", invalid="ignore"):
            values: Array = np.asarray(np.divide(numerator, denominator, out=out))
        if not denominator.all():
            values[denominator == 0] = np.nan
        return values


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
        Index("cigreen", ("green", "nir"), True, _excess, (-1, math.inf)),
        Index("cire", ("red_edge", "nir"), True, _excess, (-1, math.inf)),
        Index("rvi", ("red", "nir"), True, lambda red, nir: (nir, red), (0, math.inf)),
        Index(
            "osavi",
            ("red", "nir"),
            False,
            lambda red, nir: (nir - red, nir + red + 0.16),
            (-1.16, 1.16),
        ),
        Index(
            "savi", ("red", "nir"), False, lambda r, n: (1.5 * (n - r), n + r + 0.5), (-1.5, 1.5)
        ),
        Index(
            "evi2",
            ("red", "nir"),
            False,
            lambda r, n: (2.5 * (n - r), n + 2.4 * r + 1),
            (-2.5, 2.5),
        ),
    )
}


def find_index(name: str) -> Index:
    index = INDICES.get(re.sub(r"[\s_-]", "", name.lower()))
    if index is None:
        raise InputError(f"'{name}' is not a known index. Choose from {', '.join(INDICES)}.")
    return index


def compute_index(
    name: str, reflectance: Mapping[str, ArrayLike], out: Array | None = None
) -> Array:
    """A vegetation index, by its formula in docs/method.md.

    Args:
        name: One of `INDICES`, in any letter case.
        reflectance: Arrays or plain numbers by band name, such as `red` and `nir`.
        out: An array to write the result into.

    Returns:
        The index, in the shape of the bands. It is NaN where its denominator is zero, and where
        a band is negative, as noise makes it in deep shadow.

    Raises:
        InputError: If the index is not known, or one of its bands is not given.
    """
    import numpy as np

    index = find_index(name)
    if absent := [band for band in index.bands if band not in reflectance]:
        raise InputError(f"{index.name} needs the {absent[0]} band. Give {', '.join(index.bands)}.")
    stored = [np.asarray(reflectance[band]) for band in index.bands]
    bands = [np.where(band < 0, np.float32(np.nan), band) for band in stored]
    return index.of(bands, out)[()]
