"""Patches, a patch store or a plain array, as samples."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from classify.data.loading import from_store, photo_input, sample_table
from classify.data.samples import InputSpec, Samples
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.patches.store import COLUMNS, PatchStore
from sequoia_proc.patches.tiling import Patches

type InMemory = Patches | PatchStore | ArrayLike


@dataclass(frozen=True, eq=False)
class _PixelArray:
    pixels: Array

    def read_into(self, out: Array, places: Array, indices: Array) -> None:
        chosen = self.pixels[indices]
        out[places] = chosen if chosen.dtype == out.dtype else np.nan_to_num(chosen) * 255


def samples_of(given: InMemory, input_spec: InputSpec) -> Samples:
    """A plain array is taken to be in the bands of `input_spec`."""
    if isinstance(given, PatchStore):
        return from_store(given.folder)
    if isinstance(given, Patches):
        pixels, input_spec = given.pixels, InputSpec(given.bands, given.pixels.shape[-1])
        known = {name: value for name, value in vars(given.provenance).items() if name in COLUMNS}
        cells = pd.DataFrame(given.places, columns=["row", "col", "top", "left"])
        limits = ", ".join(given.provenance.limits(given.bands[0]))
        cells = cells.assign(source=given.provenance.capture, limits=limits, **known)
    else:
        pixels = _batch(np.asarray(given), input_spec)
        cells = pd.DataFrame(index=range(len(pixels)))
    if not len(pixels):
        raise InputError("There are no patches to predict. Check the mask and the no-data limit.")
    cells = cells.assign(index=range(len(pixels))).reindex(columns=COLUMNS).astype(object)
    return Samples(sample_table(cells, Path()), input_spec, [_PixelArray(pixels)])


def _batch(array: Array, input_spec: InputSpec) -> Array:
    if input_spec.is_photo:
        if array.dtype != np.uint8 or array.ndim not in (3, 4) or array.shape[-1] != 3:
            raise InputError("The model takes photos. Give 8-bit (photo, row, column, RGB) values.")
        return np.array([photo_input(photo) for photo in array.reshape(-1, *array.shape[-3:])])
    shape = len(input_spec.bands), input_spec.side, input_spec.side
    stated = shape[1:] if shape[0] == 1 and array.ndim < 4 else shape
    if array.dtype.kind != "f" or array.ndim > 4 or array.shape[-len(stated) :] != stated:
        raise InputError(
            f"The model takes {input_spec}, but the array has {array.dtype} values of the shape "
            f"{array.shape}. Give floats of the shape (patch, {', '.join(map(str, shape))})."
        )
    return array.reshape(-1, *shape).astype(np.float32, copy=False)
