"""Sensor tilt, close range, bad frames and the report."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import (
    DATA,
    SMALL_PANEL,
    close_flight,
    edit_pixels,
    levels,
    local_shifts,
    needs_real_data,
    outside_tool,
    small_flight,
    table,
    tilted_flight,
)

import sequoia_proc
from sequoia_proc import read_raster
from sequoia_proc.synthetic.route import Pose, panel_shot, survey_lines


def test_a_leaning_drone_leaves_no_stripes():
    flight = tilted_flight(direct_share=0.8, tilt_deg=15)
    card = flight.write(Path("card"))

    def stripe(**options):
        folder = sequoia_proc.reflectance(card, **SMALL_PANEL, **options).flights[0].folder
        north, south = levels(flight, folder).reshape(2, 2, -1).mean((0, 2))
        return abs(north / south - 1), table(folder / "sunshine.csv")

    assert stripe(tilt_correction=False)[0] > 0.04
    difference, records = stripe()
    assert difference < 0.02
    assert any(row["irradiance"] != row["levelled"] for row in records)


@pytest.mark.parametrize("tilt_deg", [1, 15])
def test_under_overcast_the_records_are_left_alone(tilt_deg):
    card = tilted_flight(direct_share=0, tilt_deg=tilt_deg).write(Path("card"))
    folder = sequoia_proc.ndvi(card, **SMALL_PANEL).flights[0].folder
    assert all(row["irradiance"] == row["levelled"] for row in table(folder / "sunshine.csv"))


def test_a_scene_with_depth_is_registered_densely():
    flight = close_flight()
    folder = (
        sequoia_proc.reflectance(flight.write(Path("card")), calibration="sun").flights[0].folder
    )
    assert np.percentile(local_shifts(flight, read_raster(next(folder.glob("*.tif")))), 90) <= 0.5


@needs_real_data
@pytest.mark.parametrize(
    ("name", "most_px", "blocks"), [("sequoia-close", 1, 8), ("rededge-panel", 0.25, 60)]
)
def test_real_captures_near_the_ground(name, most_px, blocks):
    (flight,) = sequoia_proc.reflectance(DATA / name, calibration="sun").flights
    for stack in map(read_raster, flight.folder.glob("*.tif")):
        misses = outside_tool("band_residual").residuals(stack.band("red"), stack.band("nir"))
        assert len(misses) >= blocks
        assert np.median(misses) <= most_px


@needs_real_data
def test_no_real_aerial_capture_is_rejected():
    folders = [DATA / name for name in ("sequoia-fields", "sequoia-forest", "rededge-panel")]
    flights = sequoia_proc.reflectance(folders, calibration="none").flights
    assert [flight.counts["ok"] for flight in flights] == [4, 3, 3]


def test_every_kind_of_planted_bad_frame_is_rejected():
    poses = survey_lines(60, 2, 8)
    poses[2] = replace(poses[2], pitch_deg=40)
    poses[4] = replace(poses[4], exposure=2.2)
    edge_s = poses[10].time_s
    flight = small_flight(
        [*panel_shot(0), Pose(40, 0, 0, 6), *poses], light=lambda t: np.where(t > edge_s, 0.55, 1.0)
    )
    card = flight.write(Path("card"))
    rows, columns = np.indices((480, 640), np.float32)
    ripples = columns + 5 * np.sin(rows / 25), rows + 5 * np.sin(columns / 30)
    for index, bands, change in (
        (8, "*", lambda p: cv2.GaussianBlur(p, (0, 0), 3, p)),
        (9, "*", lambda p: cv2.blur(p, (1, 15), p)),
        (14, "*", lambda p: p.fill(21)),
        (16, "RED", lambda p: np.copyto(p, cv2.remap(p, *ripples, 1, borderMode=2))),
    ):
        for path in card.glob(f"*_{index:04d}_{bands}.TIF"):
            edit_pixels(path, change)
    folder = sequoia_proc.ndvi(card, **SMALL_PANEL).flights[0].folder
    reasons = {
        int(r["capture"][-4:]): r["reason"]
        for r in table(folder / "captures.csv")
        if r["status"] == "rejected"
    }
    expected = {1: "take-off", 4: "tilted", 6: "saturated", 8: "blurred", 9: "blurred", 12: "light"}
    expected |= {14: "black", 16: "bands"}
    assert reasons.keys() == expected.keys()
    assert all(expected[index] in reason for index, reason in reasons.items())
    assert len(list(folder.glob("*.tif"))) == 17 - len(expected)
    assert reasons[1] in (folder / "report.html").read_text(encoding="utf-8")
    assert sequoia_proc.ndvi(card, keep_all=True, **SMALL_PANEL).flights[0].counts["ok"] == 17


def test_the_report_is_offline_and_keeps_names_as_text(card):
    for path in card.glob("*_0000_*"):
        path.rename(card / f"R&D' onload='x_{path.name[-7:]}")
    page = (sequoia_proc.ndvi(card).flights[0].folder / "report.html").read_text(encoding="utf-8")
    assert "R&amp;D&#39; onload" in page
    assert page.index("light sensor alone") < page.index("Flight track")
    assert 'src="http' not in page
