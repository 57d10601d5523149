"""Where a panel is in one band's image: beside a MicaSense QR code, or a uniform square."""

import re
from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array

_SQUARE = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)], np.float32) / 2
# By the panel's first version, in mm: the code's side, the panel's distance, the sampled side.
_QR_LAYOUTS = ((6, 82, 130.84, 50), (3, 90, 145.8, 50), (0, 84, 143.2, 76.2))
_FIRST_VERSION_WITH_VALUES = 4
_WORKING_WIDTH = 640
_FLAT_SLOPE = 0.012  # of the radiance, per working pixel
_AREA_SHARE = (0.002, 0.5)
_SAMPLED_SHARE = 0.6
_LEAST_CONTRAST = 1.15


@dataclass(frozen=True, eq=False)
class QrPanel:
    """`candidates` are the four places where the panel may be, one for each turn of the code."""

    text: str
    candidates: list[Array]


def qr_reflectance(text: str, wavelength_nm: float) -> float | None:
    """From version 4, a code ends in two wavelengths, each with its reflectance in thousandths."""
    version = re.search(r"RP([0-9]{2})-", text)
    values = re.search(r"([0-9]{4})([0-9]{3})([0-9]{4})([0-9]{3})$", text)
    if not version or not values or int(version[1]) < _FIRST_VERSION_WITH_VALUES:
        return None
    low_nm, low, high_nm, high = map(int, values.groups())
    if low_nm == high_nm:
        return None
    reflectance = (low + (high - low) * (wavelength_nm - low_nm) / (high_nm - low_nm)) / 1000
    return reflectance if 0 < reflectance <= 1 else None


def find_qr(image: Array) -> QrPanel | None:
    """A MicaSense panel's code in a radiance image."""
    top = float(np.nanpercentile(image[::8, ::8], 99)) if np.isfinite(image[::8, ::8]).any() else 0
    if top <= 0:
        return None
    grey = np.asarray(np.sqrt(np.nan_to_num(image / top, nan=1).clip(0, 1)) * 255, np.uint8)
    text, corners, _ = cv2.QRCodeDetectorAruco().detectAndDecode(grey)
    if not (version := re.search(r"RP([0-9]{2})-", text)):
        return None
    _, side, distance, sampled = next(row for row in _QR_LAYOUTS if int(version[1]) >= row[0])
    to_image = cv2.getPerspectiveTransform(_SQUARE * side, corners.reshape(4, 2))
    ways = np.array([(1, 0), (0, 1), (-1, 0), (0, -1)], np.float32)
    places = cv2.perspectiveTransform(_SQUARE * sampled + distance * ways[:, None], to_image)
    return QrPanel(text, list(places))


@dataclass(frozen=True, eq=False)
class Quadrilateral:
    """`corners` lie well inside it. `contrast` is its radiance over that of its surroundings."""

    corners: Array
    area: float
    radiance: float
    contrast: float


def find_quadrilaterals(image: Array) -> list[Quadrilateral]:
    """Uniform, nearly square patches that stand out from their surroundings, largest first."""
    shrink = image.shape[1] / _WORKING_WIDTH
    if not np.isfinite(image).any():
        return []
    # Saturation counts as uniform, so that a burnt-out panel is found and then refused as such.
    filled = np.nan_to_num(image, nan=2 * float(np.nanmax(image)))
    size = _WORKING_WIDTH, round(image.shape[0] / shrink)
    small = cv2.resize(filled, size, interpolation=cv2.INTER_AREA)
    log = cv2.GaussianBlur(np.log(np.maximum(small, 0.02 * abs(small.mean()) + 1e-12)), (0, 0), 1.2)
    slope = cv2.magnitude(cv2.Sobel(log, -1, 1, 0), cv2.Sobel(log, -1, 0, 1)) / 8
    flat = (cv2.blur(slope, (3, 3)) < _FLAT_SLOPE).astype(np.uint8)
    count, labels, stats, _ = cv2.connectedComponentsWithStats(
        cv2.morphologyEx(flat, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)), connectivity=4
    )
    found = []
    for label in range(1, count):
        if _AREA_SHARE[0] <= stats[label, cv2.CC_STAT_AREA] / small.size <= _AREA_SHARE[1]:
            region = (labels == label).astype(np.uint8)
            if patch := _as_quadrilateral(region, small, shrink):
                found.append(patch)
    return sorted(found, key=lambda patch: -patch.area)


def _as_quadrilateral(region: Array, small: Array, shrink: float) -> Quadrilateral | None:
    (outline, *_), _ = cv2.findContours(region, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(outline)
    if len(hull) < 4 or region[[0, -1]].any() or region[:, [0, -1]].any():
        return None
    corners: Array = cv2.approxPolyN(hull.astype(np.float32), 4).reshape(-1, 2)
    sides = np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1)
    area = cv2.contourArea(corners)
    is_square = (
        len(sides) == 4 and sides.max() < 1.6 * sides.min() and area > 0.85 * sides.mean() ** 2
    )
    if not is_square or region.sum() < 0.9 * area:
        return None
    inner, outer = (cv2.dilate(region, np.ones((n, n), np.uint8)) for n in (11, 17))
    values = small[region > 0]
    radiance, around = float(np.median(values)), float(np.median(small[outer > inner]))
    contrast = radiance / max(around, 1e-12)
    if 1 / _LEAST_CONTRAST < contrast < _LEAST_CONTRAST:
        return None
    centre = corners.mean(0)
    sampled = (centre + _SAMPLED_SHARE * (corners - centre) + 0.5) * shrink - 0.5
    return Quadrilateral(sampled, area * shrink**2, radiance, contrast)
