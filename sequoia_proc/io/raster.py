"""Pixels with their band names, provenance and place."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Protocol, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BANDS
from sequoia_proc.errors import InputError
from sequoia_proc.indices import INDICES, find_index

FORMAT_VERSION = 1
TAG_PREFIX = "SEQUOIA_PROC_"
FORMAT_TAG = f"{TAG_PREFIX}FORMAT"
RGB = ("r", "g", "b")  # a photo's channels, 0 to 1, as against the reflectance bands
NOT_ALIGNED = "not aligned"

LIMITS = {
    "uncalibrated": "The frames were not calibrated, so the values can be far off. Do not compare "
    "them with any others.",
    "relative": "Without a panel, this camera's levels are only relative. Ratio indices hold, but "
    "reflectances do not.",
    "colour": "The values come from the colours of photos, not from reflectance. They change with "
    "the camera, its white balance and the light.",
    "simulated": "The images show a simulated height, not one that was flown.",
    "altered": "A stage was skipped or replaced, or a function of the user's was added.",
    NOT_ALIGNED: "It could not be aligned with the other dates, so it lies where its GPS put it, "
    "and a plot's outline may fall on its neighbour. Another reference may match it better.",
}

type Shape = tuple[int, int]
type Window = tuple[slice, slice]


@dataclass(frozen=True)
class Provenance:
    """Where pixels came from, stored as tags. None is unknown. See docs/formats.md."""

    camera: str | None = None
    serial: str | None = None
    flight: str | None = None
    capture: str | None = None
    time: str | None = None
    date: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    gps_altitude_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    height_m: float | None = None
    height_source: str | None = None
    focal_px: float | None = None
    axis_col: float | None = None
    axis_row: float | None = None
    calibration: str | None = None
    scale: str | None = None
    sensor_model: str | None = None
    registration_px: float | None = None
    simulated: str | None = None
    simulated_from_m: float | None = None
    shrink: float | None = None
    stages: str | None = None
    flight_id: str | None = None
    altered: str | None = None
    gps_accuracy_m: float | None = None
    gps_altitude_accuracy_m: float | None = None
    distortion: str | None = None
    alignment: str | None = None
    aligned_to: str | None = None
    formula: str | None = None
    steps: tuple[str, ...] = ()

    def limits(self, band: str) -> list[str]:
        """What keeps the values of a band from being compared with any others, in a word each."""
        index = find_index(self.formula) if self.formula else INDICES.get(band)
        needs_level = band in BANDS or bool(index and self.scale == "relative" and not index.ratio)
        limits = {
            "uncalibrated": self.scale == "uncalibrated",
            "relative": self.scale == "relative" and needs_level,
            "colour": self.scale == "colour",
            "simulated": bool(self.simulated),
            "altered": bool(self.altered),
            NOT_ALIGNED: self.alignment == NOT_ALIGNED,
        }
        return [word for word, applies in limits.items() if applies]

    def to_tags(self) -> dict[str, str]:
        known = {name: value for name, value in vars(self).items() if value is not None}
        known |= {"format": FORMAT_VERSION, "steps": ",".join(self.steps)}
        return {
            TAG_PREFIX + name.upper(): str(value) for name, value in known.items() if value != ""
        }

    @classmethod
    def from_tags(cls, tags: dict[str, str]) -> Self:
        texts = {entry.name: tags.get(TAG_PREFIX + entry.name.upper()) for entry in fields(cls)}
        steps = tuple(filter(None, (texts.pop("steps") or "").split(",")))
        kinds = {entry.name: get_args(entry.type)[0] for entry in fields(cls)}  # of `kind | None`
        return cls(steps=steps, **{name: kinds[name](text) for name, text in texts.items() if text})


@dataclass(frozen=True)
class Georeference:
    """`transform` is a, b, c, d, e, f with x = a col + b row + c and y = d col + e row + f."""

    crs: str
    transform: tuple[float, ...]
    pixel_m: float | None = None

    @property
    def matrix(self) -> Array:
        """As a homography."""
        return np.reshape([*self.transform, 0, 0, 1], (3, 3))

    def centres(self, pixels: Array) -> Array:
        """The x and y of the centres of (..., column and row)."""
        return np.asarray((pixels + 0.5) @ self.matrix[:2, :2].T + self.matrix[:2, 2])

    def pixels_at(self, places: Array) -> Array:
        """The inverse of `centres`."""
        return np.asarray(
            (places - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T - 0.5
        )

    def moved(self, top: float, left: float) -> Georeference:
        a, b, c, d, e, f = self.transform
        moved = (a, b, c + a * left + b * top, d, e, f + d * left + e * top)
        return Georeference(self.crs, moved, self.pixel_m)

    def resized(self, before: Shape, after: Shape) -> Georeference:
        down, across = before[0] / after[0], before[1] / after[1]
        a, b, c, d, e, f = self.transform
        pixel_m = self.pixel_m and self.pixel_m * (down * across) ** 0.5
        return Georeference(self.crs, (a * across, b * down, c, d * across, e * down, f), pixel_m)


@dataclass(frozen=True, eq=False)
class Raster:
    """Pixels that know what they are and where they lie.

    Attributes:
        pixels: float32 of shape (band, row, column), with NaN for no data.
        bands: The name of each band, such as `red` or `ndvi`.
        provenance: Where the pixels came from, and what was done to them.
        place: Their place on the Earth; None for a single frame.
    """

    pixels: Array
    bands: tuple[str, ...]
    provenance: Provenance = field(default_factory=Provenance)
    place: Georeference | None = None

    def band(self, name: str) -> Array:
        """One band as (row, column). Raises `InputError` if there is none of that name."""
        plane: Array = self.pixels[band_number(self.bands, name)]
        return plane

    def with_band(self, name: str, values: ArrayLike) -> Raster:
        """A copy in which this band has these (row, column) values. A new name adds a band.

        Raises `InputError` if they have another shape.
        """
        planes = dict(zip(self.bands, self.pixels, strict=True))
        planes[name] = as_band(name, values, self.pixels.shape[1:])
        return replace(self, pixels=np.stack([*planes.values()]), bands=tuple(planes))

    def as_raster(self) -> Raster:
        return self


class HasRaster(Protocol):
    """A raster, or a stage's result that can become one."""

    def as_raster(self) -> Raster: ...


def merged_limits(texts: Iterable[str]) -> str:
    """The words of `LIMITS` that are in any of these cells, as one cell."""
    every = ",".join(texts)
    return ", ".join(word for word in LIMITS if word in every)


def band_number(bands: Sequence[str], name: str) -> int:
    if name not in bands:
        raise InputError(f"There is no band '{name}' here. Choose from {', '.join(bands)}.")
    return bands.index(name)


def as_band(name: str, values: ArrayLike, shape: Sequence[int]) -> Array:
    """The user's values as float32, with NaN where they are masked."""
    plane = np.ma.filled(np.ma.asarray(values, np.float32), np.nan)
    if plane.shape != tuple(shape):
        raise InputError(f"The new {name} band has the shape {plane.shape}. Give {tuple(shape)}.")
    return np.ascontiguousarray(plane)


@dataclass(frozen=True)
class Layer:
    """A raster that is read a window at a time, since maps can be larger than memory.

    `read` returns float32 (band, row, column) with NaN for no data. A `striped` file stores
    whole rows together. `notes` say what was assumed in opening it. A photo can also
    `read_reduced`, 2, 4 or 8 times smaller, which is quicker.
    """

    shape: Shape
    bands: tuple[str, ...]
    read: Callable[[Window], Array]
    provenance: Provenance = field(default_factory=Provenance)
    place: Georeference | None = None
    striped: bool = True
    notes: Sequence[str] = ()
    read_reduced: Callable[[Window, int], Array] | None = None

    @classmethod
    def of(cls, raster: Raster) -> Self:
        _, rows, columns = raster.pixels.shape
        return cls(
            (rows, columns),
            raster.bands,
            lambda at: raster.pixels[:, *at],
            raster.provenance,
            raster.place,
        )

    @property
    def whole(self) -> Window:
        return slice(0, self.shape[0]), slice(0, self.shape[1])

    @property
    def pixel_m(self) -> float | None:
        """The size of a pixel on the ground."""
        known = self.provenance
        if self.place:
            return self.place.pixel_m
        return known.height_m / known.focal_px if known.height_m and known.focal_px else None

    def holding(self, window: Window) -> Layer:
        """The same layer with one window in memory, for many small reads within it."""
        pixels, (top, left) = self.read(window), (part.start for part in window)
        return replace(self, read=lambda inner: pixels[:, *shifted(inner, -top, -left)])

    def load(self) -> Raster:
        return Raster(self.read(self.whole), self.bands, self.provenance, self.place)


def size_of(window: Window) -> Shape:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def windows(shape: Shape, step: Shape) -> list[Window]:
    """Windows of `step` that cover `shape`, row by row."""
    return [
        (slice(top, min(top + step[0], shape[0])), slice(left, min(left + step[1], shape[1])))
        for top in range(0, shape[0], step[0])
        for left in range(0, shape[1], step[1])
    ]


def shifted(window: Window, down: int, right: int) -> Window:
    rows, columns = window
    return slice(rows.start + down, rows.stop + down), slice(
        columns.start + right, columns.stop + right
    )
