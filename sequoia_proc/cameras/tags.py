"""The TIFF, EXIF, GPS and XMP tags of a file by name, and the values that all makers share."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import tifffile

from sequoia_proc.cameras.frame import Camera, Position, Triple
from sequoia_proc.errors import FrameError

MAX_PIXELS = 50_000_000
MAX_TAG_VALUES = 1_000_000
COPY_AGAIN = "Copy the original from the camera's card again."

_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"
_MAKER_PREFIXES = {
    "pix4d.com": "Camera",
    "/DLS/": "DLS",
    "micasense": "MicaSense",
    "dji": "DJI",
    "urn:sequoia-proc": "Own",
}


@dataclass(frozen=True)
class Tags:
    """Tag values by name; XMP names have a prefix, as in `Camera:BandName`."""

    path: Path
    values: dict[str, Any]

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def fault(self, name: str) -> FrameError:
        state = "malformed" if name in self else "missing"
        return FrameError(f"{self.path}: its {name} tag is {state}. {COPY_AGAIN}")

    def text(self, name: str, default: str | None = None) -> str:
        value = self.values.get(name, default)
        if value is None:
            raise self.fault(name)
        return str(value).strip("\0 \r\n\t")

    def numbers(self, name: str, count: int | None = None) -> tuple[float, ...]:
        """A tag that holds finite numbers, as text or as TIFF values."""
        value = self.values.get(name)
        found = _finite_numbers(value if isinstance(value, tuple) else self.text(name))
        if not found or count not in (None, len(found)):
            raise self.fault(name)
        return found

    def number(self, name: str) -> float:
        return self.numbers(name, 1)[0]

    def positive(self, name: str) -> float:
        if (value := self.number(name)) <= 0:
            raise self.fault(name)
        return value

    def triple(self, name: str) -> Triple:
        first, second, third = self.numbers(name, 3)
        return first, second, third

    def pair(self, name: str) -> tuple[float, float]:
        first, second = self.numbers(name, 2)
        return first, second

    def ratio(self, name: str) -> float:
        """A positive EXIF rational."""
        numerator, denominator = self.pair(name)
        if min(numerator, denominator) <= 0:
            raise self.fault(name)
        return numerator / denominator

    def moment(self, name: str, fraction: str) -> datetime:
        try:
            whole = datetime.fromisoformat(self.text(name).replace(":", "-", 2))
        except ValueError:
            raise self.fault(name) from None
        digits = self.text(fraction, "0")
        return whole.replace(tzinfo=None) + timedelta(
            seconds=float(f"0.{digits}") if digits.isdecimal() else 0
        )

    def firmware(self, default: str = "") -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,4}", self.text("Software", default))))

    def camera(self) -> Camera:
        serial = self.text("BodySerialNumber", self.text("CameraSerialNumber", ""))
        return Camera(self.text("Make"), self.text("Model"), serial)

    def shape(self) -> tuple[int, int]:
        rows, columns = int(self.positive("ImageLength")), int(self.positive("ImageWidth"))
        if rows * columns > MAX_PIXELS:
            raise FrameError(
                f"{self.path} claims {columns} × {rows} px; the limit for a raw frame is "
                f"{MAX_PIXELS // 10**6} megapixels. {COPY_AGAIN}"
            )
        return rows, columns

    def pixels_per_mm(self) -> float:
        unit = _MM_PER_UNIT.get(int(self.number("FocalPlaneResolutionUnit")))
        if unit is None:
            raise self.fault("FocalPlaneResolutionUnit")
        return self.ratio("FocalPlaneXResolution") / unit

    def position(self) -> Position | None:
        latitude, longitude = self._degrees("GPSLatitude", "S"), self._degrees("GPSLongitude", "W")
        # DJI marks good fixes as void, in its own cameras and in those that it builds in.
        is_dji = self.text("Make", "").upper() == "DJI" or "DJI:RelativeAltitude" in self
        if (self.text("GPSStatus", "A") == "V" and not is_dji) or latitude == longitude == 0:
            return None
        if abs(latitude) > 90 or abs(longitude) > 180:
            return None
        altitude = optional(lambda: self.ratio("GPSAltitude"))
        if altitude is not None and self.values.get("GPSAltitudeRef") in (1, b"\x01"):
            altitude = -altitude
        return Position(latitude, longitude, altitude, optional(self._accuracy_m))

    def _accuracy_m(self) -> tuple[float, float]:
        if "DJI:RtkStdLon" in self:
            east, north, up = (self.positive(f"DJI:RtkStd{axis}") for axis in ("Lon", "Lat", "Hgt"))
            return max(east, north), up
        return self.positive("Camera:GPSXYAccuracy"), self.positive("Camera:GPSZAccuracy")

    def _degrees(self, name: str, negative: str) -> float:
        parts = self.numbers(name, 6)
        total = sum(parts[2 * i] / (parts[2 * i + 1] or 1) / 60.0**i for i in range(3))
        return -total if self.text(f"{name}Ref") == negative else total


@lru_cache(maxsize=256)  # most tags are the same throughout a flight
def _finite_numbers(value: str | tuple[Any, ...]) -> tuple[float, ...]:
    try:
        found = tuple(map(float, value.split(",") if isinstance(value, str) else value))
    except TypeError, ValueError:
        return ()
    return found if all(map(math.isfinite, found)) else ()


def optional[Value](read: Callable[[], Value]) -> Value | None:
    """A value that a frame can do without, so that a fault in its tag costs only that value."""
    try:
        return read()
    except FrameError:
        return None


@contextmanager
def open_page(path: Path) -> Iterator[Any]:
    """The first image of a camera TIFF. Any failure to parse it becomes a `FrameError`."""
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff.pages.first
    except FrameError:
        raise
    except OSError as error:
        raise FrameError(f"{path} cannot be read: {error.strerror}. {COPY_AGAIN}") from error
    except Exception as error:  # damaged bytes make the parsers raise nearly any type
        raise FrameError(f"{path} {_damage(path)}. {COPY_AGAIN}") from error


def read_tags(path: Path) -> Tags:
    with open_page(path) as page:
        values = {}
        for tag in page.tags.values():
            if tag.count > MAX_TAG_VALUES:
                raise FrameError(
                    f"{path} has a tag of over {MAX_TAG_VALUES:,} values. {COPY_AGAIN}"
                )
            values[tag.name] = tag.value
        for directory in ("ExifTag", "GPSTag"):
            values.update(values.pop(directory, {}))
        if packet := values.pop("XMP", None):
            values.update(xmp_values(packet))
    return Tags(path, values)


def xmp_values(packet: bytes | str) -> dict[str, str]:
    """Attributes and elements alike; the items of a list are joined with commas."""
    text = packet if isinstance(packet, str) else packet.decode(errors="replace")
    if "<!DOCTYPE" in text:  # the only place where entities, and so XML bombs, can be declared
        raise ValueError("XMP has no document type")
    values = {}
    for description in ElementTree.fromstring(text.strip("\0")).iter(f"{_RDF}Description"):
        values.update({_prefixed(name): value for name, value in description.attrib.items()})
        for element in description:
            items = [item.text or "" for item in element.iter(f"{_RDF}li")]
            values[_prefixed(element.tag)] = ",".join(items) if items else element.text or ""
    return values


@lru_cache(maxsize=1024)
def _prefixed(qualified: str) -> str:
    """The namespace's spelling varies between firmwares, so only its telling part is used."""
    namespace, _, name = qualified.rpartition("}")
    for part, prefix in _MAKER_PREFIXES.items():
        if part in namespace:
            return f"{prefix}:{name}"
    return qualified


def _damage(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(40)
    if not start:
        return "is empty"
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not an image (`git lfs pull` fetches the image)"
    return "is cut off or damaged" if re.match(rb"II\*|MM\0", start) else "is not a TIFF"
