"""Reading maps and other programs' rasters with GDAL: their bands, scales and gaps."""

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import band_name
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.indices import INDICES
from sequoia_proc.io.crs import METRES_PER_DEGREE
from sequoia_proc.io.gdal import damage_named, open_dataset
from sequoia_proc.io.raster import (
    FORMAT_VERSION,
    RGB,
    TAG_PREFIX,
    Georeference,
    Layer,
    Provenance,
    Window,
)

MAX_SIDE = 200_000
MAX_PIXELS = 10_000_000_000
MAX_BANDS = 16
_MOST_PIXELS_PER_BYTE = 20_000
_MOST_IN_A_BLOCK = 500_000_000
_FILL_VALUES = (-9999, -10000, -32767, -32768)  # often used without being declared
_USUAL_FACTOR = 10_000
_BAND_CUES = {"reflectance", "band", "result", "nir", "rededge", "edge"}
_MOST_INTEGER_SCALE = 0.1
_BAND_TAG = re.compile(r"""BandName(?:=\\?["']|>)([\w ]+)""")


@dataclass(frozen=True)
class Decoding:
    """value = stored * scale + offset, for files that do not say so themselves."""

    scale: float | None = None
    offset: float = 0.0
    nodata: float | None = None

    def __post_init__(self) -> None:
        if self.offset and self.scale is None:
            raise InputError("--offset needs --scale. Give --scale 1 if the values need no factor.")


def provenance_of(path: Path, tags: dict[str, str]) -> Provenance:
    if int(tags.get(f"{TAG_PREFIX}FORMAT", 0)) > FORMAT_VERSION:
        raise FrameError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
    return Provenance.from_tags(tags)


def open_with_gdal(path: Path, decoding: Decoding) -> Layer:
    with open_dataset(path) as dataset:
        too_large = max(dataset.shape) > MAX_SIDE or math.prod(dataset.shape) > MAX_PIXELS
        if too_large or dataset.count > MAX_BANDS:
            raise FrameError(
                f"{path} is over the limit of {MAX_SIDE:,} px a side, "
                f"{MAX_PIXELS // 10**9} gigapixels and {MAX_BANDS} bands. Cut it into parts."
            )
        if _claims_too_much(dataset, path):
            raise FrameError(f"{path} claims more pixels than it holds. Make or copy it again.")
        place = _place(dataset)
        is_integer = "int" in dataset.dtypes[0]
        if is_integer and not place and "BandName" in str(dataset.tags(ns="xml:XMP")):
            raise FrameError(f"{path} is a raw frame. Run `sequoia-proc ndvi` on its flight first.")
        colours = [colour.name for colour in dataset.colorinterp]
        indexes = [number for number, colour in enumerate(colours, 1) if colour != "alpha"]
        bands = _band_names(dataset, indexes, colours)
        scales, offsets = _scaling(path, dataset, indexes, bands, decoding)
        return Layer(
            dataset.shape,
            bands,
            partial(_read_with_gdal, path, indexes, scales, offsets, decoding.nodata),
            provenance_of(path, dataset.tags()),
            place,
            striped=dataset.block_shapes[0][1] >= dataset.width,
        )


def _claims_too_much(dataset: Any, path: Path) -> bool:
    """Even an empty, compressed map takes some bytes, and a block must fit in memory."""
    pixels, block = math.prod(dataset.shape), math.prod(dataset.block_shapes[0])
    return block > _MOST_IN_A_BLOCK or pixels > 10**8 + _MOST_PIXELS_PER_BYTE * path.stat().st_size


def _place(dataset: Any) -> Georeference | None:
    if dataset.transform.is_identity:
        return None
    crs, side = dataset.crs, math.sqrt(abs(dataset.transform.determinant))
    if not crs and (beside := Path(dataset.name).with_suffix(".prj")).is_file():
        from rasterio.crs import CRS

        crs = CRS.from_wkt(beside.read_text(encoding="utf-8-sig"))  # GDAL reads only the .tfw
    pixel_m = None
    if crs and crs.is_geographic:
        pixel_m = side * METRES_PER_DEGREE * math.sqrt(math.cos(math.radians(dataset.bounds.top)))
    elif crs and crs.is_projected:
        pixel_m = side * crs.linear_units_factor[1]
    return Georeference(crs.to_wkt() if crs else "", tuple(dataset.transform)[:6], pixel_m)


def _band_names(dataset: Any, indexes: list[int], colours: list[str]) -> tuple[str, ...]:
    described = [(dataset.descriptions[number - 1] or "").strip().lower() for number in indexes]
    is_plain = dataset.transform.is_identity and not any(described)
    depths = ("uint8", "uint16") if is_plain else ("uint8",)
    if len(indexes) == 3 and colours[0] == "red" and dataset.dtypes[0] in depths:
        return RGB
    if len(indexes) == 1:
        own = described[0] in INDICES or f"{TAG_PREFIX}FORMAT" in dataset.tags()
        return (described[0] if own and described[0] else _lone_band(dataset, described[0]),)
    return tuple(band_name(text) or text or f"band{n}" for n, text in enumerate(described, 1))


def _lone_band(dataset: Any, description: str) -> str:
    """By its description, a camera's tag, or its file's name, as in `field_reflectance_nir`."""
    tagged = _BAND_TAG.search(str(dataset.tags(ns="xml:XMP")))
    stem = re.sub("(?<=[a-z])(?=[A-Z]{2})", " ", Path(dataset.name).stem)
    words = re.findall(r"evi2|[a-z]+", stem.lower())
    named = [word for word in words if word in INDICES]
    # A village may be green, and a frame's NDVI may keep the name of one of its bands.
    if not dataset.transform.is_identity and not _BAND_CUES.isdisjoint(words):
        named += filter(None, (band_name("".join(words[-count:])) for count in (2, 1)))
    known = band_name(description) or (tagged and band_name(tagged[1]))
    return known or ("ndvi" if "ndvi" in named or not named else named[0])


def _largest(dataset: Any, decoding: Decoding) -> float:
    shape = tuple(min(size, 300) for size in dataset.shape)
    sample = dataset.read(1, out_shape=shape, masked=True).compressed().astype(float)
    valid = np.isfinite(sample) & ~np.isin(sample, [*_FILL_VALUES, decoding.nodata or -9999])
    return float(np.abs(sample[valid]).max(initial=0))


def _is_decoded(dataset: Any, bands: tuple[str, ...], decoding: Decoding) -> bool:
    """Among several maps, a small scale is meant for those that hold whole numbers."""
    is_small = abs(decoding.scale or 0) < _MOST_INTEGER_SCALE
    is_index = is_small and bands[0] in INDICES and "float" in dataset.dtypes[0]
    return f"{TAG_PREFIX}FORMAT" in dataset.tags() or (
        is_index and _largest(dataset, decoding) <= 1
    )


def _scaling(
    path: Path, dataset: Any, indexes: list[int], bands: tuple[str, ...], decoding: Decoding
) -> tuple[Array, Array]:
    scales = np.array([dataset.scales[number - 1] for number in indexes])
    offsets = np.array([dataset.offsets[number - 1] for number in indexes])
    if bands == RGB:
        scales[:] = 1 / np.iinfo(dataset.dtypes[0]).max
    elif decoding.scale is not None and not _is_decoded(dataset, bands, decoding):
        scales[:], offsets[:] = decoding.scale, decoding.offset
    elif len(bands) == 1 and bands[0] in INDICES and "int" in dataset.dtypes[0] and scales[0] == 1:
        largest = _largest(dataset, decoding)
        if not _USUAL_FACTOR / 10 < largest <= _USUAL_FACTOR:  # only one factor fits that range
            raise FrameError(
                f"{path} holds whole numbers up to {largest:.0f} and does not say how they stand "
                f"for {bands[0].upper()}. Give --scale and --offset; 0..255 for -1..1 is "
                "--scale 0.007843 --offset -1."
            )
        scales[:] = 1 / _USUAL_FACTOR
    return scales.astype(np.float32)[:, None, None], offsets.astype(np.float32)[:, None, None]


def _read_with_gdal(
    path: Path,
    indexes: list[int],
    scales: Array,
    offsets: Array,
    nodata: float | None,
    window: Window,
) -> Array:
    where = tuple((part.start, part.stop) for part in window)
    with damage_named(path), open_dataset(path) as dataset:
        stored = dataset.read(indexes, window=where)
        if stored.dtype.kind == "f":
            missing = (stored <= _FILL_VALUES[0]) | np.isinf(stored)
        else:
            missing = np.isin(stored, _FILL_VALUES)
        for value in (nodata, dataset.nodata):
            if value is not None and not math.isnan(value):
                missing |= stored == value
        if any(flag.name == "per_dataset" for flag in dataset.mask_flag_enums[0]):
            missing |= dataset.read_masks(1, window=where) == 0
        elif len(indexes) < dataset.count:  # GDAL honours only some alpha bands by itself
            (alpha, *_) = set(dataset.indexes) - set(indexes)
            missing |= dataset.read(alpha, window=where) == 0
    with np.errstate(over="ignore"):
        pixels: Array = stored.astype(np.float32, copy=False)
    pixels[missing] = np.nan
    if (scales != 1).any() or offsets.any():
        pixels = pixels * scales + offsets
    return pixels
