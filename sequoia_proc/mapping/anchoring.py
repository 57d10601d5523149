"""Which coordinates a flight's map takes: its own GPS's, another map's, or those of a survey."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.crs import WGS84, is_metric, reprojected, utm_zone
from sequoia_proc.io.files import significant
from sequoia_proc.io.raster import NOT_ALIGNED, Layer, Provenance
from sequoia_proc.io.reading import open_raster
from sequoia_proc.mapping.alignment import Correction, align, working_pixel_m
from sequoia_proc.mapping.blending import Mosaic
from sequoia_proc.mapping.grids import corners_of
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.runs.fingerprints import fingerprint

REFERENCE, ALIGNED, CONTROLLED, UNASKED = "reference", "aligned", "control", "none"
_SAME_GROUND = 0.3  # of the smaller map
_MOST_TRIED = 4
_SAME_PIXEL = 2.5


@dataclass(frozen=True)
class Anchor:
    """The coordinates and the pixel grid that aligned maps share. `id` is unique to them."""

    id: str
    crs: str
    corner: tuple[float, float]
    pixel_m: float

    @classmethod
    def of_map(cls, path: Path, layer: Layer) -> Anchor:
        """With the map's own grid, unless that is turned or not in metres."""
        place, known = layer.place, layer.provenance
        if not (place and place.pixel_m):
            raise InputError(f"{path} has no coordinate system. Align to a georeferenced map.")
        shared = known.aligned_to if known.alignment != NOT_ALIGNED else None
        name = shared or f"{path.stem}-{fingerprint(path).digest[:8]}"
        across, shear, x, skew, down, y = place.transform
        if (
            not (shear or skew)
            and np.isclose(across, -down)
            and is_metric(place.crs, np.array([x, y]))
        ):
            return cls(name, place.crs, (x, y), across)
        zone = utm_zone(*corners_of(layer, WGS84).mean(0))
        return cls(name, zone, (0, 0), significant(place.pixel_m, 2))

    def pixel_for(self, native_m: float) -> float:
        """Its own, or for much finer or coarser pixels a whole fraction or multiple of it."""
        ratio = native_m / self.pixel_m
        if 1 / _SAME_PIXEL < ratio < _SAME_PIXEL:
            return self.pixel_m
        return self.pixel_m * round(ratio) if ratio > 1 else self.pixel_m / round(1 / ratio)


@dataclass(frozen=True)
class Alignment:
    """How a map came by its `anchor`; docs/formats.md has the fields."""

    anchor: Anchor
    status: str
    matched_with: str | None = None
    error_m: float | None = None
    shift_m: float | None = None
    control_errors_m: dict[str, float | None] = field(default_factory=dict)

    def tagged(self, provenance: Provenance) -> Provenance:
        return replace(provenance, alignment=self.status, aligned_to=self.anchor.id)


@dataclass(frozen=True, eq=False)
class Reference:
    """A map that others can be aligned to. `outline` is in longitude and latitude."""

    path: Path
    day: str | None
    outline: Array
    anchor: Anchor

    @classmethod
    def at(cls, path: Path) -> Reference:
        layer = open_raster(path)
        anchor = Anchor.of_map(path, layer)
        return cls(path, layer.provenance.date, corners_of(layer, WGS84), anchor)

    def shows(self, outline: Array) -> bool:
        """Whether it is of the same ground, and not of a neighbouring field."""
        ours, theirs = shapely.Polygon(self.outline), shapely.Polygon(outline)
        return bool((ours & theirs).area > _SAME_GROUND * min(ours.area, theirs.area))

    def days_from(self, day: str | None) -> int:
        """An undated map comes first, since only the user can have named it."""
        if not (day and self.day):
            return -1
        return abs((date.fromisoformat(day) - date.fromisoformat(self.day)).days)


def outline_of(frames: Sequence[Placed]) -> Array:
    """Around all of them, in longitude and latitude."""
    hull = shapely.multipoints(np.concatenate([frame.outline for frame in frames])).convex_hull
    return reprojected(shapely.get_coordinates(hull.simplify(1)), frames[0].ground.crs, WGS84)


def preview_for_matching(frames: Sequence[Placed]) -> Layer:
    """The frames' map by their own GPS."""
    places, native_m = (
        np.concatenate([f.outline for f in frames]),
        np.median([f.pixel_m for f in frames]),
    )
    pixel_m = working_pixel_m(places, float(native_m))
    return Mosaic.on_grid(frames, frames[0].ground.crs, pixel_m).layer(Provenance())


def aligned(
    moving: Layer,
    crs: str,
    day: str | None,
    anchor: Anchor,
    references: Sequence[Reference],
    workers: int | None,
) -> tuple[Alignment, Correction | None]:
    """By the first reference that gives a sure match, from the nearest date: the crop changes."""
    for reference in sorted(references, key=lambda other: other.days_from(day))[:_MOST_TRIED]:
        try:
            found = align(moving, open_raster(reference.path), crs, workers)
        except FrameError as error:
            raise InputError(f"{error} Other maps are aligned to it.") from error
        if found:
            return Alignment(
                anchor, ALIGNED, reference.path.stem, found.error_m, found.shift_m
            ), found
    return Alignment(anchor, NOT_ALIGNED), None


def in_two_rounds[Item](items: Sequence[Item], attempt: Callable[[Item, bool], bool]) -> None:
    """Attempt each item, and those that fail again after the others, which may link them.

    `attempt` is told whether it is the last one.
    """
    waiting = list(items)
    while waiting:
        failed = [item for item in waiting if not attempt(item, len(waiting) == 1)]
        if len(failed) == len(waiting):
            for item in failed if len(waiting) > 1 else ():
                attempt(item, True)
            return
        waiting = failed
