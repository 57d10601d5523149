"""The stages of the pipeline, each a plain function. The commands are made of these.

For a flight: `calibrate` and `fit_rig`. For one capture, in this order: `read`,
`correct_vignetting`, `to_reflectance`, `undistort`, `register`, then `ndvi` or `index`,
`simulate_altitude` and `tile`. Any can be left out. None changes what it is given.
"""

from sequoia_proc.stages.flights import calibrate
from sequoia_proc.stages.geometry import register, undistort
from sequoia_proc.stages.images import CaptureImages
from sequoia_proc.stages.radiometry import (
    correct_vignetting,
    read,
    subtract_black_level,
    to_reflectance,
)
from sequoia_proc.stages.rasters import index, ndvi, simulate_altitude, tile
from sequoia_proc.stages.rig import Rig, fit_rig

__all__ = [
    "CaptureImages",
    "Rig",
    "calibrate",
    "correct_vignetting",
    "fit_rig",
    "index",
    "ndvi",
    "read",
    "register",
    "simulate_altitude",
    "subtract_black_level",
    "tile",
    "to_reflectance",
    "undistort",
]
