import shutil
from pathlib import Path

import numpy as np
import pytest
from support import DATA, falsify_rig, needs_real_data, outside_tool

import sequoia_proc
from sequoia_proc import read_raster

pytestmark = needs_real_data


def test_fields_need_no_option(run):
    run("ndvi", DATA / "sequoia-fields")
    medians = []
    for path in sorted(Path("ndvi").glob("*/*.tif")):
        ndvi = read_raster(path).pixels[0]
        row, column = (size // 2 for size in ndvi.shape)
        medians.append(np.nanmedian(ndvi[row - 350 : row + 350, column - 450 : column + 450]))
    assert medians == pytest.approx([0.86, 0.88, 0.89, 0.89], abs=0.03)


def test_the_forest_has_nothing_to_calibrate_with(run):
    assert "no sunshine records" in run("ndvi", DATA / "sequoia-forest", status=1)
    assert "UNCALIBRATED" in run("ndvi", DATA / "sequoia-forest", "--calibration", "none")


@pytest.mark.parametrize("pattern", ["sequoia-fields/IMG_02*", "sequoia-forest/*/*_0018_*"])
def test_a_lone_capture_with_false_rig_tags_is_registered(pattern, tmp_path):
    for path in DATA.glob(pattern):
        shutil.copyfile(path, tmp_path / path.name)
    falsify_rig(tmp_path, 1.5)
    folder = sequoia_proc.reflectance(tmp_path, calibration="none").flights[0].folder
    stack = read_raster(next(folder.glob("*.tif")))
    for band in ("red", "green"):
        misses = outside_tool("band_residual").residuals(stack.band(band), stack.band("nir"))
        assert np.median(misses) <= 0.35
        assert np.percentile(misses, 90) <= 0.75


def test_the_park_with_its_old_firmware_needs_no_option():
    (flight,) = sequoia_proc.ndvi(DATA / "sequoia-park").flights
    assert flight.counts["ok"] >= 24
    assert flight.height_m == pytest.approx(116, abs=6)
    assert ["generic" in note for note in flight.notes] == [True]
    (made,) = sequoia_proc.mosaic(resolution=0.5).maps
    assert (made.summary["matched"], made.summary["without_fix"]) == (flight.counts["ok"], [])
