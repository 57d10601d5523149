"""DJI and Altum files of the synthetic scene, made to their makers' documentation."""

import struct
from pathlib import Path

import cv2
import numpy as np
from PIL.ExifTags import GPS, Base
from support import SCENE

from sequoia_proc.cameras.tiff_writer import gps_tags, write_camera_tiff, xmp_packet

SHAPE, FOCAL, DISTORTION = (650, 800), 950.0, (-0.12, 0.09, 0.0006, -0.0004, -0.02)
NAMES = {"green": "Green", "red": "Red", "red_edge": "RedEdge", "nir": "NIR"}
GAINS = (2e-4, 1.2e-6, -1e-9, 0, 0, 0)
CENTRE = np.array([400.0, 325.0])
RADIUS = np.hypot(*(np.indices(SHAPE)[::-1] - CENTRE[:, None, None]))
RADIAL = np.polynomial.polynomial.polyval(RADIUS, (1, *GAINS))
EXIF = {Base.DateTimeOriginal: "2025:06:01 11:30:00", Base.BodySerialNumber: "X1"}


def joined(numbers):
    return ",".join(map(str, numbers))


def seen(band, offset):
    """The scene through OpenCV's own lens model, with its optical axis at CENTRE + offset."""
    matrix = np.array(
        [[FOCAL, 0, CENTRE[0] + offset[0]], [0, FOCAL, CENTRE[1] + offset[1]], [0, 0, 1]]
    )
    pixels = np.indices(SHAPE, np.float32)[::-1].reshape(2, -1).T
    x, y = (
        cv2.undistortPoints(pixels, matrix, np.array(DISTORTION))
        .reshape(*SHAPE, 2)
        .transpose(2, 0, 1)
    )
    return SCENE.reflectance(band, 30 * x, -30 * y)


def write_dji(model, black_tag, black):
    for number, (band, name) in enumerate(NAMES.items(), 1):
        offset, light, adjustment = (
            (9 - 6 * number, 4 * number - 7),
            900.0 * number,
            0.5 + number / 5,
        )
        signal = 0.1 * seen(band, offset) * light / adjustment / RADIAL
        counts = black + signal * 2**16 * 2 * 8e-4
        values = {
            "BandName": name, "CaptureUUID": "c1", "Irradiance": light, "SensorGain": 2,
            "ExposureTime": 800,
            "SensorGainAdjustment": adjustment, "VignettingData": joined(GAINS),
            "CalibratedOpticalCenterX": CENTRE[0], "CalibratedOpticalCenterY": CENTRE[1],
            "RelativeOpticalCenterX": offset[0], "RelativeOpticalCenterY": offset[1],
            "DewarpData": f"2024-01-01;{joined([FOCAL, FOCAL, *offset, *DISTORTION])}",
            "RelativeAltitude": "+30.20", "FlightYawDegree": 12,
            "GimbalYawDegree": 10, "GimbalPitchDegree": -90, "GimbalRollDegree": 0,
        }  # fmt: skip
        xmp = {f"d:{key}": str(value) for key, value in values.items()} | {black_tag: str(black)}
        packet = xmp_packet(xmp, {"d": "http://www.dji.com/drone-dji/1.0/"})
        tags = {Base.Make: "DJI", Base.Model: model, Base.XMLPacket: packet}
        path = Path(f"card/DJI_001{number}.TIF")
        gps = gps_tags(48, 11, 530) | {GPS.GPSStatus: "V"}  # as real ones have it
        write_camera_tiff(path, counts.astype(np.uint16), tags, EXIF, gps)


def write_altum(light_tags=None, firmware="v1.3.6", time="2025:06:01 11:30:00", gps=None):
    k1, k2, p1, p2, k3 = DISTORTION
    for number, (band, name) in enumerate([*NAMES.items(), ("nir", "LWIR")], 1):
        offset, light, a1, a2, a3 = (3 * number, -2 * number), 1.0 + number / 10, 5e-4, 1e-7, -2e-5
        rows = 1 + (a2 / 1e-3 - a3) * np.arange(SHAPE[0])[:, None]
        counts = 4800 + seen(band, offset) * light / np.pi / a1 * 2**16 * 0.5 * 1e-3 * rows * RADIAL
        values = {
            "Camera:BandName": name, "Camera:PerspectiveFocalLength": FOCAL,
            "Camera:PrincipalPoint": joined((CENTRE + offset) / 250),
            "Camera:PerspectiveDistortion": joined([k1, k2, k3, p1, p2]),
            "Camera:VignettingCenter": joined(CENTRE), "Camera:VignettingPolynomial": joined(GAINS),
            "m:RadiometricCalibration": joined([a1, a2, a3]), "m:CaptureId": "c1",
        }  # fmt: skip
        values |= light_tags or {"s:HorizontalIrradiance": 100 * light}
        spaces = {"m": "http://micasense.com/MicaSense/1.0/", "s": "http://micasense.com/DLS/1.0/"}
        packet = xmp_packet({key: str(value) for key, value in values.items()}, spaces)
        tags = {Base.Make: "MicaSense", Base.Model: "Altum", Base.Software: firmware}
        exif = {Base.ExposureTime: 1e-3, Base.ISOSpeed: 50, Base.FocalPlaneXResolution: 250.0}
        write_camera_tiff(
            Path(f"card/IMG_0001_{number}.tif"),
            counts.astype(np.uint16),
            tags | {Base.XMLPacket: packet, Base.BlackLevel: (4800,) * 4},
            EXIF | exif | {Base.FocalPlaneResolutionUnit: 4, Base.DateTimeOriginal: time},
            gps or {},
        )


def pack_to_12_bits(path):
    """Two counts in three bytes, highest bits first, as TIFF and DNG pack them."""
    content, size = bytearray(path.read_bytes()), SHAPE[0] * SHAPE[1]
    first, second = (np.frombuffer(content[8:], "<u2", size).reshape(-1, 2) >> 4).T
    packed = np.column_stack([first >> 4, (first & 15) << 4 | second >> 8, second & 255])
    content[8 : 8 + packed.size] = packed.astype(np.uint8).tobytes()
    for entry, before, after in (((258, 3, 1), 16, 12), ((279, 4, 1), 2 * size, packed.size)):
        at = content.rindex(struct.pack("<HHII", *entry, before))
        struct.pack_into("<I", content, at + 8, after)
    path.write_bytes(content)
