"""Which way a camera looks."""

import numpy as np
from scipy.spatial.transform import Rotation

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
    turns = Rotation.from_euler("ZXY", attitudes.reshape(-1, 3) * (-1, 1, 1)).as_matrix()
    return np.asarray(turns.reshape(*attitudes.shape, 3) @ _LOOKING_DOWN)
