"""Field and plot outlines from GeoJSON, GeoPackage, Shapefile or KML, in any CRS."""

import math
import re
import shutil
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from charset_normalizer import from_bytes

from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.crs import WGS84, reprojected, unknown_datum
from sequoia_proc.io.files import significant, visible_files

# Only formats that hold their own data: GDAL also opens ones that point to other files or hosts.
_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".kml", ".kmz", ".zip")
_POINTS_ELSEWHERE = re.compile(rb"<OGR(VRT|WFS)DataSource|gdal_streamed_alg", re.IGNORECASE)
MAX_BYTES = 200_000_000
LAYER = "layer"
_NO_CODE_PAGE = (b"\0", b"W")  # what programs put in a .dbf's header, whatever they write
_DBF = ["utf_8", "cp1252"]
_KML_STYLES = ("tessellate", "extrude", "visibility", "altitudeMode", "drawOrder")
_NAMES = ("plot|zone", "(plot|zone)[ _-]?(id|name|no|nr|number)", "name", "id", "label|code|field")


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Shapely polygons, each with its own attributes."""

    path: Path
    shapes: Array
    attributes: list[dict[str, Any]]
    crs: str
    notes: Sequence[str] = ()

    def names(self) -> list[str]:
        """From the attribute that names the outlines, or else their numbers.

        A name that several share gets a count, as in `4 (1)` and `4 (2)`.
        """
        columns = dict.fromkeys(name for row in self.attributes for name in row)
        ranked = [c for wanted in _NAMES for c in columns if re.fullmatch(wanted, c, re.IGNORECASE)]
        named = {column: names for column in ranked if (names := self._names_in(column))}
        # Any other name gives way to a later one that is unique. A plot's own number never does.
        chosen = next(
            (
                names
                for column, names in named.items()
                if len(set(names)) == len(names) or re.match(_NAMES[0], column, re.IGNORECASE)
            ),
            next(iter(named.values()), [str(n) for n in range(1, len(self.shapes) + 1)]),
        )
        totals, so_far = Counter(chosen), Counter[str]()
        for index, name in enumerate(chosen):
            so_far[name] += 1
            chosen[index] = f"{name} ({so_far[name]})" if totals[name] > 1 else name
        return chosen

    def _names_in(self, column: str) -> list[str]:
        """Empty if most outlines have none. The layer goes in front where that tells them apart."""
        values = [_text(row.get(column)) for row in self.attributes]
        if 2 * sum(map(bool, values)) < len(values):
            return []
        names = [value or f"no. {number}" for number, value in enumerate(values, 1)]
        layered = [f"{row.get(LAYER)} {n}" for row, n in zip(self.attributes, names, strict=True)]
        return layered if len(set(layered)) > len(set(names)) else names

    def table(self, kind: str, taken: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Each outline's attributes by its name. Those called as one of `taken` get a prefix."""
        names, columns = self.names(), {}
        for column in dict.fromkeys(name for row in self.attributes for name in row):
            values = [row.get(column) for row in self.attributes]
            texts = [*map(_text, values)]
            if any(texts) and not (column.casefold() == kind and texts == names):
                shown = f"{kind}_{column}" if column.casefold() in taken else column
                columns[shown] = [
                    v if text else None for v, text in zip(values, texts, strict=True)
                ]
        return {name: {c: cells[n] for c, cells in columns.items()} for n, name in enumerate(names)}

    def areas_m2(self) -> list[float]:
        import shapely

        return [significant(area, 6) for area in shapely.area(self._in_metres().shapes).tolist()]

    def shrunk(self, metres: float) -> Boundaries:
        """Each outline less a margin. Raises `InputError` if nothing is left of one."""
        import shapely

        local = self._in_metres()
        shapes = shapely.buffer(local.shapes, -metres, join_style="mitre")
        if (gone := np.flatnonzero(shapely.is_empty(shapes))).size:
            raise InputError(
                f"--buffer {metres:g} leaves nothing of {self.names()[gone[0]]} in {self.path}. "
                "Give less than half of a plot's width, in metres."
            )
        return replace(self, shapes=replace(local, shapes=shapes)._moved(self.crs))

    def _in_metres(self) -> Boundaries:
        import shapely

        longitude, latitude = shapely.get_coordinates(self._moved(WGS84))[0]
        equal_area = f"+proj=laea +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
        return replace(self, shapes=self._moved(equal_area), crs=equal_area)

    def in_crs(self, crs: str, of: object = "the images") -> Array:
        """The shapes in the coordinate system `of` some file. Raises `FrameError` if that one
        cannot be tied to theirs, and `InputError` if theirs is at fault."""
        if unknown := unknown_datum(self.crs, crs):
            culprit, error = (of, FrameError) if unknown == crs else (self.path, InputError)
            raise error(
                f"{culprit} has a coordinate system with no known datum, so outlines could land "
                "hundreds of metres off. Assign its EPSG code in a GIS, or give the outlines and "
                "the map the very same system."
            )
        return self._moved(crs)

    def _moved(self, crs: str) -> Array:
        import shapely
        from pyproj.exceptions import ProjError

        with suppress(ProjError):
            moved = reprojected(shapely.get_coordinates(self.shapes), self.crs, crs)
            if np.isfinite(moved).all():
                return np.asarray(shapely.set_coordinates(self.shapes.copy(), moved))
        raise InputError(
            f"{self.path}: its coordinates do not fit its coordinate system. Set the right one "
            "in a GIS and save it again; GeoJSON is longitude first, then latitude."
        )


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _cell(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, np.ndarray | list) else value


def _plain_copies(path: Path, scratch: Path) -> list[Path]:
    """The file, or an archive's Shapefiles, under names in which GDAL finds no syntax of its
    own."""
    if path.suffix.lower() == ".zip":
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} holds over {MAX_BYTES // 10**6} MB. Zip only the outlines."
                )
            archive.extractall(scratch / "unzipped")
        datasets = list(visible_files(scratch / "unzipped", [".shp"]))
        if not datasets:
            raise InputError(f"{path} holds no Shapefile. Unzip it, and name the file of outlines.")
    else:
        datasets = [path]
    copies = []
    for number, dataset in enumerate(datasets):
        copy = scratch / str(number) / (dataset.stem.replace("!", "_") + dataset.suffix.lower())
        copy.parent.mkdir()
        is_shapefile = copy.suffix == ".shp"
        for part in (
            dataset.parent.glob(f"{escape(dataset.stem)}.???") if is_shapefile else [dataset]
        ):
            shutil.copyfile(part, copy.with_suffix(part.suffix.lower()))
        if is_shapefile and not copy.with_suffix(".dbf").exists():
            raise InputError(
                f"{path} lacks its .dbf file, which holds the outlines' names. Copy that beside it."
            )
        copies.append(copy)
    return copies


def _read_options(dataset: Path) -> dict[str, Any]:
    if dataset.suffix in (".geojson", ".json"):
        return {"DATE_AS_STRING": "YES"}  # or a name such as 24-01-01 would be rewritten
    if dataset.suffix == ".shp" and not dataset.with_suffix(".cpg").exists():
        table = dataset.with_suffix(".dbf").read_bytes()
        records = table[int.from_bytes(table[8:10], "little") :]
        if table[29:30] in _NO_CODE_PAGE and (
            text := from_bytes(records, cp_isolation=_DBF).best()
        ):
            return {"encoding": text.encoding.replace("_", "-")}
    return {}


def _require_plain_file(path: Path) -> None:
    if not path.is_file() or path.suffix.lower() not in _SUFFIXES:
        cause = "is not a kind of file that holds boundaries" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give a GeoJSON, GeoPackage, Shapefile or KML file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is over {MAX_BYTES // 10**6} MB. Save only this field's outlines."
        )
    with path.open("rb") as file:
        if _POINTS_ELSEWHERE.search(file.read(2**16)):
            raise InputError(f"{path} only points to other data. Save that as GeoJSON.")


def read_boundaries(path: Path) -> Boundaries:
    """The polygons of every layer of a file."""
    import pyogrio

    _require_plain_file(path)
    try:
        with (
            TemporaryDirectory() as scratch,
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),  # GDAL's remarks
        ):
            read = [
                (name, pyogrio.raw.read(dataset, layer=name, **options))
                for dataset in _plain_copies(path, Path(scratch))
                for options in [
                    _read_options(dataset) | {"force_2d": True, "datetime_as_string": True}
                ]
                for name, kind in pyogrio.list_layers(dataset)
                if kind
            ]
    except InputError:
        raise
    except (RuntimeError, ValueError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read. Save it again from a GIS.") from error
    every = [(name, _layer(path, about, wkb, values)) for name, (about, _, wkb, values) in read]
    layers = [(name, layer) for name, layer in every if len(layer.shapes)]
    if not layers:
        raise InputError(f"{path} holds no polygons. Draw the outlines as polygons, not as lines.")
    crs, several, notes = layers[0][1].crs, len(layers) > 1, []
    shapes = np.concatenate([layer.in_crs(crs) for _, layer in layers])
    attributes = [
        ({LAYER: name} if several else {}) | row
        for name, layer in layers
        for row in layer.attributes
    ]
    if several:
        notes.append(f"All layers of {path} were used: {', '.join(name for name, _ in layers)}.")
    if skipped := sum(len(wkb) for _, (_, _, wkb, _) in read) - len(shapes):
        notes.append(f"{skipped} feature(s) of {path} enclose no area, and were skipped.")
    return Boundaries(path, shapes, attributes, crs, notes)


def _layer(path: Path, about: dict[str, Any], wkb: Array, values: Sequence[Array]) -> Boundaries:
    import shapely

    shapes = shapely.from_wkb(wkb, on_invalid="ignore")
    rings = shapely.is_closed(shapes) & (shapely.get_dimensions(shapes) == 1)
    shapes[rings] = shapely.build_area(shapes[rings])
    # Outlines drawn by hand or by a tractor cross themselves and have spikes.
    shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
    areas = np.flatnonzero(shapely.area(shapes) > 0)
    if len(areas) and not about["crs"]:
        raise InputError(
            f"{path} names no coordinate system. Add its .prj file, or set one in a GIS."
        )
    styles = _KML_STYLES if path.suffix.lower().startswith(".km") else ()
    columns = {
        n: cells.tolist()
        for n, cells in zip(about["fields"], values, strict=True)
        if n not in styles
    }
    attributes = [{name: _cell(column[i]) for name, column in columns.items()} for i in areas]
    return Boundaries(path, shapes[areas], attributes, about["crs"])
