"""Where each frame of a flight was taken, and the ground that it looked at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.mapping.cameras import Pinhole, PosedCamera
from sequoia_proc.mapping.surface import Surface
from sequoia_proc.runs.fingerprints import digest_of
from sequoia_proc.sources.opening import Opened

_LEAST_DESCENT = 0.2


@dataclass(frozen=True, eq=False)
class Ground:
    """Poses and `terrain` are in metres from `origin`, as the flight's own GPS has them.

    `correction` is the shift from a place on the map, in `crs`, to that place by the flight's GPS.
    """

    crs: str
    origin: Array
    terrain: Surface
    correction: Surface | None = None

    def under(self, places: Array) -> Array:
        """The points that the cameras see at (..., x and y) of the map."""
        local = places - self.origin + (self.correction.at(places) if self.correction else 0)
        return np.concatenate([local, self.terrain.at(local)], -1)

    def seen(self, camera: PosedCamera, pixels: Array) -> Array:
        """Where on the map a camera's pixels lie."""
        ways = camera.directions(pixels)
        run = ways[..., :2] / np.maximum(-ways[..., 2:], _LEAST_DESCENT)
        drop = camera.pose[2] - self.terrain.at(camera.pose[:2])
        for _ in range(10):  # damped, or it would swing on a steep slope
            drop = drop + 0.7 * (
                camera.pose[2] - self.terrain.at(camera.pose[:2] + drop * run) - drop
            )
        places = by_gps = camera.pose[:2] + drop * run + self.origin
        for _ in range(10 if self.correction else 0):
            assert self.correction
            places = by_gps - self.correction.at(places)
        return np.asarray(places)


@dataclass(frozen=True)
class Pose:
    """A frame that is not `matched` rests on its tags alone, and one that is not `fixed` has no
    believed GPS fix and rests on its neighbours alone. `error_px` is its mean reprojection
    error."""

    values: list[float]
    lens: list[float]
    matched: bool
    fixed: bool
    error_px: float | None


@dataclass(frozen=True, eq=False)
class Placed:
    image: Opened
    pose: Pose
    ground: Ground

    @cached_property
    def camera(self) -> PosedCamera:
        return PosedCamera(
            Pinhole.of(self.image.layer), *map(np.array, (self.pose.values, self.pose.lens))
        )

    def pixels_at(self, places: Array) -> Array:
        """Its column and row at (..., x and y) of the map."""
        return self.camera.pixels(self.ground.under(places))

    @cached_property
    def outline(self) -> Array:
        """Its edge on the map."""
        return self.ground.seen(self.camera, self.camera.pinhole.outline)

    @cached_property
    def height_m(self) -> float:
        return float(self.camera.pose[2] - self.ground.terrain.at(self.camera.pose[:2])[0])

    @property
    def pixel_m(self) -> float:
        return self.height_m / (self.camera.pinhole.focal * (1 + self.pose.lens[0]))


@dataclass(frozen=True, eq=False)
class Placement:
    """`poses` has for each `frame_key` the frame's pose, or why it has none. `figures` say how
    well they fit; see docs/formats.md."""

    ground: Ground
    poses: Mapping[str, Pose | str]
    figures: Mapping[str, Any]

    def placed(self, images: Sequence[Opened]) -> list[Placed]:
        poses = ((image, self.poses[frame_key(image)]) for image in images)
        return [Placed(image, pose, self.ground) for image, pose in poses if isinstance(pose, Pose)]

    def left_out(self, images: Sequence[Opened]) -> list[tuple[Opened, str]]:
        poses = ((image, self.poses[frame_key(image)]) for image in images)
        return [(image, why) for image, why in poses if isinstance(why, str)]


def frame_key(image: Opened) -> str:
    """The same for every product of a capture, as long as its tags and its lens model are."""
    known = image.layer.provenance
    return digest_of(
        (known.serial, known.time, image.capture, image.source.is_photo),
        (known.latitude, known.longitude, known.gps_altitude_m, known.yaw_deg),
        known.simulated_from_m or known.height_m,
        known.altered and [step for step in known.steps if step.startswith("undistort")],
    )[:16]
