"""The named choices of the public functions. Free of heavy imports, so `--help` is quick."""

import os
from collections.abc import Sequence
from typing import Literal

BANDS = ("blue", "green", "red", "red_edge", "nir")

CalibrationMode = Literal["auto", "panel+sun", "panel", "sun", "none"]
BlackLevel = Literal["frame", "sensor-model"]

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]

SUNSHINE_SMOOTHING_S = 0.5
