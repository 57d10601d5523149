"""Where a synthetic camera is at each trigger."""

from dataclasses import dataclass

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.attitude import camera_to_ground


@dataclass(frozen=True)
class Pose:
    """`exposure` multiplies what auto-exposure would choose; the shades multiply the light."""

    time_s: float
    east_m: float
    north_m: float
    height_m: float
    yaw_deg: float = 0.0
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    shows_panel: bool = False
    exposure: float = 1.0
    panel_shade: float = 1.0
    sensor_shade: float = 1.0

    @property
    def to_ground(self) -> Array:
        return camera_to_ground(self.yaw_deg, self.pitch_deg, self.roll_deg)


def panel_shot(time_s: float, exposures: tuple[float, ...] = (1.0,)) -> list[Pose]:
    """The panel from 0.9 m, once for each exposure of a bracket."""
    return [
        Pose(time_s + index, 0, 0, 0.9, shows_panel=True, exposure=exposure)
        for index, exposure in enumerate(exposures)
    ]


def survey_lines(
    start_s: float,
    lines: int = 1,
    per_line: int = 3,
    height_m: float = 30.0,
    tilt_deg: float = 2.0,
    seed: int = 0,
) -> list[Pose]:
    """Lines flown north and south in turn, centred on the origin, with 75 % and 65 % overlap."""
    rng = np.random.default_rng(seed)
    along_m, across_m = 0.24 * height_m, 0.48 * height_m
    poses = []
    for line, step in np.ndindex(lines, per_line):
        way = -1 if line % 2 else 1
        pitch, roll = rng.uniform(-tilt_deg, tilt_deg, 2)
        poses.append(
            Pose(
                time_s=start_s + 1.5 * (line * (per_line + 3) + step),
                east_m=(line - (lines - 1) / 2) * across_m + rng.normal(0, 0.2),
                north_m=way * (step - (per_line - 1) / 2) * along_m,
                height_m=height_m + rng.normal(0, 0.15),
                yaw_deg=90 - 90 * way + rng.normal(0, 2),
                pitch_deg=pitch,
                roll_deg=roll,
            )
        )
    return poses
