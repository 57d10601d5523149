"""What a finished frame's tags say about where it was taken, in the metres of a map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from sequoia_proc.arrays import Array
from sequoia_proc.flight.fixes import unreachable_fixes
from sequoia_proc.io.crs import WGS84, local_metres, reprojected, utm_zone
from sequoia_proc.io.raster import Layer

GPS_M = 2.0  # the error expected of a fix
_FAR_M = 3000.0


@dataclass(frozen=True, eq=False)
class TaggedPoses:
    """A row for each frame, with NaN for what is not tagged.

    `places` is east and north of `origin` in `crs`, and GPS altitude. `attitudes` is yaw, pitch
    and roll in radians. `lenses` turns pixels into rays. A frame that has no believed fix is not
    `fixed`, and its place is only a start, between those of the frames before and after it.
    """

    crs: str
    origin: Array
    places: Array
    attitudes: Array
    heights: Array
    lenses: Array
    sizes: Array
    fixed: Array

    @classmethod
    def of(cls, frames: Sequence[Layer]) -> TaggedPoses:
        """Every frame must have a lens, and some a position."""

        def tagged(*names: str) -> Array:
            return np.array([[getattr(f.provenance, n) for n in names] for f in frames], float)

        degrees = tagged("longitude", "latitude")
        degrees[np.isnan(degrees).any(1)] = np.nan
        middle = np.nanquantile(degrees, 0.5, axis=0, method="lower")
        moments = np.array([frame.provenance.time or "NaT" for frame in frames], "datetime64[ms]")
        seconds = (moments - moments[-1]) / np.timedelta64(1, "s")
        fixed = _believable(seconds, local_metres(degrees, middle))
        crs = utm_zone(*middle)
        metres = reprojected(np.where(fixed[:, None], degrees, middle), WGS84, crs)
        origin = np.median(metres[fixed], 0)
        focal, column, row, height, really = tagged(
            "focal_px", "axis_col", "axis_row", "height_m", "simulated_from_m"
        ).T
        # A simulated frame has the pixels of a greater height, but the perspective of its own.
        focal = np.where(really > 0, focal * really / height, focal)
        lenses = np.tile(np.eye(3), (len(frames), 1, 1))
        lenses[:, 0, 0] = lenses[:, 1, 1] = 1 / focal
        lenses[:, 0, 2], lenses[:, 1, 2] = -column / focal, -row / focal
        poses = cls(
            crs,
            origin,
            np.hstack([metres - origin, tagged("gps_altitude_m")]),
            np.radians(tagged("yaw_deg", "pitch_deg", "roll_deg")),
            np.where(really > 0, really, height),
            lenses,
            np.array([frame.shape[::-1] for frame in frames], float),
            fixed,
        )
        return poses.without_fixes(~fixed)

    def without_fixes(self, bad: Array) -> TaggedPoses:
        fixed, order = self.fixed & ~bad, np.arange(len(self))
        places = [np.interp(order, order[fixed], axis) for axis in self.places[fixed].T]
        return replace(self, places=np.column_stack(places), fixed=fixed)

    def __len__(self) -> int:
        return len(self.places)

    @property
    def focal(self) -> Array:
        return np.asarray(1 / self.lenses[:, 0, 0])


def _believable(seconds: Array, metres: Array) -> Array:
    """The fixes that the drone could reach in time, and that are not alone far from the rest."""
    fixed = np.isfinite(metres[:, 0]) & ~unreachable_fixes(seconds, metres)
    if fixed.sum() > 2:
        others = min(int(fixed.sum()) // 2, 5)
        fixed[fixed] = KDTree(metres[fixed]).query(metres[fixed], [others + 1])[0][:, 0] < _FAR_M
    return np.asarray(fixed)
