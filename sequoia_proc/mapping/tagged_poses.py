"""What the tags of finished frames or photos say about where they were taken, in map metres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from sequoia_proc.arrays import Array
from sequoia_proc.flight.fixes import unreachable_fixes
from sequoia_proc.io.crs import WGS84, convergence_deg, local_metres, reprojected, utm_zone
from sequoia_proc.io.raster import Layer
from sequoia_proc.mapping.cameras import Pinhole

GPS_M, ALTITUDE_M = 2.0, 3.0  # the errors expected of an ordinary fix
_RTK_BELOW_M = 0.25  # ordinary receivers claim half a metre, and are off by more
_ANTENNA_M = 0.03  # between the antenna's place and moment, and the camera's
_FAR_M = 3000.0


@dataclass(frozen=True, eq=False)
class TaggedPoses:
    """A row for each frame, with NaN for what is not tagged.

    `places` is east and north of `origin` in `crs`, and GPS altitude, give or take `accuracies`.
    `attitudes` is yaw from the grid's north, pitch and roll, in radians. A frame that has no
    believed fix is not `fixed`, and its place is only a start, between those before and after it.
    """

    crs: str
    origin: Array
    places: Array
    accuracies: Array
    attitudes: Array
    heights: Array
    pinholes: Sequence[Pinhole]
    fixed: Array

    @classmethod
    def of(cls, frames: Sequence[Layer]) -> TaggedPoses:
        """Some of the frames must have a position."""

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
        stated = tagged("gps_accuracy_m", "gps_accuracy_m", "gps_altitude_accuracy_m")
        usual = np.fmax(stated, (GPS_M, GPS_M, ALTITUDE_M))
        is_rtk = (stated[:, :1] < _RTK_BELOW_M) & np.isfinite(stated)
        attitudes = tagged("yaw_deg", "pitch_deg", "roll_deg")
        height, really = tagged("height_m", "simulated_from_m").T
        poses = cls(
            crs,
            origin,
            np.hstack([metres - origin, tagged("gps_altitude_m")]),
            np.where(is_rtk, np.hypot(stated, _ANTENNA_M), usual),
            np.radians(attitudes - (convergence_deg(crs, *middle), 0, 0)),
            np.where(really > 0, really, height),
            [*map(Pinhole.of, frames)],
            fixed,
        )
        return poses.without_fixes(~fixed)

    def without_fixes(self, bad: Array) -> TaggedPoses:
        fixed, order = self.fixed & ~bad, np.arange(len(self))
        places = [np.interp(order, order[fixed], axis) for axis in self.places[fixed].T]
        return replace(self, places=np.column_stack(places), fixed=fixed)

    def __len__(self) -> int:
        return len(self.places)


def _believable(seconds: Array, metres: Array) -> Array:
    """The fixes that the drone could reach in time, and that are not alone far from the rest."""
    fixed = np.isfinite(metres[:, 0]) & ~unreachable_fixes(seconds, metres)
    if fixed.sum() > 2:
        others = min(int(fixed.sum()) // 2, 5)
        fixed[fixed] = KDTree(metres[fixed]).query(metres[fixed], [others + 1])[0][:, 0] < _FAR_M
    return np.asarray(fixed)
