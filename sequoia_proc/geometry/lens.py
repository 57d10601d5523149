"""Between rays and the pixels of the stored array. x is right, y down and z forward."""

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Lens, Triple

_INVERSION_STEPS = 8


def focal_px(lens: Lens) -> float:
    """The focal length at the centre of the image."""
    return 2 * lens.affine[0] / np.pi


def project(lens: Lens, rays: Array) -> Array:
    """Rays (..., 3) to pixels (..., 2)."""
    across = rays[..., :2]
    radius = np.maximum(np.sqrt(rays[..., 0] ** 2 + rays[..., 1] ** 2), 1e-12)
    angle = np.arctan2(radius, rays[..., 2]) * (2 / np.pi)
    on_image = across * (polyval(angle, lens.polynomial) / radius)[..., None]
    pixels: Array = on_image @ np.reshape(lens.affine, (2, 2)).T + lens.centre
    return pixels


def unproject(lens: Lens, pixels: Array) -> Array:
    """Pixels (..., 2) to rays (..., 3) with z = 1, by Newton's method on `project`."""
    rays = np.ones((*pixels.shape[:-1], 3))
    rays[..., :2] = (pixels - lens.centre) / focal_px(lens)
    nudges = 1e-6 * np.eye(3)[:2]
    for _ in range(_INVERSION_STEPS):
        reached = project(lens, rays)
        slopes = np.stack([project(lens, rays + nudge) - reached for nudge in nudges], -1) / 1e-6
        rays[..., :2] += np.linalg.solve(slopes, (pixels - reached)[..., None])[..., 0]
    return rays


def rotation(angles_deg: Triple) -> Array:
    """Rx(a) Ry(b) Rz(c), which turns a band's rays into the rig's."""
    x, y, z = (cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians(angles_deg)))
    matrix: Array = x @ y @ z
    return matrix
