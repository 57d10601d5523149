"""Whether a capture is fit for use. Only clearly unusable ones are rejected."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Triple
from sequoia_proc.flight.scan import Capture

MAX_TILT_DEG = 30.0
MAX_SATURATED = 0.25
MAX_RESIDUAL_PX = 2.0
LEAST_LEVEL = 0.01
LEAST_HEIGHT_SHARE = 0.5
MAX_LIGHT_CHANGE = 1.35
_FULL_BLUR = 3 / 63  # the sharpness of a smooth ramp
_SOFT = 0.1
_LAGS = np.array([1, 2, 4, 8])
_WAYS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])


@dataclass(frozen=True)
class Measures:
    """Of one capture, or typical of its flight. None is not known.

    `light_change` is the ratio of the more to the less light: within a second of the exposure or,
    where the light sensor is not used, against the flight's usual light. `level` is the
    darkest band's bright end as a share of the sensor's range.
    """

    tilt_deg: float | None = None
    height_m: float | None = None
    light_change: float | None = None
    sharpness: float | None = None
    saturated_share: float | None = None
    clipped_share: float | None = None
    level: float | None = None
    registration_px: float | None = None


def tilt_deg(attitude_deg: Triple) -> float:
    _, pitch, roll = map(math.radians, attitude_deg)
    return math.degrees(math.acos(math.cos(pitch) * math.cos(roll)))


def sharpness(image: Array) -> float | None:
    """The share of the contrast over 8 px that is gained from the first pixel to the second.

    It is taken in the direction where it is least, and noise cancels. None for a frame with no
    texture, such as water.
    """
    rows, columns = image.shape
    step, edge = max(4, columns // 50), _LAGS[-1]
    centre, *others = (
        image[edge + y : rows - edge + y : step, edge + x : columns - edge + x : step]
        for y, x in [(0, 0), *(_WAYS[:, None] * _LAGS[:, None]).reshape(-1, 2).tolist()]
    )
    squares = (
        np.square(np.nan_to_num(np.array(others) - centre)).mean((1, 2)).reshape(len(_WAYS), -1)
    )
    rise = squares.max(1) - squares[:, 0]
    if rise.max() <= squares[:, 0].max():
        return None
    return float(((squares[:, 1] - squares[:, 0]) / np.maximum(rise, 1e-30)).min())


def objection(capture: Measures, typical: Measures) -> str | None:
    """Why a capture is unusable, or None."""
    usual_height = typical.height_m or 0
    if (
        capture.height_m
        and usual_height > 5
        and capture.height_m < LEAST_HEIGHT_SHARE * usual_height
    ):
        return (
            f"take-off or landing: {capture.height_m:.0f} m up, in a flight at {usual_height:.0f} m"
        )
    # A camera that is meant to look sideways does so throughout.
    if capture.tilt_deg and capture.tilt_deg > max(MAX_TILT_DEG, (typical.tilt_deg or 0) + 15):
        return f"tilted by {capture.tilt_deg:.0f}°"
    if capture.light_change and capture.light_change > MAX_LIGHT_CHANGE:
        return f"the light changed by a factor of {capture.light_change:.1f}"
    if capture.saturated_share and capture.saturated_share > MAX_SATURATED:
        return f"{capture.saturated_share:.0%} of it is saturated"
    if capture.clipped_share and capture.clipped_share > MAX_SATURATED:
        return f"{capture.clipped_share:.0%} of it comes out above a reflectance of 1"
    if capture.level is not None and capture.level < LEAST_LEVEL:
        return "nearly black"
    usual_sharpness = typical.sharpness or 0
    blurred_below = min(_SOFT, _FULL_BLUR + 0.35 * (usual_sharpness - _FULL_BLUR))
    if (
        capture.sharpness is not None
        and usual_sharpness > _SOFT
        and capture.sharpness < blurred_below
    ):
        return "blurred"
    if capture.registration_px and capture.registration_px > MAX_RESIDUAL_PX:
        return f"its bands stay {capture.registration_px:.1f} px apart"
    return None


def measures_from_tags(capture: Capture) -> Measures:
    """What is known of a capture before its pixels are read."""
    attitude = capture.first.attitude_deg
    return Measures(tilt_deg(attitude) if attitude else None, capture.height_m)


def typical_of_flight(captures: Sequence[Measures], height_m: float | None) -> Measures:
    """Of a flight at this height, by its captures' tags."""
    tilts = [measures.tilt_deg for measures in captures if measures.tilt_deg is not None]
    return Measures(float(np.median(tilts)) if tilts else None, height_m)
