"""Opening any raster as float32, with NaN for no data."""

from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import tifffile

from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike
from sequoia_proc.io.foreign import Decoding, open_with_gdal, provenance_of
from sequoia_proc.io.gdal import damage_named
from sequoia_proc.io.raster import (
    Layer,
    Raster,
    Window,
)

AS_TAGGED = Decoding()


def read_raster(path: PathLike) -> Raster:
    """Read a whole raster."""
    return open_raster(path).load()


def open_raster(path: PathLike, decoding: Decoding = AS_TAGGED) -> Layer:
    """Read a raster's tags, leaving its pixels to be read by window."""
    path = Path(path)
    with damage_named(path):
        return _open_own_frame(path) or open_with_gdal(path, decoding)


def _open_own_frame(path: Path) -> Layer | None:
    """Uncompressed frames as we write them are read in place, five times as fast as by GDAL."""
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
    return Layer((rows, columns), bands, read, provenance_of(path, tags))
