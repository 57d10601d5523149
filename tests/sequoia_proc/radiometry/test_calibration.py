from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.support import ALOFT, calibrated_stacks, level
from hypothesis import given
from hypothesis import strategies as st
from support import small_flight, table

import sequoia_proc
from sequoia_proc import CalibrationError, InputError, read_raster
from sequoia_proc.radiometry.panel_settings import parse_reflectance, parse_regions
from sequoia_proc.synthetic.route import panel_shot


def test_a_panel_alone():
    flight = small_flight([*panel_shot(0), ALOFT], {"sunshine": None}, gps_from_s=np.inf)
    result = calibrated_stacks(flight)
    assert (result.calibration, result.name) == ("panel", "undated")
    assert level(flight, 1, result) == pytest.approx(1, abs=0.01)


def test_a_panel_from_before_the_first_gps_fix_still_counts():
    flight = small_flight([*panel_shot(0), ALOFT], gps_from_s=30)
    assert level(flight, 1, calibrated_stacks(flight)) == pytest.approx(1, abs=0.01)


def test_no_reflectance_is_ever_assumed():
    small_flight([*panel_shot(0), ALOFT]).write(Path("card"))
    with pytest.raises(CalibrationError, match=r"--panel-reflectance red=.*--calibration sun"):
        sequoia_proc.ndvi("card")
    assert not Path("ndvi").exists()


def test_sunshine_alone_serves_ratio_indices_only(card):
    assert sequoia_proc.index("NDRE", card).flights[0].scale == "relative"
    for job in (lambda: sequoia_proc.index("savi", card), lambda: sequoia_proc.reflectance(card)):
        with pytest.raises(CalibrationError, match="relative"):
            job()


def test_nothing_to_calibrate_with():
    small_flight([ALOFT], {"sunshine": None}).write(Path("card"))
    with pytest.raises(CalibrationError, match="--calibration none"):
        sequoia_proc.ndvi("card")
    folder = sequoia_proc.ndvi("card", calibration="none").flights[0].folder
    assert read_raster(next(folder.glob("*.tif"))).provenance.scale == "uncalibrated"


def test_panel_options_without_a_panel_do_not_fall_back_quietly(card):
    with pytest.raises(CalibrationError, match="no panel capture"):
        sequoia_proc.ndvi(card, panel_reflectance=0.5)


@pytest.mark.parametrize(
    ("shade", "verdict"),
    [({"panel_shade": 0.6}, "panel was shaded"), ({"sensor_shade": 0.6}, "sensor was shaded")],
)
def test_of_two_panel_shots_the_supported_one_is_used(shade, verdict):
    flight = small_flight([replace(panel_shot(0)[0], **shade), ALOFT, *panel_shot(120)])
    result = calibrated_stacks(flight)
    assert verdict in result.notes[0]
    assert level(flight, 1, result) == pytest.approx(1, abs=0.01)


def test_two_shots_that_nothing_decides_between_stop_the_run_until_one_is_named():
    shaded = replace(panel_shot(0)[0], panel_shade=0.6)
    flight = small_flight([shaded, ALOFT, *panel_shot(120)], {"sunshine": None})
    with pytest.raises(CalibrationError, match="--panel"):
        calibrated_stacks(flight)
    result = calibrated_stacks(flight, panel=Path("card", flight.file_name(2, "red")))
    assert level(flight, 1, result) == pytest.approx(1, abs=0.01)


def test_a_saturated_panel_or_a_wrong_region_is_refused():
    with pytest.raises(CalibrationError, match="saturated"):
        calibrated_stacks(small_flight([*panel_shot(0, (2.5,)), ALOFT]), panel_region=None)
    with pytest.raises(CalibrationError, match="uneven"):
        calibrated_stacks(small_flight([*panel_shot(0), ALOFT]), panel_region="200,150,120,120")


def test_panel_toml_names_an_untagged_panel():
    flight = small_flight([*panel_shot(0), ALOFT], tag_panels=False)
    flight.write(Path("card/DCIM"))
    Path("card/panel.toml").write_text(
        f'\ufeffReflectance = "Red=0,73; NIR=68%"\nregion = "290,220,45,45"\n'
        f"panel = 'DCIM\\{flight.file_name(0, 'nir')}'\n",
        encoding="utf-8",
    )
    result = sequoia_proc.ndvi("card").flights[0]
    assert result.calibration == "panel+sun"
    assert [row["status"] for row in table(result.folder / "captures.csv")] == ["ok", "panel"]


def test_a_panel_of_no_outing_is_reported():
    small_flight([*panel_shot(0), replace(ALOFT, time_s=4000)]).write(Path("card"))
    assert "belongs to no flight" in sequoia_proc.ndvi("card").notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("red=73,nir=68", "percentage"),
        ("red=0", "between 0 and 1"),
        ("pink=0.5", "not a band"),
        ("red=0.5,RED=0.6", "twice"),
        ("red 0.5 or so", "cannot read"),
    ],
)
def test_bad_reflectances_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_reflectance(text, "option")


@given(st.text("rednigRED_=:,;.%- 0123456789", max_size=25))
def test_typed_panel_values_are_sound_or_refused(text):
    with suppress(InputError):
        assert all(0 < value <= 1 for value in parse_reflectance(text, "option").values())
    with suppress(InputError):
        assert all(len(own[0]) == 4 for own in parse_regions(text, "option").values())
