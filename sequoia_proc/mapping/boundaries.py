"""Field and plot outlines from GeoJSON, GeoPackage, Shapefile or KML, in any CRS."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
        for column in ranked:
            values = [_text(own.get(column)) for own in self.attributes]
            if all(values) and len(set(values)) == len(values):
                return values
        return [str(number) for number in range(1, len(self.shapes) + 1)]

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
    return "" if value is None or value != value else str(value).removesuffix(".0").strip()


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
                pyogrio.raw.read(
                    path.absolute(), layer=name, force_2d=True, datetime_as_string=True
                )
                for name, kind in pyogrio.list_layers(path.absolute())
                if kind
            ]
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{path} cannot be read. Save it again from a GIS.") from error
    for about, _, geometry, values in read:
        shapes = shapely.from_wkb(geometry, on_invalid="ignore")
        areas = np.flatnonzero((shapely.get_dimensions(shapes) == 2) & ~shapely.is_empty(shapes))
        if len(areas) and not about["crs"]:
            raise InputError(
                f"{path} names no coordinate system. Add its .prj file, or set one in a GIS."
            )
        columns = dict(zip(about["fields"], (column.tolist() for column in values), strict=True))
        attributes = [{name: column[i] for name, column in columns.items()} for i in areas]
        layers += [Boundaries(path, shapes[areas], attributes, about["crs"])] if len(areas) else []
    if not layers:
        raise InputError(f"{path} holds no polygons. Draw the outlines as polygons, not as lines.")
    shapes = np.concatenate([layer.in_crs(layers[0].crs) for layer in layers])
    attributes = [own for layer in layers for own in layer.attributes]
    shapes = shapely.make_valid(shapes)
    solid = np.flatnonzero(shapely.area(shapes) > 0).tolist()
    return Boundaries(path, shapes[solid], [attributes[i] for i in solid], layers[0].crs)
