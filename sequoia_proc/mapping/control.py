"""Surveyed points: reading them, and the correction that puts a map onto them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.io.crs import WGS84, in_crs_or_degrees
from sequoia_proc.io.tables import read_table, read_text
from sequoia_proc.mapping.alignment import Correction, no_shifts
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.pipeline.source_bands import frame_pixels

_COLUMNS = ("map_x", "map_y", "true_x", "true_y")
_UTM = re.compile(r"WGS\s*84\s+UTM\s+(\d+)\s*([NS])", re.IGNORECASE)
_MOST_POINTS = 1000
_FARTHEST_M = 100.0
_BLUNDER_PX = 25.0
# What a map may be off by, in metres at its edge: a shift, a turn and scale, a shear, a bend.
_SHIFT_M, _SIMILARITY_M, _SHEAR_PX, _BEND_PX = 30.0, 5.0, 3.0, 1.0


@dataclass(frozen=True)
class Mark:
    """A point's `true` position, and where it is `seen`: in pixels of an `image`, or on the map."""

    name: str
    true: tuple[float, float]
    seen: tuple[float, float]
    image: str | None = None


@dataclass(frozen=True)
class Control:
    """Without a `crs`, positions are in the map's, or longitude and latitude."""

    path: Path
    crs: str | None
    marks: Sequence[Mark]

    def points(self, frames: Sequence[Placed], map_crs: str) -> dict[str, Array]:
        """Each point that these frames show: its true place, and where their ground puts it."""
        crs, found = frames[0].ground.crs, defaultdict(list)
        for mark in self.marks:
            true = in_crs_or_degrees(np.array(mark.true), self.crs or map_crs, crs)
            if places := [*_places_of(mark, frames, map_crs)]:
                found[mark.name].append((true, min(places, key=lambda at: np.hypot(*(at - true)))))
        return {name: np.median(pairs, 0) for name, pairs in found.items()}

    def correction(
        self, points: dict[str, Array], frames: Sequence[Placed]
    ) -> tuple[Correction, dict[str, float | None]]:
        """And each point's error in metres when it is left out; None for an only point."""
        true, seen = np.moveaxis(np.array([*points.values()]), 1, 0)
        outlines, pixel_m = np.concatenate([f.outline for f in frames]), frames[0].pixel_m
        for name, metres in zip(points, np.hypot(*(seen - true).T), strict=True):
            if not metres < _FARTHEST_M:
                raise InputError(
                    f"{self.path}: {name} is {metres:,.0f} m from where the flight shows it. Check "
                    "its coordinates, their order, and the coordinate system."
                )
        middle, reach = outlines.mean(0), np.ptp(outlines, axis=0).max() / 2

        def predicted(used: Array, places: Array) -> Array:
            design = _terms((true[used] - middle) / reach, pixel_m).reshape(2 * used.sum(), -1)
            normal = design.T @ design + pixel_m**2 * np.eye(design.shape[1])
            weights = np.linalg.solve(normal, design.T @ (seen - true)[used].ravel())
            return np.asarray(_terms((places - middle) / reach, pixel_m) @ weights)

        errors: dict[str, float | None] = dict.fromkeys(points)
        for number, name in enumerate(points if len(points) > 1 else ()):
            others = np.arange(len(points)) != number
            errors[name] = float(np.hypot(*(true + predicted(others, true) - seen)[number]))
        known = {name: error for name, error in errors.items() if error is not None}
        if len(known) > 3 and max(known.values()) > _BLUNDER_PX * pixel_m:
            listed = ", ".join(
                f"{n} {known[n]:.2f} m" for n in sorted(known, key=known.__getitem__)[:-7:-1]
            )
            raise InputError(
                f"{self.path}: its points contradict each other. By the others, they are off by: "
                f"{listed}. Correct or remove the wrong one, which is likely the first."
            )
        shifts = no_shifts(outlines, reach / 10)
        shifts = shifts.plus(predicted(np.ones(len(points), bool), shifts.nodes))
        error_m = float(np.median([*known.values()])) if known else None
        return Correction(shifts, error_m, float(np.median(np.hypot(*(seen - true).T)))), errors


def _places_of(mark: Mark, frames: Sequence[Placed], map_crs: str) -> Iterator[Array]:
    """Where the flight's own GPS has a mark. Several frames may go by the name of its image."""
    ground = frames[0].ground
    if mark.image is not None:
        for frame in frames:
            for pixel in frame_pixels(frame.image, mark.image, np.array(mark.seen)):
                yield ground.seen(frame.camera, pixel)
        return
    place = in_crs_or_degrees(np.array(mark.seen), map_crs, ground.crs)
    if any(np.hypot(*(place - frame.outline.mean(0))) < frame.height_m for frame in frames):
        yield ground.under(place)[:2] + ground.origin


def _terms(places: Array, pixel_m: float) -> Array:
    """(..., east and north, term), each of the size that is expected of it."""
    z = places[..., 0] + 1j * places[..., 1]
    terms = [_SHIFT_M + 0 * z, _SIMILARITY_M * z, _SHEAR_PX * pixel_m * z.conj()]
    terms += [_BEND_PX * pixel_m * bend for bend in (z * z, z * z.conj())]
    both_ways = np.stack([way * term for term in terms for way in (1, 1j)], -1)
    return np.stack([both_ways.real, both_ways.imag], -2)


def read_control(path: Path) -> Control:
    """OpenDroneMap's `gcp_list.txt`, or a table with `map_x`, `map_y`, `true_x` and `true_y`."""
    text = read_text(path)
    control = (
        _table(path)
        if re.search(r"map[ _]*x", text[:5000], re.IGNORECASE)
        else _gcp_list(path, text)
    )
    if not 0 < len(control.marks) <= _MOST_POINTS:
        raise InputError(
            f"{path} has {len(control.marks):,} marks. Give from 1 to {_MOST_POINTS:,}."
        )
    return control


def _table(path: Path) -> Control:
    table, marks = read_table(path, *_COLUMNS), list[Mark]()
    names = next((c for c in ("name", "point", "id") if c in table.columns), None)
    for row, line in zip(table.rows, table.lines, strict=True):
        x, y, true_x, true_y = (table.number(row, line, column) for column in _COLUMNS)
        marks.append(
            Mark(row[names] if names else f"point {len(marks) + 1}", (true_x, true_y), (x, y))
        )
    if len({mark.name for mark in marks}) < len(marks):
        raise InputError(f"{path} has two points of the same name. Rename one.")
    return Control(path, None, marks)


def _gcp_list(path: Path, text: str) -> Control:
    from pyproj import CRS
    from pyproj.exceptions import CRSError

    lines = [(n, line.strip()) for n, line in enumerate(text.splitlines(), 1)]
    (_, system), *rows = [entry for entry in lines if entry[1] and entry[1][0] != "#"] or [(0, "")]
    if zone := _UTM.fullmatch(system):
        system = f"EPSG:{(32600 if zone[2] in 'Nn' else 32700) + int(zone[1])}"
    try:
        crs = WGS84 if system.upper() == "WGS84" else CRS(system).to_wkt()
    except CRSError:
        raise InputError(
            f"{path} starts neither with a coordinate system, such as EPSG:32633, nor with the "
            f"columns {', '.join(_COLUMNS)}. Add one of the two."
        ) from None
    names: dict[tuple[float, float], str] = {}
    marks = []
    for number, line in rows:
        try:
            x, y, _, column, row = map(float, (words := line.split())[:5])
            name = names.setdefault((x, y), words[6] if words[6:] else f"point {len(names) + 1}")
            marks.append(Mark(name, (x, y), (column, row), words[5]))
        except ValueError, IndexError:
            raise InputError(
                f"{path}, line {number} cannot be read. Give x y z column row image, with spaces."
            ) from None
    return Control(path, crs, marks)
