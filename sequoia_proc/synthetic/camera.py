"""A made-up Sequoia: its true optics and sensor, and the tags that it writes."""

import base64
import struct
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL.ExifTags import GPS, Base

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import FisheyeLens, Position, Triple
from sequoia_proc.cameras.tiff_writer import gps_tags, write_camera_tiff, xmp_packet
from sequoia_proc.geometry.lens import rotation, unproject

F_NUMBER = 2.2
MESH_STEP = 8
_PIXEL_MM = 0.00375
_SHORTEST_EXPOSURE_S = 185e-6
_VIGNETTING = {(0, 0): 0.66, (1, 0): 0.78, (2, 0): -0.74, (0, 1): 0.5, (0, 2): -0.52, (1, 1): 0.01}
_UNIT_SCALE = 1.7873713395012918
_LAMP_TABLE = "0,600,33,8\r,1,600,792,210\r,2,600,13464,3462\r,3,600,65535,65535\r"
_LAMP_GAINS = (33 / 792, 1.0, 17.0)


@dataclass(frozen=True)
class BandDesign:
    suffix: str
    tag_name: str
    wavelength_nm: int
    place_m: Triple
    centre_mm: tuple[float, float]
    affine: float
    rig_deg: Triple
    sensor_model: Triple
    sunshine_sensitivity: float


# fmt: off
BAND_DESIGNS = {
    "green": BandDesign("GRE", "Green", 550, (0, 0, 0), (2.44, 1.83), 1661.0, (0, 0, 0),
                        (310000.0, 3070.0, 4800.0), 290.0),
    "red": BandDesign("RED", "Red", 660, (0, -0.015, 0), (2.47, 1.78), 1658.0, (-0.3, -0.15, 0.05),
                      (285000.0, 4850.0, 2800.0), 370.0),
    "red_edge": BandDesign("REG", "Red edge", 735, (0.015, 0, 0), (2.38, 1.86), 1666.0,
                           (-0.1, -0.3, 0.06), (76000.0, 5100.0, 620.0), 120.0),
    "nir": BandDesign("NIR", "NIR", 790, (0.015, -0.015, 0), (2.46, 1.87), 1670.0,
                      (-0.4, -0.3, -0.03), (280000.0, 5000.0, 2700.0), 620.0),
}
# fmt: on


@dataclass(frozen=True)
class Exposure:
    """What the camera knows at one trigger, apart from the pixels."""

    capture_id: str
    run_id: str
    time: datetime
    uptime_s: float
    position: Position | None
    attitude_deg: Triple
    is_panel: bool


@dataclass(frozen=True)
class SyntheticCamera:
    """`rig_error_deg` is how far the bands really point from where their tags say."""

    serial: str = "SYNTHETIC0001"
    turned: bool = True
    half_size: bool = False
    large_a: bool = False
    sensor_model_tag: bool = True
    sunshine: Literal["current", "old"] | None = "current"
    sunshine_gain_index: int = 1
    rig_error_deg: float = 0.4

    @property
    def shape(self) -> tuple[int, int]:
        return (480, 640) if self.half_size else (960, 1280)

    @property
    def firmware(self) -> str:
        if self.sunshine == "old":
            return "v1.0.2"
        return "v1.7.1" if self.sensor_model_tag else "v1.2.0"

    def band_to_rig(self, band: str) -> Array:
        """The true rotation from a band's rays to the upright camera's."""
        way = np.random.default_rng(list(BAND_DESIGNS).index(band)).choice([-1, 1], 3)
        a, b, c = np.add(BAND_DESIGNS[band].rig_deg, way * self.rig_error_deg * (band != "nir"))
        turn: Array = self.upright @ rotation((a, b, c))
        return turn

    @property
    def upright(self) -> Array:
        return np.diag([-1.0, -1.0, 1.0] if self.turned else [1.0, 1.0, 1.0])

    def mesh_rays(self, band: str) -> Array:
        """Rays through nodes that `enlarge` turns into one value per pixel."""
        return _mesh_rays(band, self.half_size)

    def enlarge(self, nodes: Array) -> Array:
        full = cv2.resize(nodes.astype(np.float32), None, fx=MESH_STEP, fy=MESH_STEP)
        return full[MESH_STEP:-MESH_STEP, MESH_STEP:-MESH_STEP]

    def expose(
        self, band: str, radiance: Array, bias: float, rng: np.random.Generator
    ) -> tuple[Array, float, int]:
        """Counts, exposure time and black level, with auto-exposure times `bias`."""
        a, _, c = BAND_DESIGNS[band].sensor_model
        arriving = radiance * _vignetting(self.shape) / np.float32(F_NUMBER**2)
        wanted = bias * 42000 / float(np.percentile(arriving[::8, ::8], 99.5))
        exposure_s = round(max((wanted - c) / (a * 100), _SHORTEST_EXPOSURE_S), 6)
        signal = arriving * np.float32(a * exposure_s * 100 + c)
        signal += np.sqrt(3 * signal + 1600) * rng.standard_normal(self.shape, np.float32)
        step, top = (256, 255) if self.half_size else (64, 1023)
        black = int(rng.integers(20, 22)) * 256
        levels = np.clip(np.rint((signal + black) / step), 0, top)
        if self.half_size:
            return levels.astype(np.uint8), exposure_s, black // 256
        return levels.astype(np.uint16) * 64, exposure_s, black

    def sunshine_text(self, band: str, uptimes_s: Array, light: Array, angles: Array) -> str:
        is_old = self.sunshine == "old"
        gain = _LAMP_GAINS[0 if is_old else self.sunshine_gain_index]
        per_count = 1000 * _UNIT_SCALE / (BAND_DESIGNS[band].sunshine_sensitivity * gain * 100)
        records = b""
        for uptime_s, count, attitude in zip(uptimes_s, light / per_count, angles, strict=True):
            records += struct.pack("<QHH", round(uptime_s * 1e6), round(count), round(0.3 * count))
            settings = struct.pack("<HHfff", self.sunshine_gain_index, 100, *attitude)
            records += bytes(8) if is_old else settings
        return base64.b64encode(records).decode()

    def write(
        self,
        path: Path,
        band: str,
        exposed: tuple[Array, float, int],
        shot: Exposure,
        sunshine_text: str,
    ) -> None:
        pixels, exposure_s, black = exposed
        since_boot = datetime(1970, 1, 1) + timedelta(seconds=shot.uptime_s)
        tags: dict[int, object] = {
            Base.Make: "Parrot",
            Base.Model: "Sequoia",
            Base.Orientation: 3 if self.turned else 1,
            Base.Software: self.firmware,
            Base.XMLPacket: self._xmp(band, shot, sunshine_text),
            Base.BlackLevelRepeatDim: (2, 2),
            Base.BlackLevel: (black,) * 4,
        }
        exif: dict[int, object] = {
            Base.ExposureTime: exposure_s,
            Base.FNumber: F_NUMBER,
            Base.ISOSpeedRatings: 100,
            Base.DateTimeOriginal: f"{shot.time:%Y:%m:%d %H:%M:%S}",
            Base.SubsecTimeOriginal: f"{shot.time:%f}",
            Base.DateTimeDigitized: f"{since_boot:%Y:%m:%d %H:%M:%S}",
            Base.SubsecTimeDigitized: f"{since_boot:%f}",
            Base.FocalLength: 3.98,
            Base.FocalPlaneXResolution: 1 / _PIXEL_MM,
            Base.FocalPlaneYResolution: 1 / _PIXEL_MM,
            Base.FocalPlaneResolutionUnit: 4,
            Base.BodySerialNumber: self.serial,
        }
        where = shot.position
        gps = gps_tags(where.latitude, where.longitude, where.altitude_m) if where else {}
        write_camera_tiff(path, pixels, tags, exif, gps | {GPS.GPSStatus: "A" if where else "V"})

    def _xmp(self, band: str, shot: Exposure, sunshine_text: str) -> bytes:
        design = BAND_DESIGNS[band]
        a, b, c = design.sensor_model
        values: dict[str, str | list[str]] = {
            "RigName": "Sequoia",
            "RigCameraIndex": str(list(BAND_DESIGNS).index(band)),
            **dict(zip(("Yaw", "Pitch", "Roll"), map(_joined, shot.attitude_deg), strict=True)),
            "PrincipalPoint": _joined(*design.centre_mm),
            "ModelType": "fisheye",
            "FisheyeAffineSymmetric": "1",
            "FisheyeAffineMatrix": _joined(design.affine, 0, 0, design.affine),
            "FisheyePolynomial": _joined(*_lens(band).polynomial),
            "FlightUUID": shot.run_id,
            "CaptureUUID": shot.capture_id,
            "CalibrationPicture": "2" if shot.is_panel else "0",
            "BandName": [design.tag_name],
            "CentralWavelength": [str(design.wavelength_nm)],
            "VignettingPolynomial2DName": [_joined(*np.ravel(list(_VIGNETTING)))],
            "VignettingPolynomial2D": [_joined(*_VIGNETTING.values())],
        }
        if band != "green":
            values["RigRelatives"] = _joined(*design.rig_deg)
        if self.sensor_model_tag:
            values["SensorModel"] = [_joined(a * 1000 if self.large_a else a, b, c) + "\r"]
        if self.sunshine:
            values |= {
                "IrradianceList": [f"\n{sunshine_text}\n"],
                "IrradianceCalibrationMeasurement": _LAMP_TABLE,
                "IrradianceSensitivities": _joined(design.sunshine_sensitivity, 90),
                "IrradianceUnitScale": str(_UNIT_SCALE),
            }
        return xmp_packet({f"Camera:{name}": value for name, value in values.items()})


def _joined(*numbers: float) -> str:
    return ",".join(f"{number:.10g}" for number in numbers)


def _lens(band: str) -> FisheyeLens:
    design = BAND_DESIGNS[band]
    x, y = (mm / _PIXEL_MM for mm in design.centre_mm)
    return FisheyeLens((0, 1, 0.012, -0.15), (design.affine, 0, 0, design.affine), (x, y))


@cache
def _mesh_rays(band: str, half_size: bool) -> Array:
    binning = 2 if half_size else 1
    x, y = (
        (np.arange(size // binning // MESH_STEP + 2) - 0.5) * MESH_STEP * binning - 0.5
        for size in (1280, 960)
    )
    return unproject(_lens(band), np.stack(np.meshgrid(x, y), -1))


@cache
def _vignetting(shape: tuple[int, int]) -> Array:
    y, x = np.indices(shape) / np.reshape(shape, (2, 1, 1))
    return np.asarray(sum(c * x**i * y**j for (i, j), c in _VIGNETTING.items()), np.float32)
