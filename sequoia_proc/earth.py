"""Distances on the ground from degrees, close enough for the extent of a farm."""

import numpy as np

from sequoia_proc.arrays import Array

METRES_PER_DEGREE = 111_195.0


def local_metres(degrees: Array, origin: Array) -> Array:
    """East and north of `origin`, for (..., longitude and latitude)."""
    along = METRES_PER_DEGREE * np.array([np.cos(np.radians(origin[1])), 1])
    return np.asarray(((degrees - origin + 180) % 360 - 180) * along)
