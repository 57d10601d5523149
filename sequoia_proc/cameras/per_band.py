"""Corrected single-band TIFFs for photogrammetry programs.

Only listed tags are copied. Any radiometric tag left in would be applied a second time.
"""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from PIL.ExifTags import Base
from PIL.TiffImagePlugin import IFDRational

from sequoia_proc.arrays import Array
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.cameras.tags import Tags, optional, read_tags
from sequoia_proc.cameras.tiff_writer import gps_tags, write_camera_tiff, xmp_packet

_MAIN = {"Make": Base.Make, "Model": Base.Model, "Orientation": Base.Orientation}
_EXIF_NUMBERS = {
    "FocalLengthIn35mmFilm": Base.FocalLengthIn35mmFilm,
    "FocalPlaneResolutionUnit": Base.FocalPlaneResolutionUnit,
}
_EXIF_RATIOS = {
    "FocalLength": Base.FocalLength,
    "FocalPlaneXResolution": Base.FocalPlaneXResolution,
    "FocalPlaneYResolution": Base.FocalPlaneYResolution,
}
_CAMERA = (
    *("BandName", "CentralWavelength", "WavelengthFWHM", "RigName", "RigCameraIndex", "FlightUUID"),
    *("RigRelatives", "RigRelativesReferenceRigCameraIndex", "ModelType", "PrincipalPoint"),
    *("FisheyeAffineMatrix", "FisheyeAffineSymmetric", "FisheyePolynomial"),
    *("PerspectiveFocalLength", "PerspectiveFocalLengthUnits", "PerspectiveDistortion"),
    *("Yaw", "Pitch", "Roll", "GPSXYAccuracy", "GPSZAccuracy"),
)
_DJI = (
    *("DewarpData", "DewarpFlag", "CalibratedFocalLength", "CalibratedOpticalCenterX"),
    *("CalibratedOpticalCenterY", "RelativeAltitude", "RtkFlag", "RtkStdLon", "RtkStdLat"),
    *("RtkStdHgt", "GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree"),
    *("FlightYawDegree", "FlightPitchDegree", "FlightRollDegree"),
)
_DJI_NAMESPACE = {"drone-dji": "http://www.dji.com/drone-dji/1.0/"}


def write_per_band(path: Path, frame: Frame, reflectance: Array) -> None:
    """Write a frame's reflectance, on the sensor's own pixels, with its place, time and lens."""
    tags = read_tags(frame.path)
    dji = _kept(tags, "DJI", "drone-dji", _DJI)
    xmp = {"Camera:BandName": tags.text("DJI:BandName", "")} | _kept(
        tags, "Camera", "Camera", _CAMERA
    )
    xmp |= {"Camera:CaptureUUID": frame.capture_id, "Camera:IsNormalized": "1"}
    main: dict[int, Any] = {code: tags.values[name] for name, code in _MAIN.items() if name in tags}
    main[Base.XMLPacket] = xmp_packet(xmp | dji, _DJI_NAMESPACE if dji else None)
    exif: dict[int, Any] = {
        Base.DateTimeOriginal: f"{frame.time:%Y:%m:%d %H:%M:%S}",
        Base.SubsecTime: f"{frame.time:%f}",
        Base.SubsecTimeOriginal: f"{frame.time:%f}",
        Base.BodySerialNumber: frame.camera.serial,
    }
    exif |= {code: tags.values[name] for name, code in _EXIF_NUMBERS.items() if name in tags}
    for name, code in _EXIF_RATIOS.items():
        if optional(partial(tags.ratio, name)):
            exif[code] = IFDRational(*tags.values[name])
    where = frame.position
    gps = gps_tags(where.latitude, where.longitude, where.altitude_m) if where else {}
    write_camera_tiff(path, reflectance, main, exif, gps)


def _kept(tags: Tags, prefix: str, written_as: str, names: Iterable[str]) -> dict[str, str]:
    present = [name for name in names if f"{prefix}:{name}" in tags]
    return {f"{written_as}:{name}": tags.text(f"{prefix}:{name}") for name in present}
