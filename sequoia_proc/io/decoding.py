"""From the numbers that a file stores to the values that they stand for."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BandNames
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.indices import INDICES
from sequoia_proc.io.background import Background
from sequoia_proc.io.conventions import stated_name
from sequoia_proc.io.gdal import damage_named, open_dataset
from sequoia_proc.io.raster import RGB, Window

_FILL_VALUES = (-9999, -10000, -32767, -32768)  # often used without being declared
_MOST_INTEGER_SCALE = 0.1
_ROUNDING = 1e-2  # what a scale typed with few digits can take a value past its bounds by


@dataclass(frozen=True)
class Decoding:
    """What the user says of other programs' rasters, for files that do not say it themselves.

    value = stored * `scale` + `offset`. `nodata` is a stored value; giving it, even as NaN, turns
    off the search for an undeclared background. `bands` are their names.
    """

    scale: float | None = None
    offset: float = 0.0
    nodata: float | None = None
    bands: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        scale: float | None = None,
        offset: float = 0.0,
        nodata: float | None = None,
        bands: BandNames = None,
    ) -> Self:
        """From the options of the same names."""
        if offset and scale is None:
            raise InputError("--offset needs --scale. Give --scale 1 if the values need no factor.")
        typed = re.split("[,;]", bands) if isinstance(bands, str) else bands or ()
        names = tuple(stated_name(name) or name.strip().lower() for name in typed)
        if "" in names or len(set(names)) < len(names):
            raise InputError(f"--bands: cannot use '{bands}'. Name each band once, as in red,nir.")
        return cls(scale, offset, nodata, names)


AS_TAGGED = Decoding()


def sampled_values(dataset: Any, index: int, side: int = 16) -> Array:
    """A few valid stored values from all over one band of an open file."""
    shape = tuple(min(size, side) for size in dataset.shape)
    sample = dataset.read(index, out_shape=shape, masked=True).compressed().astype(float)
    return np.asarray(sample[np.isfinite(sample) & (sample > _FILL_VALUES[0])])


@dataclass(frozen=True, eq=False)
class Decoder:
    """Reads windows of one file. The arrays are (band, 1, 1). `alpha` numbers its alpha band."""

    path: Path
    indexes: list[int]
    scales: Array
    offsets: Array
    bounds: dict[int, tuple[float, float]]
    nodata: float | None
    alpha: int | None
    background: Background | None

    @classmethod
    def of(
        cls,
        path: Path,
        dataset: Any,
        bands: dict[int, str],
        alpha: int | None,
        decoding: Decoding | None,
        background: Background | None,
    ) -> Self:
        """`bands` names the band numbers to read, and `decoding` is None for our own files.

        Raises `FrameError` if the user must give a scale.
        """
        if decoding is None:
            scale = np.full((1, 1, 1), 1 / 255 if dataset.dtypes[0] == "uint8" else 1, np.float32)
            return cls(path, list(bands), scale, 0 * scale, {}, None, alpha, None)
        fills = [decoding.nodata, *([] if background is None else background.value.ravel())]
        scaling = np.array(
            [_scaling(path, dataset, *band, decoding, fills) for band in bands.items()], np.float32
        )
        names = list(bands.values())
        bounds = {at: INDICES[name].bounds for at, name in enumerate(names) if name in INDICES}
        scales, offsets = scaling.T[..., None, None]
        return cls(path, list(bands), scales, offsets, bounds, decoding.nodata, alpha, background)

    def __call__(self, window: Window) -> Array:
        where = tuple((part.start, part.stop) for part in window)
        with damage_named(self.path), open_dataset(self.path) as dataset:
            stored = dataset.read(self.indexes, window=where)
            if stored.dtype.kind == "f":
                missing = (stored <= _FILL_VALUES[0]) | np.isinf(stored)
            else:
                missing = np.isin(stored, _FILL_VALUES)
            for value in (self.nodata, dataset.nodata):
                if value is not None and not math.isnan(value):
                    missing |= stored == value
            if [flag.name for flag in dataset.mask_flag_enums[0]] == ["per_dataset"]:
                missing |= dataset.read_masks(1, window=where) == 0
            if self.alpha:
                missing |= dataset.read(self.alpha, window=where) == 0
        if self.background:
            missing |= self.background.within(stored, window)
        with np.errstate(over="ignore"):
            pixels: Array = stored.astype(np.float32, copy=False)
        pixels[missing] = np.nan
        if (self.scales != 1).any() or self.offsets.any():
            pixels = pixels * self.scales + self.offsets
        for band, bounds in self.bounds.items():
            pixels[band][_is_outside(pixels[band], bounds)] = np.nan
        return pixels


def _is_outside(values: Array, bounds: tuple[float, float]) -> Array:
    return np.asarray((values < bounds[0] - _ROUNDING) | (values > bounds[1] + _ROUNDING))


def _scaling(
    path: Path,
    dataset: Any,
    number: int,
    name: str,
    decoding: Decoding,
    fills: Sequence[float | None],
) -> tuple[float, float]:
    """The scale and offset of one band: the file's own, else the user's."""
    stated = dataset.scales[number - 1], dataset.offsets[number - 1]
    given = stated if decoding.scale is None else (decoding.scale, decoding.offset)
    is_whole = "int" in dataset.dtypes[0]
    if name in RGB:
        return 1 / np.iinfo(dataset.dtypes[0]).max, 0
    if stated != (1, 0) or name not in INDICES:
        return stated if stated != (1, 0) else given
    if is_whole and decoding.scale is None:
        raise FrameError(
            f"{path} holds whole numbers, and does not say how they stand for {name.upper()}. Give "
            "--scale and --offset: --scale 0.0001 for -10000..10000, or --scale 0.007843 "
            "--offset -1 for 0..255."
        )
    if decoding.scale is None and dataset.transform.is_identity:  # too many frames to sample each
        return stated
    values = sampled_values(dataset, number)
    values = values[~np.isin(values, [fill for fill in fills if fill is not None])]
    is_possible = _is_outside(values, INDICES[name].bounds).sum() <= len(values) / 2
    if is_possible and not is_whole and abs(given[0]) < _MOST_INTEGER_SCALE:
        return stated  # among several maps, a small scale is meant for those of whole numbers
    if _is_outside(values * given[0] + given[1], INDICES[name].bounds).sum() > len(values) / 2:
        raise FrameError(
            f"{path} holds values around {np.median(values) * given[0] + given[1]:.4g}, which "
            f"{name.upper()} cannot take. Give --scale and --offset, or its real name with --bands."
        )
    return given
