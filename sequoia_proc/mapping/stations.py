"""What a finished frame's tags say about where it was taken, in the metres of a map."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.raster import Layer

WGS84 = "EPSG:4326"
GPS_M = 2.0  # the error expected of a fix


def utm_zone(longitude: float, latitude: float) -> str:
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60}"


def reprojected(points: Array, source: str, target: str) -> Array:
    """(point, x and y) in another coordinate system."""
    from rasterio.warp import transform

    return np.array(transform(source, target, *points.T)).T


@dataclass(frozen=True, eq=False)
class Stations:
    """A row for each frame, with NaN for what is not tagged.

    `places` is east and north of `origin` in `crs`, and GPS altitude. `attitudes` is yaw, pitch
    and roll in radians. `lenses` turns pixels into rays.
    """

    crs: str
    origin: Array
    places: Array
    attitudes: Array
    heights: Array
    lenses: Array
    sizes: Array

    @classmethod
    def of(cls, frames: Sequence[Layer]) -> Stations:
        """Every frame must have a position and a lens."""

        def tagged(*names: str) -> Array:
            return np.array([[getattr(f.provenance, n) for n in names] for f in frames], float)

        degrees = tagged("longitude", "latitude")
        crs = utm_zone(*np.quantile(degrees, 0.5, axis=0, method="lower"))
        metres = reprojected(degrees, WGS84, crs)
        origin = np.median(metres, 0)
        focal, column, row, height, really = tagged(
            "focal_px", "axis_col", "axis_row", "height_m", "simulated_from_m"
        ).T
        # A simulated frame has the pixels of a greater height, but the perspective of its own.
        focal = np.where(really > 0, focal * really / height, focal)
        lenses = np.tile(np.eye(3), (len(frames), 1, 1))
        lenses[:, 0, 0] = lenses[:, 1, 1] = 1 / focal
        lenses[:, 0, 2], lenses[:, 1, 2] = -column / focal, -row / focal
        return cls(
            crs,
            origin,
            np.hstack([metres - origin, tagged("gps_altitude_m")]),
            np.radians(tagged("yaw_deg", "pitch_deg", "roll_deg")),
            np.where(really > 0, really, height),
            lenses,
            np.array([frame.shape[::-1] for frame in frames], float),
        )

    def __len__(self) -> int:
        return len(self.places)

    @property
    def focal(self) -> Array:
        return np.asarray(1 / self.lenses[:, 0, 0])
