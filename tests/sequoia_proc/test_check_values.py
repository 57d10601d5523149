"""The physics against bytes and numbers that were worked out apart from the product."""

import base64
import math
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from sequoia_proc.cameras import sequoia
from sequoia_proc.cameras.frame import FisheyeLens, PerspectiveLens
from sequoia_proc.cameras.tags import Tags
from sequoia_proc.geometry.attitude import camera_to_ground
from sequoia_proc.geometry.lens import project, rotation, unproject
from sequoia_proc.radiometry.sensor import radiance
from sequoia_proc.sun import sun_at

# 199.8 s after boot; counts 2000 and 500; gain index 2; 100 ms; yaw 90, pitch 1, roll -2.
RECORD = bytes.fromhex("c0b4e80b00000000 d007 f401 0200 6400 0000b442 0000803f 000000c0")
TAGS = {
    "Make": "Parrot", "Model": "Sequoia", "Software": "v1.7.1", "Camera:BandName": "Red",
    "ImageWidth": 1280, "ImageLength": 960, "BitsPerSample": 16, "BlackLevel": (5000, 5100) * 2,
    "ExposureTime": (1, 1000), "FNumber": (11, 5), "ISOSpeedRatings": 200,
    "DateTimeOriginal": "2024:07:09 01:30:00", "DateTimeDigitized": "1970:01:01 00:03:20",
    "FocalPlaneXResolution": (800, 3), "FocalPlaneResolutionUnit": 4,
    "Camera:SensorModel": "280000,4900,2800", "Camera:PrincipalPoint": "2.4,1.5",
    "Camera:FisheyePolynomial": "0,1,0,0", "Camera:FisheyeAffineMatrix": "1600,0,0,1600",
    "Camera:VignettingPolynomial2DName": "0,0,1,0,0,1", "Camera:VignettingPolynomial2D": "0.7,0.2,0.1",
    "Camera:IrradianceList": base64.b64encode(RECORD).decode(),
    "Camera:IrradianceCalibrationMeasurement": "0,600,30,8,1,600,700,200,2,600,11900,3400,3,600,9,9",
    "Camera:IrradianceSensitivities": "350,90",
}  # fmt: skip


@pytest.fixture
def frame():
    return sequoia.read(Tags(Path("a.tif"), TAGS))


def test_a_sunshine_record_from_its_bytes(frame):
    # 1000 × 1.78737 × 2000 / (17 × 100) / 350
    assert frame.sunshine.irradiance == pytest.approx([6.00797], rel=1e-5)
    assert frame.sunshine.offset_s == pytest.approx([-0.2])
    assert frame.sunshine.angles_deg.tolist() == [[90, 1, -2]]


def test_radiance_from_the_tags(frame):
    # 2.2² (25050 − 5050) / (280000 × 0.001 × 200 + 2800) / (0.7 + 0.2 × 0.75 + 0.1 × 0.25)
    found = radiance(np.full((960, 1280), 25050, np.uint16), frame.response)
    assert found[240, 960] == pytest.approx(1.881438, rel=1e-5)


def test_the_lens_from_the_tags(frame):
    # 45° off the axis is half of 90°, so 800 px from the centre at 2.4 mm and 1.5 mm.
    assert project(frame.optics.lens, np.array([1.0, 0, 1])) == pytest.approx([1440, 400])


def test_the_inverse_of_each_lens():
    fisheye = FisheyeLens((0, 1, 0, 0), (1600, 0, 0, 1600), (640, 480))
    assert unproject(fisheye, np.array([640, 880.0])) == pytest.approx(
        [0, math.sqrt(2) - 1, 1], abs=1e-6
    )
    # r² = 0.25, so the radial factor is 0.975; p1 = 0.01 adds 0.0024 to x and 0.0043 to y.
    pinhole = PerspectiveLens((1000, 1000), (0, 0), (-0.1, 0, 0.01, 0, 0))
    assert unproject(pinhole, np.array([392.4, 296.8])) == pytest.approx([0.4, 0.3, 1], abs=1e-6)


def test_the_order_and_sense_of_the_rigs_angles():
    # x goes to y about z, stays about y, and goes on to z about x.
    assert rotation((90, 0, 90)) @ (1, 0, 0) == pytest.approx([0, 0, 1], abs=1e-9)
    assert rotation((0, 90, 0)) @ (0, 0, 1) == pytest.approx([1, 0, 0], abs=1e-9)


def test_where_a_camera_looks():
    axis, top, half_root_3 = (0, 0, 1), (0, -1, 0), math.sqrt(3) / 2
    assert camera_to_ground(90, 0, 0) @ top == pytest.approx([1, 0, 0], abs=1e-9)
    assert camera_to_ground(90, 30, 0) @ axis == pytest.approx([0.5, 0, -half_root_3], abs=1e-9)
    assert camera_to_ground(0, 0, 30) @ axis == pytest.approx([-0.5, 0, -half_root_3], abs=1e-9)


def test_the_sun_at_noon_at_midsummer():
    sun = sun_at(51.48, 0, datetime(2024, 6, 21, 12, 2))
    assert (sun.elevation_deg, sun.azimuth_deg) == pytest.approx((90 - 51.48 + 23.44, 180), abs=0.2)
