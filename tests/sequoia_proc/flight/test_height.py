from dataclasses import replace
from pathlib import Path

import pytest
from support import DATA, SMALL_PANEL, needs_real_data, small_flight, table

import sequoia_proc
from sequoia_proc.synthetic.route import Pose, panel_shot, survey_lines
from sequoia_proc.synthetic.scene import Scene

WIDE_SCENE = Scene(size=1536, texel_m=0.15)


def inspected(poses, **settings):
    return sequoia_proc.inspect(small_flight(poses, **settings).write(Path("card"))).flights


@pytest.mark.parametrize("height", [30, 100])
def test_height_from_motion_under_tilt(height):
    poses = survey_lines(60, 1, 4, height, tilt_deg=10)
    (flight,) = inspected(poses, scene=Scene(size=1536, texel_m=height / 700))
    assert flight.height_source == "motion"
    assert flight.height_m == pytest.approx(height, rel=0.1)


def test_height_from_captures_before_take_off():
    resting = [Pose(time, 3, 3, 0.3) for time in (0, 1.5, 3)]
    (flight,) = inspected([*resting, *survey_lines(60)])
    assert (flight.height_source, flight.height_m) == ("ground", pytest.approx(30, rel=0.1))


def test_a_low_hover_is_not_taken_for_the_ground():
    hover = [Pose(time, 3, 3, 15) for time in (0, 1.5)]
    (flight,) = inspected([*hover, *survey_lines(60, 1, 4)])
    assert (flight.height_source, flight.height_m) == ("motion", pytest.approx(30, rel=0.1))


def test_a_given_height_wins_and_none_is_assumed(run):
    small_flight(gps_from_s=1e9).write(Path("card"))
    assert "Height: unknown" in run("ndvi", "card")
    assert "--from" in run("simulate-altitude", "--to", 100, status=1)
    run("ndvi", "card", "--height", 31)
    assert table("ndvi/undated/captures.csv")[0]["height_m"] == "31.0"


def test_legs_become_flights_that_share_the_panels(run):
    legs = [
        pose
        for start, h in ((60, 30), (120, 60), (180, 100))
        for pose in survey_lines(start, 1, 3, h)
    ]
    small_flight([*panel_shot(0), *legs, *panel_shot(300)], scene=WIDE_SCENE).write(Path("card"))
    names = [f"2024-07-09_{height}m" for height in (30, 60, 100)]
    listed = run("inspect", "card")
    assert all(name in listed for name in names)
    flights = sequoia_proc.ndvi("card", **SMALL_PANEL).flights
    assert [flight.name for flight in flights] == names
    assert [flight.height_m for flight in flights] == pytest.approx([30, 60, 100], rel=0.1)
    for flight in flights:
        assert (flight.calibration, flight.counts) == ("panel+sun", {"ok": 3, "panel": 2})


def test_following_a_slope_is_one_flight():
    climbing = [replace(p, height_m=30 + 1.2 * i) for i, p in enumerate(survey_lines(60, 1, 22))]
    assert len(inspected(climbing)) == 1


@needs_real_data
def test_the_real_fields(run):
    (flight,) = sequoia_proc.ndvi(DATA / "sequoia-fields").flights
    assert flight.height_m == pytest.approx(115, abs=8)
    assert f"{flight.height_m:.0f} m" in run("simulate-altitude", "--to", 100, status=1)
    run("simulate-altitude", "--to", 200)
    tiles = sequoia_proc.tile()
    assert tiles.kept + tiles.with_gaps == 432
