"""Opening any raster as float32, with NaN for no data."""

import math
import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import FrameError
from sequoia_proc.io import conventions
from sequoia_proc.io.background import find_background
from sequoia_proc.io.crs import ground_pixel_m
from sequoia_proc.io.decoding import AS_TAGGED, Decoder, Decoding, sampled_values
from sequoia_proc.io.gdal import damage_named, open_dataset
from sequoia_proc.io.raster import (
    FORMAT_TAG,
    FORMAT_VERSION,
    RGB,
    Georeference,
    Layer,
    Provenance,
    Raster,
    Window,
)

MAX_SIDE = 200_000
MAX_PIXELS = 10_000_000_000
MAX_BANDS = 16
_MOST_PIXELS_PER_BYTE = 20_000
_MOST_IN_A_BLOCK = 500_000_000
_CAMERA_BAND_TAG = re.compile(r"""BandName(?:=\\?["']|>)([\w ]+)""")
_COLOURS = ["red", "green", "blue"]


def read_raster(
    path: PathLike,
    *,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
) -> Raster:
    """Read a whole TIFF or GeoTIFF, ours or another program's.

    Args:
        path: The file.
        bands: The names of its bands, if it does not state them.
        scale: What a stored 1 stands for, if it does not state that.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if it does not declare one.

    Returns:
        Its pixels as float32 with NaN for no data, its band names, provenance and place.

    Raises:
        FrameError: If the file is missing, damaged or too large, or its scale must be given.
    """
    return open_raster(path, Decoding.of(scale, offset, nodata, bands)).load()


def open_raster(path: PathLike, decoding: Decoding = AS_TAGGED) -> Layer:
    """Like `read_raster`, but leave the pixels to be read by window."""
    path = Path(path)
    with damage_named(path):
        return _open_own_frame(path) or _open_with_gdal(path, decoding)


def _open_with_gdal(path: Path, decoding: Decoding) -> Layer:
    with open_dataset(path) as dataset:
        _require_sound_size(path, dataset)
        place, tags = _place(dataset), dataset.tags()
        if "int" in dataset.dtypes[0] and not place and "BandName" in _xmp(dataset):
            raise FrameError(f"{path} is a raw frame. Run `sequoia-proc ndvi` on its flight first.")
        is_ours, alpha = FORMAT_TAG in tags, _alpha_band(dataset)
        numbers = [number for number in dataset.indexes if number != alpha]
        bands = _band_names(path, dataset, numbers, decoding.bands, is_ours)
        is_searched = place and not is_ours and decoding.nodata is None
        background = find_background(dataset, numbers) if is_searched else None
        read = Decoder.of(
            path,
            dataset,
            dict(zip(numbers, bands, strict=True)),
            alpha,
            None if is_ours else decoding,
            background,
        )
        is_striped = dataset.block_shapes[0][1] >= dataset.width
    notes = []
    if background:
        notes.append(
            f"{path} has an area of {background.value.flat[0]:g} at its edge, which was taken for "
            "no data. --nodata nan keeps it."
        )
    return Layer(dataset.shape, bands, read, _provenance(path, tags), place, is_striped, notes)


def _provenance(path: Path, tags: dict[str, str]) -> Provenance:
    if int(tags.get(FORMAT_TAG, 0)) > FORMAT_VERSION:
        raise FrameError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
    return Provenance.from_tags(tags)


def _require_sound_size(path: Path, dataset: Any) -> None:
    pixels, block = math.prod(dataset.shape), math.prod(dataset.block_shapes[0])
    if max(dataset.shape) > MAX_SIDE or pixels > MAX_PIXELS or dataset.count > MAX_BANDS:
        raise FrameError(
            f"{path} is over the limit of {MAX_SIDE:,} px a side, "
            f"{MAX_PIXELS // 10**9} gigapixels and {MAX_BANDS} bands. Cut it into parts."
        )
    # Even an empty, compressed map takes some bytes, and a block must fit in memory.
    if block > _MOST_IN_A_BLOCK or pixels > 10**8 + _MOST_PIXELS_PER_BYTE * path.stat().st_size:
        raise FrameError(f"{path} claims more pixels than it holds. Make or copy it again.")


def _xmp(dataset: Any) -> str:
    return str(dataset.tags(ns="xml:XMP"))


def _place(dataset: Any) -> Georeference | None:
    if dataset.transform.is_identity:
        return None
    crs = dataset.crs.to_wkt() if dataset.crs else ""
    if not crs and (beside := Path(dataset.name).with_suffix(".prj")).is_file():
        crs = beside.read_text(encoding="utf-8-sig")  # GDAL reads only the .tfw
    place = Georeference(crs, tuple(dataset.transform)[:6])
    return replace(place, pixel_m=ground_pixel_m(crs, place.matrix, dataset.shape) if crs else None)


def _alpha_band(dataset: Any) -> int | None:
    """GDAL marks any fourth band of 8 bits as alpha, and other programs mark none."""
    if dataset.count == 1:
        return None
    for number, text, colour in zip(
        dataset.indexes, dataset.descriptions, dataset.colorinterp, strict=True
    ):
        is_data = conventions.is_known(conventions.stated_name(text or ""))
        if conventions.is_alpha(text or "") or (colour.name == "alpha" and not is_data):
            return int(number)
    if conventions.stated_name(dataset.descriptions[-1] or "") is None:
        levels = set(sampled_values(dataset, dataset.count).tolist()) - {0}
        if levels in ({255}, {65535}):
            return int(dataset.count)
    return None


def _band_names(
    path: Path, dataset: Any, numbers: list[int], given: tuple[str, ...], is_ours: bool
) -> tuple[str, ...]:
    texts = [dataset.descriptions[number - 1] or "" for number in numbers]
    colours = [dataset.colorinterp[number - 1].name for number in numbers]
    if is_ours:
        return tuple(texts) if all(texts) else RGB
    if not any(texts) and {"nir", "rededge"} & set(colours):
        texts = colours
    if texts == [""] and (tagged := _CAMERA_BAND_TAG.search(_xmp(dataset))):
        texts = [tagged[1]]
    stated = [*map(conventions.stated_name, texts)]
    depths = ("uint8", "uint16") if dataset.transform.is_identity else ("uint8",)
    is_colour = stated == _COLOURS or (not any(stated) and colours == _COLOURS)
    if len(given) == len(numbers) and given != RGB:
        for name, said in zip(conventions.numbered(stated), given, strict=True):
            if conventions.is_known(name) and name != said:
                raise FrameError(f"{path} says that it holds {name}, not {said}. Correct --bands.")
        return given
    if is_colour and dataset.dtypes[0] in depths:
        return RGB
    if stated == [None]:
        stated = [conventions.name_by_convention(path.stem)]
    if given and not all(stated):
        raise FrameError(
            f"{path} has {len(numbers)} band(s), and --bands names {len(given)}. Name each one."
        )
    return conventions.numbered(stated)


def _open_own_frame(path: Path) -> Layer | None:
    """Our uncompressed frames are read in place. By GDAL, `tile` takes 60 % longer."""
    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        metadata = page.tags.valueof("GDAL_METADATA", "")
        is_plain = page.is_final and page.dtype == "float32" and page.shaped[-1] == 1
        is_ours = page.software == "sequoia-proc" and not page.is_geotiff
        if not (is_plain and is_ours and metadata.startswith("<GDALMetadata>")):
            return None
        start, (_, _, rows, columns, _) = page.dataoffsets[0], page.shaped
        if start + page.nbytes > tiff.filehandle.size:
            raise EOFError
    items = [(item.attrib, unescape(item.text or "")) for item in ElementTree.fromstring(metadata)]
    bands = tuple(text for about, text in items if about.get("role") == "description")

    def read(window: Window) -> Array:
        pixels = np.empty((len(bands), window[0].stop - window[0].start, columns), np.float32)
        with damage_named(path), path.open("rb", buffering=0) as file:
            for number, plane in enumerate(pixels):
                file.seek(start + 4 * columns * (number * rows + window[0].start))
                if file.readinto(plane) < plane.nbytes:
                    raise EOFError
        return pixels[..., window[1]]

    tags = {about["name"]: text for about, text in items}
    return Layer((rows, columns), bands, read, _provenance(path, tags))
