"""MicaSense and DJI, from files made to their documentation, and files for photogrammetry."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from documented_cameras import FOCAL, NAMES, write_altum, write_dji
from support import DATA, SCENE, centre_and_corners, needs_real_data, shift_from_truth

import sequoia_proc
from sequoia_proc import CalibrationError, InputError, read_raster
from sequoia_proc.jobs.survey import find_inputs, survey
from sequoia_proc.radiometry.panel_settings import PanelSettings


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
        "PhotometricInterpretation StripOffsets StripByteCounts SubSecTimeOriginal IsNormalized"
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


@needs_real_data
def test_values_for_one_cameras_panel_leave_the_others_alone(card):
    given = PanelSettings([{"red": 0.73, "nir": 0.68}])
    for cards, used in (
        ([DATA / "rededge-panel"], given.reflectance),
        ([DATA / "rededge-panel", card], ()),
    ):
        found = survey(find_inputs(cards, given))
        assert found.flights[0][1].reflectance == used
        assert "states another reflectance" in found.notes[-1]
