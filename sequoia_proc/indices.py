"""Vegetation indices, as rows of one table."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from sequoia_proc import formulas
from sequoia_proc.constants import BANDS, band_name
from sequoia_proc.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from sequoia_proc.arrays import Array

_NORMALISED, _ANY = (-1.0, 1.0), (-math.inf, math.inf)
_RESERVED = re.compile(r"[rgb]|stage|confidence|views|reflectance|band\d+")


@dataclass(frozen=True)
class Index:
    """A `formula` of band names. `bounds` are the least and the most that it can be."""

    name: str
    formula: str
    bounds: tuple[float, float] = _ANY

    def __str__(self) -> str:
        """As it is typed."""
        return self.name if self.name in INDICES else f"{self.name}={self.formula}"

    @cached_property
    def _term(self) -> formulas.Term:
        return formulas.parse(self.formula)

    @cached_property
    def bands(self) -> tuple[str, ...]:
        """From the shortest wavelength."""
        return tuple(filter(formulas.bands_in(self._term).__contains__, BANDS))

    @cached_property
    def ratio(self) -> bool:
        """Whether a factor common to all bands leaves it unchanged, so that it needs no panel."""
        import numpy as np

        trial = np.sin(np.arange(64.0 * len(self.bands)) ** 2).reshape(-1, 64) * 0.49 + 0.5
        dim, bright = (self.of([*level * trial]) for level in (0.03, 7))
        return np.allclose(dim, bright, rtol=1e-6, atol=1e-12, equal_nan=True)

    def of(self, bands: Sequence[Array], out: Array | None = None) -> Array:
        """From float arrays of `bands`, none of them negative. NaN where it divides by zero."""
        import numpy as np  # late, since the command line lists the table in its help

        term = self._term if isinstance(self._term, tuple) else ("positive", (self._term,))
        named = dict(zip(self.bands, bands, strict=True))
        with np.errstate(all="ignore"):
            values = np.asarray(formulas.evaluate(term, named, out))
        if (infinite := np.isinf(values)).any():
            values[infinite] = np.nan
        return values


# docs/method.md has the source of each.
INDICES = {
    index.name: index
    for index in (
        Index("ndvi", "(nir - red) / (nir + red)", _NORMALISED),
        Index("ndre", "(nir - red_edge) / (nir + red_edge)", _NORMALISED),
        Index("gndvi", "(nir - green) / (nir + green)", _NORMALISED),
        Index("ngrdi", "(green - red) / (green + red)", _NORMALISED),
        Index("cigreen", "(nir - green) / green", (-1, math.inf)),
        Index("cire", "(nir - red_edge) / red_edge", (-1, math.inf)),
        Index("rvi", "nir / red", (0, math.inf)),
        Index("osavi", "(nir - red) / (nir + red + 0.16)", (-1.16, 1.16)),
        Index("savi", "1.5 * (nir - red) / (nir + red + 0.5)", (-1.5, 1.5)),
        Index("msavi", "nir + 0.5 - sqrt((nir - 0.5)^2 + 2 * red)", (-1.01, 1.01)),
        Index("evi", "2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)"),
        Index("evi2", "2.5 * (nir - red) / (nir + 2.4 * red + 1)", (-2.5, 2.5)),
        Index("mcari", "(red_edge - red - 0.2 * (red_edge - green)) * red_edge / red"),
        Index("mtci", "(nir - red_edge) / (red_edge - red)"),
        Index("psri", "(red - blue) / red_edge"),
        Index("exg", "(2 * green - red - blue) / (red + green + blue)"),
        Index("gli", "(2 * green - red - blue) / (2 * green + red + blue)", _NORMALISED),
        Index("vari", "(green - red) / (green + red - blue)"),
        Index("gcc", "green / (red + green + blue)", (0, 1)),
        Index("tgi", "95 * (green - red) + 60 * (red - blue)"),
    )
}


@lru_cache(maxsize=64)
def find_index(typed: str) -> Index:
    """By its name, or as `NAME=FORMULA`."""
    name, is_own, formula = (part.strip() for part in typed.lower().partition("="))
    known = INDICES.get(re.sub(r"[\s_-]", "", name))
    if not is_own:
        if known:
            return known
        raise InputError(
            f"'{typed}' is not a known index. Choose from {', '.join(INDICES)}, or give "
            f"NAME=FORMULA."
        )
    if (
        known
        or band_name(name)
        or _RESERVED.fullmatch(name)
        or not re.fullmatch(r"[a-z]\w{0,30}", name)
    ):
        raise InputError(f"An index cannot be called '{name}'. Give it a new name, such as mine.")
    if not (index := Index(name, formula)).bands:
        raise InputError(f"The formula of {name} has no band in it. Use {', '.join(BANDS)}.")
    return index


def find_indices(typed: str | Sequence[str]) -> list[Index]:
    """Several, as a list or with commas between."""
    text = typed if isinstance(typed, str) else ",".join(typed)
    parts = [""]
    for piece in text.split(","):
        is_open = parts[-1].count("(") > parts[-1].count(")")
        parts[-1:] = [f"{parts[-1]},{piece}"] if is_open else [parts[-1], piece]
    indices = [*dict.fromkeys(map(find_index, [*filter(str.strip, parts)] or [""]))]
    if len({index.name for index in indices}) < len(indices):
        raise InputError(f"Two formulas in '{text}' have one name. Rename one.")
    return indices


def compute_index(
    name: str, reflectance: Mapping[str, ArrayLike], out: Array | None = None
) -> Array:
    """A vegetation index, by its formula in docs/method.md.

    Args:
        name: One of `INDICES` in any letter case, or `NAME=FORMULA`.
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
