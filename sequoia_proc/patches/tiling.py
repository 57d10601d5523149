"""Cutting rasters into square patches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from sequoia_proc.arrays import Array
from sequoia_proc.constants import MAX_NO_DATA, PATCH_SIDE, STUDY_CROP
from sequoia_proc.errors import InputError
from sequoia_proc.io.raster import Layer, Provenance, Window, as_band, band_number, windows

_VALUES_AT_A_TIME = 4_000_000

type Keep = Callable[[Window], Array]


@dataclass(frozen=True)
class Tiling:
    """`crop` is `WIDTHxHEIGHT` or `full`. It applies to frames; maps are tiled whole."""

    size: int = PATCH_SIDE
    stride: int | None = None
    crop: str = STUDY_CROP
    max_no_data: float = MAX_NO_DATA

    def __post_init__(self) -> None:
        if self.crop.lower() != "full" and not re.fullmatch(r"\d+\s*[xX×*,]\s*\d+", self.crop):
            raise InputError(f"--crop: cannot read '{self.crop}'. Give 600x450, say, or full.")
        if min(self.size, self.step) < 1:
            raise InputError("The size and the stride of patches must be at least 1 px.")

    @property
    def step(self) -> int:
        return self.size if self.stride is None else self.stride

    def corners(self, layer: Layer) -> tuple[Array, Array]:
        """The tops of the rows of patches and the lefts of their columns."""
        extents = layer.shape
        if not layer.place and self.crop.lower() != "full":
            # A simulated frame's crop shrinks with it, so that it covers the same ground.
            width, height = (
                int(n) * (layer.provenance.shrink or 1) for n in re.findall(r"\d+", self.crop)
            )
            extents = min(round(height), layer.shape[0]), min(round(width), layer.shape[1])
        starts = []
        for whole, extent in zip(layer.shape, extents, strict=True):
            along = np.arange(0, extent - self.size + 1, self.step)
            unused = whole - along.max(initial=0) - self.size
            starts.append(along + (0 if layer.place else unused // 2))
        return starts[0], starts[1]

    def parts(self, layer: Layer) -> Iterator[Window]:
        """Ranges of rows and columns of patches, each small enough to be cut at once."""
        tops, lefts = self.corners(layer)
        count = max(1, _VALUES_AT_A_TIME // (len(layer.bands) * max(self.size, self.step) ** 2))
        across = min(max(1, len(lefts)), count if layer.striped else int(count**0.5))
        yield from windows((len(tops), len(lefts)), (count // across, across))


@dataclass(frozen=True, eq=False)
class Patches:
    """The patches of one raster, as a sequence of (band, row, column) arrays.

    Attributes:
        pixels: float32 (patch, band, row, column).
        places: For each, its row and column among the patches, and its top and left in pixels.
        bands: The names of the bands.
        provenance: That of the raster.
        with_gaps: How many were left out for too much no data.
        outside: How many were left out by a mask.
    """

    pixels: Array
    places: Array
    bands: tuple[str, ...]
    provenance: Provenance
    with_gaps: int = 0
    outside: int = 0

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int | slice) -> Array:
        return np.asarray(self.pixels[index])

    def band(self, name: str) -> Array:
        """One band as (patch, row, column). Raises `InputError` if there is none of that name."""
        return self.pixels[:, band_number(self.bands, name)]

    def with_band(self, name: str, values: ArrayLike) -> Patches:
        """A copy in which this band has these (patch, row, column) values."""
        pixels = self.pixels.copy()
        pixels[:, band_number(self.bands, name)] = as_band(name, values, self.band(name).shape)
        return replace(self, pixels=pixels)


def cut(layer: Layer, tiling: Tiling, part: Window, keep: Keep | None = None) -> Patches:
    """The patches of one of `tiling.parts` that have enough data and lie wholly within `keep`."""
    tops, lefts = (axis[wanted] for axis, wanted in zip(tiling.corners(layer), part, strict=True))
    size, step = tiling.size, tiling.step
    window = slice(int(tops[0]), int(tops[-1]) + size), slice(int(lefts[0]), int(lefts[-1]) + size)

    def squares(image: Array) -> Array:
        every = sliding_window_view(image, (size, size), (-2, -1))
        return np.asarray(every[..., ::step, ::step, :, :])

    pixels = np.moveaxis(squares(layer.read(window)), 0, 2).reshape(
        -1, len(layer.bands), size, size
    )
    inside = squares(keep(window)).all((2, 3)).ravel() if keep else np.ones(len(pixels), bool)
    gaps = np.isnan(pixels)
    kept = inside & (gaps.any(1).mean((1, 2)) <= tiling.max_no_data) if gaps.any() else inside
    rows, columns = np.divmod(np.flatnonzero(kept), len(lefts))
    places = np.stack(
        [rows + part[0].start, columns + part[1].start, tops[rows], lefts[columns]], 1
    )
    return Patches(
        pixels if kept.all() else pixels[kept],
        places,
        layer.bands,
        layer.provenance,
        int((inside & ~kept).sum()),
        int((~inside).sum()),
    )
