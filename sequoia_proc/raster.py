"""One raster value (pixels, band names, provenance), and its reading and writing."""

import threading
import warnings
from dataclasses import dataclass, field, fields
from html import escape
from pathlib import Path
from typing import Any, Self, get_args
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import tifffile

from sequoia_proc.arrays import Array
from sequoia_proc.choices import PathLike
from sequoia_proc.errors import FrameError
from sequoia_proc.files import whole_file

FORMAT_VERSION = 1
_ROWS_PER_STRIP = 64
_TAG_PREFIX = "SEQUOIA_PROC_"
_WARNING_FILTERS = threading.Lock()


@dataclass(frozen=True)
class Provenance:
    """Where pixels came from, stored as tags. None is unknown. See docs/formats.md."""

    camera: str | None = None
    serial: str | None = None
    flight: str | None = None
    capture: str | None = None
    time: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    gps_altitude_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    height_m: float | None = None
    focal_px: float | None = None
    axis_col: float | None = None
    axis_row: float | None = None
    calibration: str | None = None
    scale: str | None = None
    registration_px: float | None = None
    simulated: str | None = None

    def to_tags(self) -> dict[str, str]:
        known = {name: value for name, value in vars(self).items() if value is not None}
        known["format"] = FORMAT_VERSION
        return {_TAG_PREFIX + name.upper(): str(value) for name, value in known.items()}

    @classmethod
    def from_tags(cls, tags: dict[str, str]) -> Self:
        return cls(
            **{
                entry.name: get_args(entry.type)[0](text)
                for entry in fields(cls)
                if (text := tags.get(_TAG_PREFIX + entry.name.upper())) is not None
            }
        )


@dataclass(frozen=True)
class Raster:
    """float32 `pixels` of shape (band, row, column), with NaN for no data."""

    pixels: Array
    bands: tuple[str, ...]
    provenance: Provenance = field(default_factory=Provenance)

    def band(self, name: str) -> Array:
        plane: Array = self.pixels[self.bands.index(name)]
        return plane


def open_dataset(path: Path, mode: str = "r", **profile: Any) -> Any:
    """`rasterio.open`, without the warning that a frame has no place on a map."""
    import rasterio  # late, since writing frames does without it

    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, mode, **profile)


def read_raster(path: PathLike) -> Raster:
    """Read a whole raster."""
    try:
        with open_dataset(Path(path), driver="GTiff") as dataset:
            pixels = dataset.read(masked=True, out_dtype="float32").filled(np.nan)
            return Raster(pixels, dataset.descriptions, Provenance.from_tags(dataset.tags()))
    except OSError as error:
        raise FrameError(f"{path} is not a readable TIFF. Make or copy it again.") from error


def write_raster(path: PathLike, raster: Raster, *, compress: bool = False) -> None:
    """Write a float32 TIFF that carries its band names and provenance."""
    packing: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
    with whole_file(Path(path)) as partial:
        # tifffile takes a third of GDAL's time. GDAL reads its own two tags all the same.
        tifffile.imwrite(
            partial,
            raster.pixels if len(raster.bands) > 1 else raster.pixels[0],
            photometric="minisblack",
            planarconfig="separate" if len(raster.bands) > 1 else None,
            rowsperstrip=_ROWS_PER_STRIP,
            metadata=None,
            extratags=[(42112, "s", 0, _gdal_metadata(raster), True), (42113, "s", 0, "nan", True)],
            **(packing if compress else {}),
        )


def _gdal_metadata(raster: Raster) -> bytes:
    root = Element("GDALMetadata")
    # GDAL unescapes these texts twice.
    for name, value in raster.provenance.to_tags().items():
        SubElement(root, "Item", name=name).text = escape(value)
    for number, band in enumerate(raster.bands):
        item = SubElement(root, "Item", name="DESCRIPTION", sample=str(number), role="description")
        item.text = escape(band)
    return tostring(root, "unicode").encode(errors="replace")
