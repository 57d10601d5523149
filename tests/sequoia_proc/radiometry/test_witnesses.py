"""The panel, the light sensor and the ground, each checked against the others."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.support import ALOFT, calibrated_stacks, level
from support import DATA, SMALL_PANEL, edit_pixels, needs_real_data, small_flight

import sequoia_proc
from sequoia_proc import CalibrationError, InputError
from sequoia_proc.radiometry.panel import read_panel
from sequoia_proc.synthetic.route import panel_shot

REDEDGE = DATA / "rededge-panel"
(PANEL,) = panel_shot(0)


@pytest.mark.parametrize(
    ("camera", "evidence"), [({}, "more than the panel implies"), ({"sunshine": None}, "ground")]
)
def test_a_lone_shaded_panel_stops_the_run(camera, evidence):
    flight = small_flight([replace(PANEL, panel_shade=0.3), ALOFT], camera)
    with pytest.raises(CalibrationError, match=f"{evidence}.*in shadow.*--calibration"):
        calibrated_stacks(flight)
    with pytest.raises(InputError, match="above a reflectance of 1"):
        calibrated_stacks(flight, calibration="panel")


def test_a_shaded_sensor_is_left_out_but_a_cloud_over_both_is_not():
    flight = small_flight([replace(PANEL, sensor_shade=0.5), ALOFT])
    result = calibrated_stacks(flight)
    assert (result.calibration, level(flight, 1, result)) == ("panel", pytest.approx(1, abs=0.01))
    flight = small_flight([PANEL, ALOFT], light=lambda seconds: np.where(seconds < 30, 0.5, 1))
    result = calibrated_stacks(flight)
    assert result.calibration == "panel+sun"
    assert level(flight, 1, result) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(
    ("camera", "typed", "verdict"),
    [
        ({}, "red=0.073,nir=0.68", "red reflectance of 0.073 is 10.0 times too low"),
        ({}, "red=0.73,nir=0.068", "nir reflectance of 0.068 .* too low"),
        ({}, "green=0.72,red=0.37,red_edge=0.71,nir=0.68", "red reflectance of 0.37 .* too low"),
        ({}, "0.07", "given reflectance is wrong"),
        ({"sunshine": None}, "red=0.073,nir=0.68", "red reflectance .* grey panel"),
    ],
)
def test_a_typo_in_the_panels_values_is_named(camera, typed, verdict):
    small_flight([PANEL, ALOFT], camera).write(Path("card"))
    with pytest.raises(CalibrationError, match=verdict):
        sequoia_proc.ndvi("card", **SMALL_PANEL | {"panel_reflectance": typed})


def test_a_flight_has_one_calibration_whatever_the_product():
    """The first shot is burnt out in green alone, which NDVI does not need."""
    flight = small_flight([replace(PANEL, panel_shade=0.9), ALOFT, *panel_shot(120)])
    flight.write(Path("card"))
    edit_pixels(Path("card", flight.file_name(0, "green")), lambda pixels: pixels.fill(255))
    runs = [job("card", **SMALL_PANEL) for job in (sequoia_proc.ndvi, sequoia_proc.reflectance)]
    first, second = ((run.flights[0].folder / "calibration.json").read_text() for run in runs)
    assert first == second


def test_a_band_that_the_job_does_not_need_may_lack_its_panel():
    flight = small_flight([PANEL, ALOFT])
    flight.write(Path("card"))
    edit_pixels(Path("card", flight.file_name(0, "green")), lambda pixels: pixels.fill(255))
    assert sequoia_proc.ndvi("card", **SMALL_PANEL).flights[0].calibration == "panel+sun"
    with pytest.raises(CalibrationError, match="green band: the panel is saturated"):
        sequoia_proc.reflectance("card", **SMALL_PANEL)


@pytest.mark.parametrize("minutes", [-52, 32, 24 * 60])
def test_a_named_panel_is_used_however_long_from_the_flight(minutes):
    poses = sorted(
        [replace(PANEL, time_s=4000 + 60 * minutes), replace(ALOFT, time_s=4000)],
        key=lambda pose: pose.time_s,
    )
    flight, panel = small_flight(poses), int(minutes > 0)
    result = calibrated_stacks(flight, panel=Path("card", flight.file_name(panel, "red")))
    assert result.calibration == "panel+sun"
    assert level(flight, 1 - panel, result) == pytest.approx(1, abs=0.01)


def test_only_the_light_sensor_ties_a_panel_to_another_day():
    flight = small_flight([PANEL, replace(ALOFT, time_s=86_400)], {"sunshine": None})
    with pytest.raises(CalibrationError, match="24 hours"):
        calibrated_stacks(flight, panel=Path("card", flight.file_name(0, "red")))


@needs_real_data
def test_the_real_panel_in_a_shadow():
    card = shutil.copytree(REDEDGE, Path("card"), copy_function=shutil.copyfile)
    for path in card.glob("IMG_0000_*"):
        edit_pixels(path, lambda counts: np.copyto(counts, 3360 + 0.3 * counts, "unsafe"))
    with pytest.raises(CalibrationError, match=r"in shadow.*--calibration sun"):
        sequoia_proc.ndvi(card)


@needs_real_data
def test_values_that_contradict_a_panel_count_only_if_given_for_its_run_or_camera(card):
    def red_reflectance(*cards, **options):
        flight = sequoia_proc.read_flights([REDEDGE, *cards], **options)[0]
        settings = flight.request.panel
        return read_panel(flight.panels, ["red"], settings).bands["red"].reflectances

    assert red_reflectance(panel_reflectance=0.6) == [0.6]
    assert red_reflectance(card, panel_reflectance=0.6) == [pytest.approx(0.509, abs=0.001)]
    for camera, expected in (("", 0.509), ("Sequoia", 0.509), ("RedEdge-M", 0.25)):
        Path("panel.toml").write_text(f'reflectance = 0.25\ncamera = "{camera}"')
        assert red_reflectance() == [pytest.approx(expected, abs=0.001)]
