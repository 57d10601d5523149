"""Field and plot outlines from GeoJSON, GeoPackage, Shapefile or KML, in any CRS."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError

# Only formats that hold their own data: GDAL also opens ones that point to other files or hosts.
_SUFFIXES = (".geojson", ".json", ".gpkg", ".shp", ".kml", ".kmz", ".zip")


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Shapely polygons, each with its own attributes."""

    path: Path
    shapes: Array
    attributes: list[dict[str, Any]]
    crs: str

    def in_crs(self, crs: str) -> Array:
        import shapely
        from rasterio.warp import transform

        def move(points: Array) -> Array:
            return np.transpose(transform(self.crs, crs, *points.T))

        try:
            return np.asarray(shapely.transform(self.shapes, move))
        except Exception as error:  # GDAL's error types are private
            raise InputError(
                f"{self.path}: its coordinates do not fit its coordinate system. Set the right one "
                "in a GIS and save it again; GeoJSON is longitude first, then latitude."
            ) from error


def read_boundaries(path: Path) -> Boundaries:
    """The polygons of every layer of a file."""
    import pyogrio
    import shapely

    if not path.is_file() or path.suffix.lower() not in _SUFFIXES:
        cause = "is not a kind of file that holds boundaries" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give a GeoJSON, GeoPackage, Shapefile or KML file.")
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
    return Boundaries(path, shapely.make_valid(shapes), attributes, layers[0].crs)
