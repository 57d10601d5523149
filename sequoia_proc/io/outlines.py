"""Field and plot outlines from GeoJSON, GeoPackage, Shapefile or KML, in any CRS."""

import math
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.io.crs import WGS84, reprojected

# Only formats that hold their own data: GDAL also opens ones that point to other files or hosts.
_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".kml", ".kmz", ".zip")
_POINTS_ELSEWHERE = re.compile(rb"<OGR(VRT|WFS)DataSource|gdal_streamed_alg", re.IGNORECASE)
MAX_BYTES = 200_000_000
LAYER = "layer"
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
        """From an attribute that tells all the outlines apart, or else their numbers."""
        columns = dict.fromkeys(name for own in self.attributes for name in own)
        ranked = [c for wanted in _NAMES for c in columns if re.fullmatch(wanted, c, re.IGNORECASE)]
        numbers = [str(number) for number in range(1, len(self.shapes) + 1)]
        for column in ranked:
            values = [_text(own.get(column)) for own in self.attributes]
            names = [value or f"no. {n}" for value, n in zip(values, numbers, strict=True)]
            layered = [
                f"{own.get(LAYER)} {name}" for own, name in zip(self.attributes, names, strict=True)
            ]
            for apart in (names, layered) if 2 * sum(map(bool, values)) >= len(values) else ():
                if len(set(apart)) == len(apart):
                    return apart
        return numbers

    def table(self, kind: str, taken: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Each outline's attributes by its name. Those called as one of `taken` get a prefix."""
        names, columns = self.names(), {}
        for column in dict.fromkeys(name for own in self.attributes for name in own):
            values = [own.get(column) for own in self.attributes]
            texts = [*map(_text, values)]
            if any(texts) and not (column.casefold() == kind and texts == names):
                shown = f"{kind}_{column}" if column.casefold() in taken else column
                columns[shown] = [
                    v if text else None for v, text in zip(values, texts, strict=True)
                ]
        return {name: {c: own[n] for c, own in columns.items()} for n, name in enumerate(names)}

    def areas_m2(self) -> list[float]:
        import shapely

        longitude, latitude = shapely.get_coordinates(self.in_crs(WGS84))[0]
        areas = shapely.area(self.in_crs(f"+proj=laea +lon_0={longitude} +lat_0={latitude}"))
        return list(areas.round(2).tolist())

    def in_crs(self, crs: str) -> Array:
        import shapely

        try:
            return np.asarray(
                shapely.transform(self.shapes, lambda xy: reprojected(xy, self.crs, crs))
            )
        except Exception as error:  # GDAL's error types are private
            raise InputError(
                f"{self.path}: its coordinates do not fit its coordinate system. Set the right one "
                "in a GIS and save it again; GeoJSON is longitude first, then latitude."
            ) from error


def _text(value: object) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else str(value).removesuffix(".0")
    return "" if value is None else str(value).strip()


def _cell(value: object) -> object:
    return ", ".join(map(str, value)) if isinstance(value, np.ndarray | list) else value


def _datasets(path: Path) -> list[str]:
    """A zipped Shapefile is often a zipped folder."""
    if path.suffix.lower() != ".zip":
        return [str(path.absolute())]
    with ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.lower().endswith(".shp") and "/._" not in n]
    if not names:
        raise InputError(f"{path} holds no Shapefile. Unzip it, and name the file of outlines.")
    return [f"/vsizip/{path.absolute().as_posix()}/{name}" for name in names]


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
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # GDAL's remarks
            read = [
                (
                    name,
                    pyogrio.raw.read(dataset, layer=name, force_2d=True, datetime_as_string=True),
                )
                for dataset in _datasets(path)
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
        ({LAYER: name} if several else {}) | own
        for name, layer in layers
        for own in layer.attributes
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
        n: own.tolist() for n, own in zip(about["fields"], values, strict=True) if n not in styles
    }
    attributes = [{name: _cell(column[i]) for name, column in columns.items()} for i in areas]
    return Boundaries(path, shapes[areas], attributes, about["crs"])
