"""The first MicaSense light sensor (DLS 1), whose flat diffuser reflects more of a low sun."""

from itertools import pairwise

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.radiometry.tilt import sensor_rotations

_REFRACTIVE_INDICES = (1.000277, 1.6, 1.38)  # air, polycarbonate, PTFE
_CLEAR_SKY_DIFFUSE = 1 / 6  # of the direct light
_MOST_TILT_DEG = 35.0  # no drone leans so far in a survey, but these sensors do claim it
_LEAST_COSINE = 0.1


def transmission(cosine: Array) -> Array:
    """The share of unpolarised light that passes, by Fresnel's equations at each surface.

    `cosine` is that of the angle between the sun and the sensor's normal.
    """
    passed = np.ones_like(cosine)
    for before, after in pairwise(_REFRACTIVE_INDICES):
        refracted = np.sqrt(1 - (before / after) ** 2 * (1 - cosine**2))
        s_wave = (before * cosine - after * refracted) / (before * cosine + after * refracted)
        p_wave = (before * refracted - after * cosine) / (before * refracted + after * cosine)
        passed, cosine = passed * (1 - (s_wave**2 + p_wave**2) / 2), refracted
    return passed


def sun_cosines(sun_deg: Array, angles_deg: Array) -> tuple[Array, Array]:
    """The cosine of the sun's angle to the sensor, and to level ground.

    `sun_deg` is (record, elevation and azimuth), and `angles_deg` is (record, yaw, pitch and roll)
    with north, east and down as the axes. A sensor with unknown or absurd angles counts as level.
    """
    elevation, azimuth = np.radians(sun_deg).T
    north, east = np.cos(elevation) * np.array([np.cos(azimuth), np.sin(azimuth)])
    normals = -sensor_rotations(np.nan_to_num(angles_deg))[..., 2]
    on_sensor = (normals * np.column_stack([north, east, -np.sin(elevation)])).sum(1)
    believed = (-normals[:, 2] > np.cos(np.radians(_MOST_TILT_DEG))) & np.isfinite(on_sensor)
    on_sensor = np.where(believed, on_sensor, np.sin(elevation))
    return np.maximum(on_sensor, _LEAST_COSINE), np.maximum(np.sin(elevation), _LEAST_COSINE)


def clear_sky_levelling(on_sensor: Array, on_ground: Array) -> Array:
    """The light on level ground over that on the sensor, from the two `sun_cosines`."""
    return np.asarray((on_ground + _CLEAR_SKY_DIFFUSE) / (on_sensor + _CLEAR_SKY_DIFFUSE))
