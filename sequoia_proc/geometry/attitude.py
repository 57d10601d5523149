"""Which way a camera looks, and where on the ground it is."""

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.lens import rotation

_LOOKING_DOWN = np.diag([1.0, -1.0, -1.0])


def camera_to_ground(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Array:
    """The rotation from an upright image's rays to east, north and up.

    Yaw is the compass heading of the image's top. With positive pitch the camera looks towards
    the image's top, and with positive roll towards its left.
    """
    turn: Array = rotation((0, 0, -yaw_deg)) @ rotation((pitch_deg, roll_deg, 0)) @ _LOOKING_DOWN
    return turn
