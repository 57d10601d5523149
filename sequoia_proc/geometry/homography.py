"""Projective maps of the plane."""

import numpy as np

from sequoia_proc.arrays import Array


def transform_points(homography: Array, points: Array) -> Array:
    """Points (..., 2) through one homography, or each through its own."""
    x, y = points[..., 0], points[..., 1]
    u, v, w = (
        row[..., 0] * x + row[..., 1] * y + row[..., 2] for row in np.moveaxis(homography, -2, 0)
    )
    return np.stack([u / w, v / w], -1)
