"""Ordinary RGB photos: what their tags say, their pixels, and writing a changed copy."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from functools import lru_cache
from io import BytesIO
from pathlib import Path
from typing import Any

import cv2
import exifread
import numpy as np
from PIL import ExifTags, Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.photo import QUARTER_TURNS, attitude_tags, lens_tags
from sequoia_proc.cameras.tags import Tags, optional, xmp_values
from sequoia_proc.cameras.tiff_writer import xmp_packet
from sequoia_proc.errors import FrameError
from sequoia_proc.io.files import HEIC_SUFFIXES, whole_file
from sequoia_proc.io.raster import RGB, Layer, Provenance, Shape, Window
from sequoia_proc.io.writing import to_bytes
from sequoia_proc.runs.fingerprints import stamps

MAX_PIXELS = 160_000_000
_FORMATS = ("JPEG", "PNG", "TIFF")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    if is_heic := path.suffix.lower() in HEIC_SUFFIXES:
        from pi_heif import register_heif_opener

        register_heif_opener(thumbnails=False)
    try:
        with Image.open(path, formats=_FORMATS + ("HEIF",) * is_heic) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            yield image
    except Image.DecompressionBombError as error:
        limit = f"{MAX_PIXELS // 10**6} megapixels"
        raise FrameError(f"{path} is over the limit of {limit} for a photo. Shrink it.") from error
    except FrameError:
        raise
    except Exception as error:  # damaged bytes make the decoders raise nearly any type
        raise FrameError(f"{path} is damaged, or is not a photo. Copy it again.") from error


def read_photo(path: Path, at_least: int | None = None) -> Array:
    """Upright 8-bit (row, column, RGB). A JPEG is decoded no larger than `at_least` px needs."""
    with _opened(path) as image:
        if at_least:
            image.draft("RGB", (at_least, at_least))
        return _upright(path, image)


def open_photo(path: Path) -> Layer:
    """A photo as a layer of `RGB` from 0 to 1. Its pixels are decoded when they are read."""
    with _opened(path) as image:
        tags = Tags(path, _tag_values(image))
        turned = tags.values.get("Orientation") in QUARTER_TURNS
        shape = image.size if turned else (image.height, image.width)
        provenance = _provenance(tags, shape)

    def read(window: Window, factor: int = 1) -> Array:
        pixels = _decoded(path, factor, *stamps([path]))[window]
        return np.array(cv2.split(pixels)) * np.float32(1 / 255)

    return Layer(shape, RGB, read, provenance, read_reduced=read)


@lru_cache(maxsize=6)  # a photo lies in several windows of a map
def _decoded(path: Path, factor: int, *_stamp: object) -> Array:
    with _opened(path) as image:
        width = image.width
        image.draft("RGB", (width // factor, image.height // factor))
        rest = round(factor * image.width / width)
        return _upright(path, image, rest)


def _upright(path: Path, image: Image.Image, factor: int = 1) -> Array:
    if image.mode not in ("RGB", "RGBA", "P", "CMYK", "YCbCr"):
        raise FrameError(f"{path} is not a colour photo. Take it out of the folder.")
    ImageOps.exif_transpose(image, in_place=True)
    colours = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(colours.reduce(factor) if factor > 1 else colours)


def write_photo(path: Path, pixels: Array, provenance: Provenance, original: Path) -> None:
    """Write (RGB, row, column) in the format and with the EXIF tags of the original."""
    with _opened(original) as source:
        exif, kind = source.getexif(), "PNG" if source.format == "PNG" else "JPEG"
        exif.pop(ExifTags.Base.Orientation, None)
        packed = exif.tobytes()
    values = {f"Own:{name}": text for name, text in provenance.to_tags().items()}
    xmp = xmp_packet(values, {"Own": "urn:sequoia-proc"})
    text = PngInfo()
    text.add_itxt("XML:com.adobe.xmp", xmp)
    image = Image.fromarray(np.moveaxis(to_bytes(pixels), 0, -1))
    with whole_file(path) as partial:
        image.save(partial, kind, exif=packed, xmp=xmp, pnginfo=text, quality=95, subsampling=0)


def _tag_values(image: Image.Image) -> dict[str, Any]:
    """By the names that the TIFF reader gives them, with a ratio as two numbers."""
    values: dict[str, Any] = {}
    with suppress(Exception):  # a photo with damaged tags is still a photo
        block = BytesIO(image.info["exif"].removeprefix(b"Exif\0\0"))
        for name, tag in exifread.process_file(
            block, details=False, extract_thumbnail=False
        ).items():
            directory, _, tag_name = name.partition(" ")
            if directory in ("Image", "EXIF", "GPS"):
                values[tag_name.replace("SubSec", "Subsec")] = _plain(tag.values)
    with suppress(Exception):
        values |= xmp_values(image.info["xmp"]) if "xmp" in image.info else {}
    return values


def _plain(values: Any) -> object:
    if isinstance(values, list) and values and isinstance(values[0], Fraction):
        return tuple(part for ratio in values for part in (ratio.numerator, ratio.denominator))
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def _provenance(tags: Tags, shape: Shape) -> Provenance:
    stored = {name[4:]: text for name, text in tags.values.items() if name.startswith("Own:")}
    if stored:
        return Provenance.from_tags(stored)
    time = optional(lambda: tags.moment("DateTimeOriginal", "SubsecTimeOriginal"))
    height = optional(lambda: tags.positive("DJI:RelativeAltitude"))
    where = optional(tags.position)
    return Provenance(
        camera=optional(lambda: tags.camera().name),
        serial=optional(lambda: tags.camera().serial) or None,
        time=time.isoformat(timespec="milliseconds") if time else None,
        date=time.date().isoformat() if time else None,
        height_m=height,
        height_source="tag" if height else None,
        **lens_tags(tags, shape) | attitude_tags(tags) | (where.tags if where else {}),
    )
