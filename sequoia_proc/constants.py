"""The named choices of the public functions. Free of heavy imports, so `--help` is quick."""

import os
import re
from collections.abc import Sequence
from typing import Literal

BANDS = ("blue", "green", "red", "red_edge", "nir")

# Not `type` aliases, whose values `typing.get_args` cannot list.
CalibrationMode = Literal["auto", "panel+sun", "panel", "sun", "none"]
BlackLevel = Literal["frame", "sensor-model"]

AltitudeMethod = Literal["bilinear", "optical"]
Blend = Literal["mean", "nearest"]

type PathLike = str | os.PathLike[str]
type Paths = PathLike | Sequence[PathLike]
type BandNames = str | Sequence[str] | None

# What `--skip` calls each stage that it can leave out.
SKIPPABLE = {
    "vignetting": "correct_vignetting",
    "undistortion": "undistort",
    "registration": "register",
}

SUNSHINE_SMOOTHING_S = 0.5
PATCH_SIDE = 50
STUDY_CROP = "600x450"
MAX_NO_DATA = 0.1
LENS_BLUR_PX = 0.35
SENSOR_NOISE = 0.01
NDVI_COVER = 0.4

_BAND_SPELLINGS = {name.replace("_", ""): name for name in BANDS} | {
    "gre": "green",
    "reg": "red_edge",
    "re": "red_edge",
    "nearinfrared": "nir",
}


def band_name(spelling: str) -> str | None:
    """Our name for a band however it is spelt, or None if it is none of ours."""
    return _BAND_SPELLINGS.get(re.sub(r"[\s_-]", "", spelling.lower()))
