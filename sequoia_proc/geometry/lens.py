"""Between rays and the pixels of the stored array. x is right, y down and z forward."""

import cv2
import numpy as np
from numpy.polynomial.polynomial import polyval

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Lens, PerspectiveLens, Triple
from sequoia_proc.errors import FrameError

_INVERSION_STEPS = 8


def focal_px(lens: Lens) -> float:
    """The focal length at the centre of the image."""
    return lens.focal[0] if isinstance(lens, PerspectiveLens) else 2 * lens.affine[0] / np.pi


def project(lens: Lens, rays: Array) -> Array:
    """Rays (..., X, Y and Z) to pixels (..., x and y) of the stored array.

    For a fisheye, θ = (2 / π) atan2(√(X² + Y²), Z), and the pixel is
    affine · polynomial(θ) · (X, Y) / √(X² + Y²) + centre. A pinhole follows Brown's model.
    """
    if isinstance(lens, PerspectiveLens):
        return _through_pinhole(lens, rays)
    across = rays[..., :2]
    radius = np.maximum(np.sqrt(rays[..., 0] ** 2 + rays[..., 1] ** 2), 1e-12)
    angle = np.arctan2(radius, rays[..., 2]) * (2 / np.pi)
    on_image = across * (polyval(angle, lens.polynomial) / radius)[..., None]
    pixels: Array = on_image @ np.reshape(lens.affine, (2, 2)).T + lens.centre
    return pixels


def _through_pinhole(lens: PerspectiveLens, rays: Array) -> Array:
    k1, k2, p1, p2, k3 = lens.distortion
    x, y = rays[..., 0] / rays[..., 2], rays[..., 1] / rays[..., 2]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
    bent_x = x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
    bent_y = y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return np.asarray(np.stack([bent_x, bent_y], -1) * lens.focal + lens.centre)


@np.errstate(over="ignore", invalid="ignore")  # absurd tags fail the check below
def unproject(lens: Lens, pixels: Array) -> Array:
    """Pixels (..., 2) to rays (..., 3) with z = 1, by Newton's method on `project`."""
    rays = np.ones((*pixels.shape[:-1], 3))
    rays[..., :2] = (pixels - lens.centre) / focal_px(lens)
    nudges = 1e-6 * np.eye(3)[:2]
    for _ in range(_INVERSION_STEPS):
        reached = project(lens, rays)
        slopes = np.stack([project(lens, rays + nudge) - reached for nudge in nudges], -1) / 1e-6
        if not (np.linalg.det(slopes) > 1e-6).all():
            raise FrameError("its lens tags describe no real lens. Copy it from the card again.")
        rays[..., :2] += np.linalg.solve(slopes, (pixels - reached)[..., None])[..., 0]
    return rays


def rotation(angles_deg: Triple | Array) -> Array:
    """Rx(a) Ry(b) Rz(c). With a band's rig angles, it turns the band's rays into the rig's."""
    # By OpenCV, since importing SciPy's would make a short flight take a fifth longer.
    x, y, z = (cv2.Rodrigues(axis)[0] for axis in np.diag(np.radians(angles_deg)))
    matrix: Array = x @ y @ z
    return matrix


def without_distortion(lens: Lens) -> Lens:
    """A pinhole with the same centre and central focal length."""
    return PerspectiveLens((focal_px(lens),) * 2, lens.centre, (0.0,) * 5)
