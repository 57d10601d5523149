"""What one band file says about itself, as frozen values that are the same for every maker.

x is the column and y the row of the stored array, with (0, 0) at the centre of the first pixel.
"""

import math
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sequoia_proc.arrays import Array

type Triple = tuple[float, float, float]
type SensorModelOrigin = Literal["own", "borrowed", "generic"]


@dataclass(frozen=True, slots=True)
class Camera:
    """`sensor_range` is what a sound light sensor reads, as a share of the light that a sound
    panel implies."""

    make: str
    model: str
    serial: str
    absolute: bool = False  # its light sensor and its images share an absolute scale
    keeps_utc: bool = True
    sensor_range: tuple[float, float] = (0.0, math.inf)

    @property
    def name(self) -> str:
        return f"{self.make} {self.model}"


@dataclass(frozen=True, slots=True)
class Position:
    """`accuracy_m` is what the receiver claims, horizontally and for the altitude."""

    latitude: float
    longitude: float
    altitude_m: float | None
    accuracy_m: tuple[float, float] | None = None

    @property
    def tags(self) -> dict[str, Any]:
        """By the names that a raster's provenance has for them."""
        across, up = self.accuracy_m or (None, None)
        return {
            "latitude": self.latitude,
            "longitude": self.longitude,
            "gps_altitude_m": self.altitude_m,
            "gps_accuracy_m": across,
            "gps_altitude_accuracy_m": up,
        }


@dataclass(frozen=True, slots=True)
class FisheyeLens:
    """Radius as a polynomial of the ray's angle (1 at 90°), then an affine map to pixels."""

    polynomial: tuple[float, ...]
    affine: tuple[float, ...]
    centre: tuple[float, float]


@dataclass(frozen=True, slots=True)
class PerspectiveLens:
    """A pinhole with Brown's `distortion` in OpenCV's order: k1, k2, p1, p2, k3."""

    focal: tuple[float, float]
    centre: tuple[float, float]
    distortion: tuple[float, ...]


type Lens = FisheyeLens | PerspectiveLens


@dataclass(frozen=True, slots=True)
class Optics:
    """One band's geometry. `rig_deg` turns its rays into the rig's; `turned` is upside down."""

    shape: tuple[int, int]
    lens: Lens
    rig_deg: Triple
    turned: bool


@dataclass(frozen=True, slots=True)
class PolynomialVignetting:
    """Fall-off as the sum of c (x / width)^i (y / height)^j over `terms` of (i, j, c)."""

    terms: tuple[tuple[int, int, float], ...]


@dataclass(frozen=True, slots=True)
class RadialVignetting:
    """1 + k0 r + k1 r² + ..., r in px from `centre`: the fall-off, or the gain that mends it."""

    centre: tuple[float, float]
    coefficients: tuple[float, ...]
    is_gain: bool = False


type Vignetting = PolynomialVignetting | RadialVignetting


@dataclass(frozen=True, slots=True)
class Response:
    """radiance = (pixel - black) * scale / vignetting / (1 + row_slope * y), in stored counts."""

    black: float
    model_black: float
    saturation: int
    scale: float
    vignetting: Vignetting
    row_slope: float = 0.0
    sensor_model: SensorModelOrigin = "own"

    @property
    def full_scale(self) -> float:
        """The radiance of a pixel that is about to saturate."""
        return self.scale * (self.saturation - self.black)


@dataclass(frozen=True, slots=True, eq=False)
class Sunshine:
    """Light-sensor records, scaled so that reflectance is about pi * radiance / irradiance.

    `offset_s` is the time of each record less that of the exposure. `angles_deg` holds the
    sensor's yaw, pitch and roll, NaN where they are unknown. Records taken `behind_diffuser` still
    lack what its surfaces reflected.
    """

    offset_s: Array
    irradiance: Array
    angles_deg: Array
    behind_diffuser: bool = False

    @classmethod
    def single(
        cls, irradiance: float, angles_deg: Triple | None = None, *, behind_diffuser: bool = False
    ) -> Sunshine:
        """One reading, taken with the exposure."""
        angles = np.array([angles_deg or (np.nan,) * 3])
        return cls(np.zeros(1), np.array([irradiance]), angles, behind_diffuser)


@dataclass(frozen=True, slots=True)
class PanelTag:
    """A panel that the camera itself recognised. `corners` is x, y four times."""

    corners: tuple[float, ...]
    reflectance: float | None


@dataclass(frozen=True, slots=True)
class Frame:
    """One band of one capture. `time` is UTC once the camera has had a GPS fix.

    `attitude_deg` is the camera's own yaw, pitch and roll. `heading_deg` is a rough yaw from
    another instrument on the drone, for a camera that records none.
    """

    path: Path
    camera: Camera
    band: str
    capture_id: str
    run_id: str
    time: datetime
    uptime_s: float | None
    position: Position | None
    attitude_deg: Triple | None
    optics: Optics
    response: Response
    sunshine: Sunshine | None
    is_panel: bool
    heading_deg: float | None = None
    height_m: float | None = None
    wavelength_nm: float | None = None
    panel: PanelTag | None = None
    notes: tuple[str, ...] = ()
