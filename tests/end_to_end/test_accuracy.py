"""Whole runs against the known truth of synthetic flights."""

from dataclasses import replace

import numpy as np
import pytest
from support import (
    COARSE_SCENE,
    PANEL,
    SCENE,
    SMALL_PANEL,
    errors_against_truth,
    small_flight,
    table,
)

import sequoia_proc
from sequoia_proc import read_raster
from sequoia_proc.synthetic.camera import SyntheticCamera
from sequoia_proc.synthetic.flight import SyntheticFlight
from sequoia_proc.synthetic.route import Pose, panel_shot, survey_lines
from sequoia_proc.synthetic.scene import Scene


def stack_of(flight, index, folder):
    return read_raster(folder / f"{flight.capture_name(index)}.tif")


@pytest.mark.parametrize("index", [2, 3, 4, 5])
def test_truth_is_met_while_the_light_changes_by_40_percent(cloudy, cloudy_stacks, index):
    stack = stack_of(cloudy[0], index, cloudy_stacks)
    reflectance, ndvi, registration = errors_against_truth(cloudy[0], index, stack)
    assert reflectance < 0.01
    assert ndvi < 0.01
    assert registration < 0.25  # green, in which this crop and its soil hardly differ
    assert errors_against_truth(cloudy[0], index, stack, ("red", "red_edge", "nir"))[2] < 0.15
    assert np.isfinite(stack.pixels).all()


def test_ndvi_equals_that_of_the_stack(cloudy, cloudy_stacks, cloudy_ndvi):
    stack, ndvi = (stack_of(cloudy[0], 3, folder) for folder in (cloudy_stacks, cloudy_ndvi))
    red, nir = stack.band("red"), stack.band("nir")
    np.testing.assert_array_equal(ndvi.band("ndvi"), (nir - red) / (nir + red))
    assert ndvi.provenance.calibration == "panel+sun"


@pytest.mark.parametrize(
    "camera",
    [{"turned": False}, {"large_a": True}, {"sunshine": "old"}, {"sunshine_gain_index": 2}],
    ids=str,
)
def test_every_variant_of_the_camera(camera, tmp_path):
    flight = small_flight([*panel_shot(0), Pose(60, 3, 2, 30)], camera)
    result = sequoia_proc.reflectance(flight.write(tmp_path / "card"), **SMALL_PANEL).flights[0]
    assert result.calibration == "panel+sun"
    reflectance, ndvi, registration = errors_against_truth(
        flight, 1, stack_of(flight, 1, result.folder), ("red", "red_edge", "nir")
    )
    assert reflectance < 0.02
    assert ndvi < 0.01
    assert registration < 0.2


@pytest.mark.parametrize("stage", ["tillering", "heading"])
def test_rows_are_not_matched_one_off_from_a_far_start(stage, tmp_path):
    scene = Scene(stage, seed=3)
    camera = SyntheticCamera(rig_error_deg=1.5, turned=False)
    flight = SyntheticFlight([Pose(60, 2, 1, 30, yaw_deg=20)], scene, camera)
    result = sequoia_proc.reflectance(flight.write(tmp_path / "card"), calibration="sun")
    stack = stack_of(flight, 0, result.flights[0].folder)
    _, ndvi, registration = errors_against_truth(flight, 0, stack)
    assert ndvi < 0.01
    assert registration < 0.2
    assert np.isfinite(stack.pixels).all()


def test_a_low_capture_gets_its_own_parallax(tmp_path):
    poses = [*panel_shot(0), *survey_lines(60), Pose(70, 3, 3, 9)]
    flight = SyntheticFlight(poses, SCENE)
    folder = (
        sequoia_proc.reflectance(flight.write(tmp_path / "card"), keep_all=True, **PANEL)
        .flights[0]
        .folder
    )
    stack = stack_of(flight, 4, folder)
    assert errors_against_truth(flight, 4, stack)[2] < 0.5  # 1.2 px without the update


def test_over_water_the_flights_correction_is_kept(tmp_path):
    flight = small_flight()
    water = replace(COARSE_SCENE)
    vars(water)["bands"] = {b: np.full((8, 8), 0.05, np.float32) for b in COARSE_SCENE.bands}
    flight.write(tmp_path / "card")
    replace(flight, scene=water).write(tmp_path / "water")
    for path in (tmp_path / "water").glob("*_0001_*"):
        path.replace(tmp_path / "card" / path.name)
    folder = sequoia_proc.ndvi(tmp_path / "card").flights[0].folder
    rows = table(folder / "captures.csv")
    assert [row["status"] for row in rows] == ["ok"] * 3
    assert [bool(row["registration_px"]) for row in rows] == [True, False, True]
    assert np.isfinite(stack_of(flight, 1, folder).pixels).all()
