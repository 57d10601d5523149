"""Degrees, metres and coordinate systems."""

import numpy as np

from sequoia_proc.arrays import Array

WGS84 = "EPSG:4326"
METRES_PER_DEGREE = 111_195.0


def local_metres(degrees: Array, origin: Array) -> Array:
    """East and north of `origin`, for (..., longitude and latitude). Close enough within a farm."""
    along = METRES_PER_DEGREE * np.array([np.cos(np.radians(origin[1])), 1])
    return np.asarray(((degrees - origin + 180) % 360 - 180) * along)


def utm_zone(longitude: float, latitude: float) -> str:
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60}"


def reprojected(points: Array, source: str, target: str) -> Array:
    """(point, x and y) in another coordinate system."""
    from rasterio.warp import transform

    return np.array(transform(source, target, *points.T)).T
