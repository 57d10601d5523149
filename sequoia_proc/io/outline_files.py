"""Writing outlines with their attributes, in the format that a file's suffix names."""

import json
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.io.files import writing_to

_DRIVERS = {".gpkg": "GPKG", ".geojson": "GeoJSON", ".shp": "ESRI Shapefile"}
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?")
_SHAPEFILE = (".shp", ".shx", ".dbf", ".prj", ".cpg")


def outline_files(path: Path) -> list[str]:
    """The names of the files that `write_outlines` makes. Raises `InputError` for another kind."""
    if path.suffix.lower() not in _DRIVERS:
        raise InputError(f"-o {path}: give a name that ends in {', '.join(_DRIVERS)}.")
    return [path.stem + s for s in _SHAPEFILE] if path.suffix.lower() == ".shp" else [path.name]


def moved_shapes(shapes: Array, source: str, target: str) -> Array:
    return np.asarray(shapely.transform(shapes, lambda xy: reprojected(xy, source, target)))


def write_outlines(path: Path, shapes: Array, crs: str, rows: Sequence[Mapping[str, Any]]) -> None:
    """GeoJSON is written in longitude and latitude, as its standard demands."""
    import pyogrio

    driver = _DRIVERS[path.suffix.lower()]
    if driver == "GeoJSON":
        shapes, crs = moved_shapes(shapes, crs, WGS84), WGS84
    names = [*dict.fromkeys(name for row in rows for name in row)]
    is_multi = bool((shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON).any())
    with writing_to(path), warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                [_column(name, [row.get(name) for row in rows]) for name in names],
                [f"{name}_" if name.lower() in ("fid", "geom") else name for name in names],
                driver=driver,
                crs=crs,
                geometry_type="MultiPolygon" if is_multi else "Polygon",
                promote_to_multi=is_multi,
            )
        except RuntimeError as error:
            raise OSError(str(error)) from error


def _column(name: str, cells: Sequence[Any]) -> Array:
    """A field book's numbers become numbers, but not a name such as 007."""
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    if name != "plot" and texts and all(map(_PLAIN_NUMBER.fullmatch, texts)):
        cells = [(json.loads(c) if c else None) if isinstance(c, str) else c for c in cells]
    if all(isinstance(cell, int) for cell in cells):
        return np.array(cells, np.int32 if max(map(abs, cells)) < 2**31 else np.int64)
    if all(isinstance(cell, int | float | None) for cell in cells):
        return np.array(cells, float)
    return np.array([None if cell is None else str(cell) for cell in cells], object)
