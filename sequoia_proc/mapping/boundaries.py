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
from sequoia_proc.mapping.stations import WGS84, reprojected

# Only formats that hold their own data: GDAL also opens ones that point to other files or hosts.
_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".kml", ".kmz", ".zip")
_POINTS_ELSEWHERE = re.compile(rb"<OGR(VRT|WFS)DataSource|gdal_streamed_alg", re.IGNORECASE)
MAX_BYTES = 200_000_000
_NAMES = ("plot|zone", "(plot|zone)[ _-]?(id|name|no|nr|number)", "name", "id", "label|code|field")


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Shapely polygons, each with its own attributes."""

    path: Path
    shapes: Array
    attributes: list[dict[str, Any]]
    crs: str

    def names(self) -> list[str]:
        """From an attribute that tells all the outlines apart, or else their numbers."""
        columns = dict.fromkeys(name for own in self.attributes for name in own)
        ranked = [c for wanted in _NAMES for c in columns if re.fullmatch(wanted, c, re.IGNORECASE)]
        numbers = [str(number) for number in range(1, len(self.shapes) + 1)]
        for column in ranked:
            values = [_text(own.get(column)) for own in self.attributes]
            names = [value or f"no. {n}" for value, n in zip(values, numbers, strict=True)]
            if 2 * sum(map(bool, values)) >= len(values) and len(set(names)) == len(names):
                return names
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
    return [f"/vsizip/{path.absolute().as_posix()}/{name}" for name in names]


def read_boundaries(path: Path) -> Boundaries:
    """The polygons of every layer of a file."""
    import pyogrio
    import shapely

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
    layers: list[Boundaries] = []
    try:
        with warnings.catch_warnings(action="ignore"):
            read = [
                pyogrio.raw.read(dataset, layer=name, force_2d=True, datetime_as_string=True)
                for dataset in _datasets(path)
                for name, kind in pyogrio.list_layers(dataset)
                if kind
            ]
    except (RuntimeError, ValueError, BadZipFile) as error:
        raise InputError(f"{path} cannot be read. Save it again from a GIS.") from error
    for about, _, geometry, values in read:
        shapes = shapely.from_wkb(geometry, on_invalid="ignore")
        # Outlines drawn by hand or by a tractor cross themselves and have spikes.
        shapes = shapely.make_valid(shapes, method="structure", keep_collapsed=False)
        areas = np.flatnonzero(shapely.area(shapes) > 0)
        if len(areas) and not about["crs"]:
            raise InputError(
                f"{path} names no coordinate system. Add its .prj file, or set one in a GIS."
            )
        columns = dict(zip(about["fields"], (column.tolist() for column in values), strict=True))
        attributes = [{name: _cell(column[i]) for name, column in columns.items()} for i in areas]
        layers += [Boundaries(path, shapes[areas], attributes, about["crs"])] if len(areas) else []
    if not layers:
        raise InputError(f"{path} holds no polygons. Draw the outlines as polygons, not as lines.")
    shapes = np.concatenate([layer.in_crs(layers[0].crs) for layer in layers])
    attributes = [own for layer in layers for own in layer.attributes]
    return Boundaries(path, shapes, attributes, layers[0].crs)
