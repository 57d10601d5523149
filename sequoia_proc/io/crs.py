"""Degrees, metres and coordinate systems."""

import math
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from sequoia_proc.arrays import Array

if TYPE_CHECKING:
    from pyproj import Transformer

WGS84 = "EPSG:4326"
_WGS84_RADIUS_M = 6_378_137.0
_TRUE_TO_SCALE = 0.002  # as UTM and national grids are
METRES_PER_DEGREE = 111_195.0


def local_metres(degrees: Array, origin: Array) -> Array:
    """East and north of `origin`, for (..., longitude and latitude). Close enough within a farm."""
    along = METRES_PER_DEGREE * np.array([np.cos(np.radians(origin[1])), 1])
    return np.asarray(((degrees - origin + 180) % 360 - 180) * along)


def utm_zone(longitude: float, latitude: float) -> str:
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60}"


def reprojected(points: Array, source: str, target: str) -> Array:
    """(..., x and y) in another coordinate system; infinite where they do not fit theirs."""
    if source == target:
        return points
    return np.stack(_transformer(source, target).transform(points[..., 0], points[..., 1]), -1)


@lru_cache(maxsize=16)
def _transformer(source: str, target: str) -> Transformer:
    from pyproj import Transformer

    return Transformer.from_crs(source, target, always_xy=True)


@lru_cache(maxsize=16)
def unknown_datum(first: str, second: str) -> str | None:
    """The one of two coordinate systems whose datum cannot be tied to the other's, if any.

    On an old ellipsoid, the shift that would be left out is up to several hundred metres.
    """
    from pyproj import CRS

    systems = {crs: CRS(crs) for crs in (first, second)}
    if systems[first].equals(systems[second], ignore_axis_order=True):
        return None
    for crs, system in systems.items():
        is_modern = system.ellipsoid and system.ellipsoid.semi_major_metre == _WGS84_RADIUS_M
        if not is_modern and "ballpark" in _transformer(crs, WGS84).description.lower():
            return crs
    return None


def ground_pixel_m(crs: str, matrix: Array, shape: tuple[int, int]) -> float | None:
    """The side on the ground of the middle pixel of a grid, which `matrix` takes into `crs`.

    None if the system is not one of the Earth. A Web Mercator metre is only 59 cm at 54° N.
    """
    from pyproj import CRS, Geod

    system = CRS(crs)
    if not (system.is_projected or system.is_geographic):
        return None
    corners = np.add([(0, 0, 0), (1, 0, 0), (1, 1, 0)], (shape[1] / 2, shape[0] / 2, 1))
    degrees = reprojected((corners @ matrix.T)[:, :2], crs, WGS84)
    sides = Geod(ellps="WGS84").line_lengths(*degrees.T)
    on_ground = math.sqrt(sides[0] * sides[1])
    nominal = math.sqrt(abs(np.linalg.det(matrix))) * system.axis_info[0].unit_conversion_factor
    if not math.isfinite(on_ground):
        return None
    return nominal if math.isclose(on_ground, nominal, rel_tol=_TRUE_TO_SCALE) else on_ground


def convergence_deg(crs: str, longitude: float, latitude: float) -> float:
    """How far the grid's north lies clockwise of true north."""
    from pyproj import Proj

    return float(Proj(crs).get_factors(longitude, latitude).meridian_convergence)


def in_crs_or_degrees(points: Array, source: str, target: str) -> Array:
    """`reprojected` for typed coordinates, which are longitude and latitude if they are so
    small."""
    return reprojected(points, WGS84 if (np.abs(points) <= (180, 90)).all() else source, target)


def is_metric(crs: str, at: Array) -> bool:
    """Whether its units are metres of the ground at a place in it."""
    from pyproj import CRS

    unit = np.array([[1, 0, at[0]], [0, -1, at[1]], [0, 0, 1]])
    return CRS(crs).is_projected and ground_pixel_m(crs, unit, (0, 0)) == 1


def crs_name(crs: str) -> str:
    """Its EPSG code if it has one, else its definition."""
    from pyproj import CRS

    return crs if crs.startswith("EPSG:") else ":".join(CRS(crs).to_authority() or [crs])
