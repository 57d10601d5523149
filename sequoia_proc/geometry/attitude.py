"""Which way a camera looks, and where on the ground its rays land."""

import numpy as np

from sequoia_proc.arrays import Array

_LOOKING_DOWN = np.diag([1.0, -1.0, -1.0])


def camera_to_ground(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """The rotation from an upright image's rays to east, north and up.

    Yaw is the compass heading of the image's top. With positive pitch the camera looks towards
    the image's top, and with positive roll towards its left.
    """
    return rotations(np.radians([yaw_deg, pitch_deg, roll_deg]))


def rotations(attitudes: Array) -> Array:
    """`camera_to_ground` for (..., yaw, pitch and roll) in radians."""
    yaw, pitch, roll = np.moveaxis(attitudes, -1, 0)
    return np.asarray(_about(2, -yaw) @ _about(0, pitch) @ _about(1, roll) @ _LOOKING_DOWN)


def _about(axis: int, angles: Array) -> Array:
    turn = np.zeros((*np.shape(angles), 3, 3))
    first, second = (axis + 1) % 3, (axis + 2) % 3
    turn[..., axis, axis] = 1
    turn[..., first, first] = turn[..., second, second] = np.cos(angles)
    turn[..., second, first], turn[..., first, second] = np.sin(angles), -np.sin(angles)
    return turn


def rays_to_ground(poses: Array) -> Array:
    """Homographies from rays to level ground, for (frame, east, north, height and attitude)."""
    landing = np.zeros((len(poses), 3, 3))
    landing[:, 0, 0] = landing[:, 1, 1] = poses[:, 2]
    landing[:, :2, 2], landing[:, 2, 2] = -poses[:, :2], -1
    return np.asarray(landing @ rotations(poses[:, 3:]))


def through(homography: Array, points: Array) -> Array:
    """Points (..., 2) through one homography, or each through its own."""
    x, y = points[..., 0], points[..., 1]
    u, v, w = (
        row[..., 0] * x + row[..., 1] * y + row[..., 2] for row in np.moveaxis(homography, -2, 0)
    )
    return np.stack([u / w, v / w], -1)
