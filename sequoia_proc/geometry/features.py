"""Points that overlapping frames of nearly flat ground have in common."""

from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.homography import transform_points

MIN_TIES = 15
_CLEARLY_BEST = 0.8


@dataclass(frozen=True, eq=False)
class Features:
    """`points` are pixels of the image as it was given."""

    points: Array
    descriptors: Array


def find_features(image: Array, width: int, count: int) -> Features:
    """SIFT features of a float image, found at a width of `width` px."""
    shrink = max(1.0, image.shape[1] / width)
    size = round(image.shape[1] / shrink), round(image.shape[0] / shrink)
    small: Array = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    valid = np.isfinite(small)
    small[~valid] = np.median(small[valid]) if valid.any() else 0
    # Even contrast everywhere, or a bright road would take every feature from the crop.
    small -= cv2.blur(small, (41, 41))
    spread = cv2.blur(np.abs(small), (61, 61))
    grey = np.clip(128 + 32 * small / (spread + 0.2 * spread.mean() + 1e-12), 0, 255)
    keypoints, descriptors = cv2.SIFT.create(count).detectAndCompute(grey.astype(np.uint8), None)
    points = np.reshape([keypoint.pt for keypoint in keypoints], (-1, 2))
    scale = np.divide(image.shape[::-1], size)
    found = (descriptors if len(points) else np.empty((0, 128))).astype(np.uint8)
    return Features((points + 0.25) * scale - 0.5, found)  # SIFT's doubling adds a quarter pixel


def tie_points(
    first: Features, second: Features, tolerance: float, parallax: float = 0.0
) -> tuple[Array, Array, Array] | None:
    """Matching points of both frames and the homography between them, or None.

    Enough must fit it within `tolerance`. Others are kept if they are within `parallax` of it.
    """
    if min(len(first.points), len(second.points)) < MIN_TIES:
        return None
    ours, theirs = first.descriptors.astype(np.float32), second.descriptors.astype(np.float32)
    likeness = ours @ theirs.T  # all descriptors have the same length
    each, best = np.arange(len(likeness)), likeness.argmax(1)
    norms = np.square(ours).sum(1), np.square(theirs).sum(1)
    nearest = norms[0] + norms[1][best] - 2 * likeness[each, best]
    likeness[each, best] = 0
    runner_up = likeness.argmax(1)
    clear = nearest < _CLEARLY_BEST**2 * (
        norms[0] + norms[1][runner_up] - 2 * likeness[each, runner_up]
    )
    here, there = first.points[clear], second.points[best[clear]]
    if len(here) < MIN_TIES:
        return None
    homography, agree = cv2.findHomography(here, there, cv2.USAC_ACCURATE, tolerance)
    if homography is None or len(np.unique(there[agree.ravel() > 0], axis=0)) < MIN_TIES:
        return None
    kept = np.hypot(*(transform_points(homography, here) - there).T) < max(tolerance, parallax)
    return here[kept], there[kept], homography


def travel_over_height(homography: Array) -> float:
    """How far the camera moved, in heights above the ground, whatever its tilt.

    The homography, between points in focal lengths, is R + t nᵀ / height up to a factor. With
    its middle singular value at 1, the other two are |t| / height apart.
    """
    largest, middle, smallest = np.linalg.svd(homography, compute_uv=False)
    return float((largest - smallest) / middle)
