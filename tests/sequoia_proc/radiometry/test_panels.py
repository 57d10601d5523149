"""Finding and judging panels without help."""

import json
import shutil
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import cv2
import numpy as np
import pytest
from helpers.support import ALOFT, level
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, edit_pixels, edit_tags, needs_real_data, small_flight

import sequoia_proc
from sequoia_proc import CalibrationError, read_frame, read_pixels, read_raster
from sequoia_proc.flight.scan import find_frames, scan_frames
from sequoia_proc.pipeline import panel_search
from sequoia_proc.radiometry.panel_finder import qr_reflectance
from sequoia_proc.radiometry.sensor import radiance
from sequoia_proc.synthetic.flight import PANEL_REFLECTANCE
from sequoia_proc.synthetic.route import panel_shot, survey_lines

REDEDGE = DATA / "rededge-panel"
PANEL_RADIANCE = {
    "blue": 0.08003,
    "green": 0.07697,
    "red": 0.05992,
    "red_edge": 0.04679,
    "nir": 0.03878,
}
CENTRAL_REFLECTANCE = {
    "IMG_0011": [0.0646, 0.0855, 0.0600, 0.1634, 0.5797],
    "IMG_0012": [0.0654, 0.0868, 0.0612, 0.1676, 0.5897],
}


def stacks(card="card", **options):
    options = {"panel_reflectance": PANEL_REFLECTANCE} | options
    return sequoia_proc.reflectance(card, **options).flights[0]


def first_shot(result):
    return json.loads((result.folder / "run.json").read_text())["calibration"]["panel_shots"][0]


@pytest.mark.parametrize("gps_from_s", [-1, 1e9], ids=["gps", "no gps"])
def test_an_unmarked_panel_is_found_in_every_band(gps_from_s):
    aside = replace(panel_shot(0)[0], east_m=0.15, north_m=-0.1, yaw_deg=25, pitch_deg=6)
    flight = small_flight([aside, *survey_lines(60)], tag_panels=False, gps_from_s=gps_from_s)
    result = stacks(flight.write(Path("card")))
    assert result.counts == {"ok": 3, "panel": 1}
    assert {band["found_by"] for band in first_shot(result).values()} == {"shape"}
    assert level(flight, 2, result) == pytest.approx(1, abs=0.01)
    with pytest.raises(CalibrationError, match=r"--panel-reflectance.*--calibration sun"):
        sequoia_proc.ndvi("card")


def test_a_square_roof_seen_from_the_air_is_no_panel():
    low = replace(ALOFT, time_s=0, height_m=15)
    flight = small_flight([low, *survey_lines(60)])
    roof = replace(flight.scene)
    vars(roof)["bands"] = {band: values.copy() for band, values in flight.scene.bands.items()}
    for values in roof.bands.values():
        values[450:510, 530:590] = 0.7
    replace(flight, scene=roof).write(Path("card"))
    assert panel_search._look(scan_frames(find_frames("card")).captures[0])[
        2
    ]  # it does look like one
    assert sequoia_proc.inspect("card").flights[0].panel_captures == []


@pytest.mark.parametrize("shadow", [np.s_[:, :310], np.s_[:, 290:320]], ids=["half", "stripe"])
def test_a_partly_shaded_panel_is_refused(shadow):
    small_flight([*panel_shot(0), ALOFT]).write(Path("card"))

    def shade(pixels):
        pixels[shadow] = 20 + 0.45 * (pixels[shadow] - 20.0)

    for path in Path("card").glob("*_0000_*"):
        edit_pixels(path, shade)
    with pytest.raises(CalibrationError, match="no panel capture can be used"):
        stacks()


def test_two_targets_take_out_stray_light():
    flight = small_flight([*panel_shot(0), ALOFT], grey_target=0.2, stray_light=0.04)
    flight.write(Path("card"))
    assert level(flight, 1, stacks(panel_region="290,220,45,45")) > 1.02
    assert level(flight, 1, stacks(panel_reflectance=[PANEL_REFLECTANCE, 0.2])) == pytest.approx(
        1, abs=0.01
    )


def test_a_saved_calibration_serves_another_day_of_the_same_camera():
    first = stacks(small_flight([*panel_shot(0), ALOFT]).write(Path("card")))
    later = small_flight([ALOFT], start=datetime(2024, 8, 1), light=lambda t: 0.6 + 0 * t)
    result = stacks(
        later.write(Path("later")), calibration_from=first.folder, panel_reflectance=None
    )
    assert (result.calibration, level(later, 0, result)) == (
        "panel+sun",
        pytest.approx(1, abs=0.01),
    )
    small_flight([ALOFT], {"serial": "SYNTHETIC2"}).write(Path("other"))
    with pytest.raises(CalibrationError, match="is for the camera"):
        stacks("other", calibration_from=first.folder)


def test_reflectance_in_a_qr_code():
    assert qr_reflectance("RP04-1826246-SC_04005110900507", 650) == pytest.approx(0.509)
    assert qr_reflectance("RP02-1603036-SC", 650) is None


@given(st.text("RP04-_0123456789٣", max_size=30))
def test_any_qr_text_gives_a_reflectance_or_none(tail):
    assert 0 < (qr_reflectance("RP04-" + tail, 660) or 1) <= 1


@needs_real_data
def test_the_real_rededge_needs_no_option(run):
    assert "Calibration: panel (at the panel the light sensor read 31% less" in run("ndvi", REDEDGE)
    folder = sequoia_proc.reflectance(REDEDGE).flights[0].folder
    for name, expected in CENTRAL_REFLECTANCE.items():
        stack = read_raster(folder / f"{name}.tif").pixels
        row, column = (size // 2 for size in stack.shape[1:])
        centre = stack[:, row - 200 : row + 200, column - 200 : column + 200]
        assert np.nanmean(centre, (1, 2)) == pytest.approx(expected, rel=0.03)


@needs_real_data
@pytest.mark.parametrize(
    ("found_by", "paint"), [("tag", 0), ("QR code", 0), ("shape", 9000), ("shape", 40000)]
)
def test_the_real_panel_is_found_without_its_tags_and_its_code(found_by, paint):
    card = shutil.copytree(REDEDGE, "card", copy_function=shutil.copyfile)
    for path in Path(card).glob("IMG_0000_*") if found_by != "tag" else ():
        if paint:
            frame = read_frame(path)
            grey = cv2.normalize(radiance(read_pixels(frame), frame.response), None, 0, 255, 32, 0)
            corners = cv2.QRCodeDetectorAruco().detect(grey)[1].round().astype(np.int32)
            edit_pixels(path, lambda pixels, at=corners: cv2.fillPoly(pixels, at, paint))
        edit_tags(path, rb"(?s)<Camera:Albedo>.*</Camera:CalibrationPicture>", b"")
    result = stacks(panel_reflectance=0.51 if paint else None)
    shot = first_shot(result)
    assert {band["found_by"] for band in shot.values()} == {found_by}
    assert {b: own["targets"][0]["radiance"] for b, own in shot.items()} == pytest.approx(
        PANEL_RADIANCE, rel=0.01
    )
    assert shot["red"]["targets"][0]["reflectance"] == pytest.approx(0.5092, abs=0.002)


@needs_real_data
def test_no_real_aerial_frame_is_taken_for_a_panel(monkeypatch):
    for folder in ("sequoia-fields", "sequoia-forest", "rededge-panel"):
        captures = [
            capture
            for capture in scan_frames(find_frames(DATA / folder)).captures
            if not capture.is_panel
        ]
        monkeypatch.setattr(panel_search, "_suspects", list)
        assert not any(capture.is_panel for capture in panel_search.with_panels_found(captures))
