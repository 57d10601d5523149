"""What an earlier release stored opens whole, and can be run into again."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from stored import version_1
from support import table

import classify
import sequoia_proc
from sequoia_proc import InputError, read_patches, read_raster

FRAME = Path("ndvi/2024-07-09/IMG_240709_013100_0000.tif")


@pytest.fixture(autouse=True)
def stored(in_empty_folder):
    with tarfile.open(Path(version_1.__file__).with_suffix(".tar.xz")) as archive:
        archive.extractall(filter="data")
    version_1.write_card()


def test_rasters_patches_and_models_open_whole():
    frame, patches = read_raster(FRAME), read_patches()
    assert (frame.bands, frame.provenance.height_m) == (("ndvi",), 30)
    first = next(patches.rows())
    top, left = int(first["top"]), int(first["left"])
    np.testing.assert_array_equal(
        patches.pixels[0], frame.pixels[:, top : top + 16, left : left + 16]
    )
    then = {
        (r["capture"], r["top"], r["left"]): r["p_early"] for r in table("model/predictions.csv")
    }
    found = classify.predict("patches", zones="p.geojson")
    now = {
        (r["capture"], r["top"], r["left"]): r["p_early"]
        for r in table("predictions/predictions.csv")
    }
    assert then.items() < now.items()
    assert not [note for note in found.notes if "could not" in note]
    stored_mean = float(table("plots.csv")[0]["mean"])
    assert sequoia_proc.plots("maps", "p.geojson").rows[0]["mean"] == pytest.approx(
        stored_mean, abs=1e-6
    )
    assert (
        "trained on"
        in classify.evaluate("patches", labels="labels.csv").metrics["split"]["optimistic"]
    )


def test_every_folder_can_be_run_into_again_and_no_change_is_lost():
    before = sorted(Path().glob("*/**/*.tif"))
    Path("plots.csv").write_text("mine")
    version_1.run_everything(overwrite=True)
    assert sorted({*Path().glob("*/**/*.tif")} - {*Path().glob("maps/quality/*")}) == before
    assert {
        json.loads(path.read_bytes())["format_version"] for path in Path().rglob("run.json")
    } == {2}
    assert not Path("model/predictions.csv").exists()
    assert [path.read_text() for path in Path().rglob(".replaced/*/*")] == ["mine"]


def test_old_patches_are_not_laid_on_rasters_that_have_changed():
    sequoia_proc.ndvi("card", keep_all=True, height=30, calibration="none")
    with pytest.raises(InputError, match="changed since it was tiled"):
        classify.predict("patches", zones="p.geojson")
