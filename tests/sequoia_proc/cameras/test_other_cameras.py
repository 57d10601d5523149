"""MicaSense and DJI, from files made to their documentation, and files for photogrammetry."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from documented_cameras import FOCAL, NAMES, pack_to_12_bits, write_altum, write_dji
from support import DATA, SCENE, centre_and_corners, needs_real_data, shift_from_truth, table

import sequoia_proc
from sequoia_proc import CalibrationError, InputError, read_raster
from sequoia_proc.cameras.tags import read_tags
from sequoia_proc.cameras.tiff_writer import gps_tags


def assert_matches_the_scene(result, level):
    stack = read_raster(next(result.folder.glob("*.tif")))
    known = stack.provenance
    rows, columns = np.indices(stack.pixels.shape[1:]) - np.reshape(
        [known.axis_row, known.axis_col], (2, 1, 1)
    )
    for band in NAMES:
        truth = SCENE.reflectance(band, 30 * columns / FOCAL, -30 * rows / FOCAL)
        for at in centre_and_corners(truth.shape):
            assert stack.band(band)[at].mean() / truth[at].mean() == pytest.approx(level, rel=0.01)
            assert (
                np.hypot(*shift_from_truth(stack.band(band)[at], truth[at])) < 0.3
                or band == "green"
            )


@pytest.mark.parametrize(
    "camera", [("FC6360", "Camera:BlackCurrent", 4096), ("M3M", "d:BlackLevel", 3200)]
)
def test_dji(camera):
    write_dji(*camera)
    with pytest.raises(CalibrationError, match="relative"):
        sequoia_proc.reflectance("card")
    (result,) = sequoia_proc.reflectance("card", calibration="sun").flights
    assert (result.name, result.height_m, result.height_source) == ("2025-06-01", 30.2, "tag")
    assert_matches_the_scene(result, 0.1)


def test_altum_is_absolute_and_skips_its_thermal_band():
    write_altum()
    run = sequoia_proc.reflectance("card")
    assert "LWIR" in run.notes[0]
    assert (run.flights[0].calibration, run.flights[0].scale, run.left_out) == (
        "sun",
        "reflectance",
        [],
    )
    assert_matches_the_scene(run.flights[0], 1)


def test_per_band_files_are_corrected_and_refused_as_raw(card, run):
    assert "--radiometric-calibration none" in run(
        "reflectance", card, "--per-band", "--calibration", "sun"
    )
    red = tifffile.imread(next(Path("reflectance").glob("*/*_0001_red.tif")))
    (stacks,) = sequoia_proc.reflectance(card, "stacks", calibration="sun").flights
    assert (red.shape, red.dtype) == ((480, 640), np.float32)
    assert red.mean() == pytest.approx(
        read_raster(next(stacks.folder.glob("*1.tif"))).band("red").mean(), rel=0.06
    )
    with pytest.raises(InputError, match="already corrected"):
        sequoia_proc.ndvi("reflectance")


@needs_real_data
@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is the outside check")
def test_exiftool_sees_exactly_the_intended_tags():
    (flight,) = sequoia_proc.reflectance(
        DATA / "sequoia-fields", per_band=True, calibration="sun"
    ).flights
    files = [flight.folder / "IMG_01_red.tif", DATA / "sequoia-fields/IMG_01_RED.TIF"]
    ours, raw = json.loads(
        subprocess.check_output(["exiftool", "-j", "-n", "-EXIF:all", "-XMP:all", *files])
    )
    layout = (
        "SourceFile ImageWidth ImageHeight BitsPerSample SampleFormat Compression SamplesPerPixel "
    )
    layout += (
        "PhotometricInterpretation StripOffsets StripByteCounts IsNormalized "
        "SubSecTime SubSecTimeOriginal"
    )
    kept = (
        "Make Model Orientation DateTimeOriginal SerialNumber FocalLength FocalLengthIn35mmFormat "
    )
    kept += "FocalPlaneXResolution FocalPlaneYResolution FocalPlaneResolutionUnit GPSVersionID "
    kept += "GPSLatitudeRef GPSLatitude GPSLongitudeRef GPSLongitude GPSAltitudeRef GPSAltitude "
    kept += (
        "BandName CentralWavelength WavelengthFWHM RigName RigCameraIndex RigRelatives FlightUUID "
    )
    kept += "CaptureUUID ModelType PrincipalPoint FisheyeAffineMatrix FisheyeAffineSymmetric "
    kept += "FisheyePolynomial Yaw Pitch Roll GPSXYAccuracy GPSZAccuracy"
    assert set(ours) == {*layout.split(), *kept.split()}
    for tag in kept.split():
        is_number = isinstance(raw[tag], float)
        assert ours[tag] == (pytest.approx(raw[tag], rel=1e-5) if is_number else raw[tag]), tag
    assert ours["IsNormalized"] == 1


def test_twelve_bit_files_give_what_sixteen_bit_ones_do():
    write_altum()
    for path in Path("card").iterdir():
        pack_to_12_bits(path)
    assert_matches_the_scene(sequoia_proc.reflectance("card").flights[0], 1)


def irradiance_of(light_tags, hour, firmware="v1.3.6"):
    """What the light sensor is taken to say at 48° N, 11° E on 1 June."""
    write_altum(light_tags, firmware, f"2025:06:01 {hour}", gps_tags(48, 11, 530))
    (flight,) = sequoia_proc.reflectance("card").flights
    assert flight.counts == {"ok": 1}
    return float(table(flight.folder / "sunshine.csv")[0]["levelled"])


def dls1(yaw, pitch, roll):
    angles = {"Yaw": yaw, "Pitch": pitch, "Roll": roll}
    return {"s:SpectralIrradiance": 1} | {f"Camera:Irradiance{n}": v for n, v in angles.items()}


# At 05:39 UTC the sun is 20° high and 78° from north; at 06:39, 30° high.
@pytest.mark.parametrize(
    ("hour", "angles", "expected"),
    [
        ("05:39:00", (0, 0, 0), 1 / 0.8055),
        ("06:39:00", (0, 0, 0), 1 / 0.8887),
        ("05:39:00", (78, -10, 0), (0.342 + 1 / 6) / (0.5 + 1 / 6) / 0.8887),  # nose to the sun
        ("05:39:00", (-12, 0, 10), (0.342 + 1 / 6) / (0.5 + 1 / 6) / 0.8887),  # right wing to it
        ("05:39:00", (0, 46, -63), 1 / 0.8055),  # as a real sensor claimed on a level drone
    ],
)
def test_a_dls_1_is_levelled_at_the_real_angle_of_the_sun(hour, angles, expected):
    assert irradiance_of(dls1(*angles), hour) == pytest.approx(expected, rel=0.01)


def test_an_old_dls_2_does_not_go_by_its_tag_of_the_sun():
    tags = {"HorizontalIrradiance": 7, "DirectIrradiance": 200, "ScatteredIrradiance": 30}
    tags = {f"s:{name}": value for name, value in (tags | {"SolarElevation": 1.4}).items()}
    assert irradiance_of(tags, "06:39:00", "v1.1.0") == pytest.approx(1.3, rel=0.01)


def test_the_light_sensors_angles_are_not_the_cameras():
    write_altum(dls1(0, 46, -63), gps=gps_tags(48, 11, 530))
    sequoia_proc.ndvi("card", height=30)
    (made,) = sequoia_proc.mosaic().maps
    assert made.summary["width"] / made.summary["height"] == pytest.approx(800 / 650, rel=0.03)


def test_dji_keeps_a_void_fix_and_hands_on_what_opendronemap_reads():
    write_dji("M3M", "d:BlackLevel", 3200)
    (flight,) = sequoia_proc.reflectance("card", per_band=True, calibration="sun").flights
    tags = read_tags(next(flight.folder.glob("*_red.tif")))
    assert (tags.position().latitude, tags.number("DJI:FlightYawDegree")) == (48, 12)
    assert "SubsecTime" in tags
