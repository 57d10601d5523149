"""Dates that line up, on a hillside whose geometry the product has no part in."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hillside import CRS, ORIGIN, Trial, Visit, displacements, season_errors
from support import table

import sequoia_proc
from sequoia_proc import InputError

TRIAL = Trial(3, texel_m=0.08)
DAYS = 5, 60, 125  # bare soil, closed canopy and straw
SMALL = {"lines": 5, "per_line": 7}


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder = tmp_path_factory.mktemp("season")
    return folder, season_errors(TRIAL, DAYS, folder, **SMALL)


@pytest.fixture
def one_date(season):
    return Path(shutil.copytree(season[0] / "ndvi/2025-05-31", "ndvi/2025-05-31"))


def test_every_date_gives_each_plot_its_true_value(season):
    dates = season[1]
    assert [date["status"] for date in dates] == ["reference", "aligned", "aligned"]
    assert max(date["apart_m"].max() for date in dates) < 0.15
    errors, stated = (np.concatenate([d[name] for d in dates]) for name in ("errors", "stated"))
    assert np.percentile(abs(errors), 95) < 0.01
    assert 0.5 < np.sqrt(np.mean(errors**2) / np.mean(stated**2)) < 2


def test_an_earlier_flight_moves_no_map_and_a_strange_one_is_marked(season, one_date):
    first = sequoia_proc.mosaic(resolution=0.15).maps[0].path
    before = first.read_bytes()
    shutil.copytree(season[0] / "ndvi/2025-04-06", "ndvi/2025-04-06")
    Visit(Trial(4, landmarks=False, texel_m=0.1), 8, 2, 3).write_frames("ndvi")
    result = sequoia_proc.mosaic(resolution=0.15)
    statuses = [made.summary["alignment"]["status"] for made in result.maps]
    assert (statuses, first.read_bytes()) == (["aligned", "not aligned", "reference"], before)
    assert "could not be aligned" in Path("maps/2025-04-09.html").read_text(encoding="utf-8")
    rows = sequoia_proc.plots("maps", TRIAL.write_outlines("p.geojson")).rows
    assert {row["date"] for row in rows if row["limits"] == "not aligned"} == {"2025-04-09"}
    sequoia_proc.tile(result.maps[1].path, size=200)
    assert {row["limits"] for row in table("patches/patches.csv")} == {"not aligned"}


POINTS = np.array([(-22, -22), (22, -22), (0, 0), (-22, 22), (22, 22)])


def test_control_points_read_off_the_map(one_date, run):
    path = sequoia_proc.mosaic().maps[0].path
    true, seen = displacements(TRIAL, TRIAL.ndvi(60), path)
    rows = [
        f"P{n};"
        + ";".join(f"{v:.3f}" for z in (seen[n], true[n]) for v in np.add(ORIGIN, (z.real, z.imag)))
        for n in (0, 4, 12, 20, 24)
    ]
    Path("c.csv").write_text("\n".join(["Name;Map X;Map Y;True X;True Y", *rows]).replace(".", ","))
    assert "Each when left out: P0 0.0" in run("mosaic", "--control", "c.csv")
    true, seen = displacements(TRIAL, TRIAL.ndvi(60), path)
    assert abs(true - seen).max() < 2 * sequoia_proc.read_raster(path).place.pixel_m


def test_control_points_marked_in_the_frames(one_date):
    lines = [CRS]
    for number, at, turn, *_ in Visit(TRIAL, 60, **SMALL).shots():
        for point in POINTS:
            ray = (np.append(point, TRIAL.height(*point)) - at) @ turn
            if abs(pixel := 0.84 * 640 * ray[:2] / ray[2]).max() < 200:
                numbers = *point + ORIGIN, 0, *np.add(pixel, (319.5, 239.5))
                lines.append(" ".join(map(str, numbers)) + f" {number:04d}.tif")
    Path("gcp_list.txt").write_text("\n".join(lines).replace(".tif", ".jpg"))
    with pytest.raises(InputError, match="shows none of its points"):
        sequoia_proc.mosaic(control="gcp_list.txt")
    Path("gcp_list.txt").write_text("\n".join(lines))
    (made,) = sequoia_proc.mosaic(control="gcp_list.txt").maps
    true, seen = displacements(TRIAL, TRIAL.ndvi(60), made.path)
    assert abs(true - seen).max() < 2 * made.summary["resolution_m"]
    assert len(made.summary["alignment"]["control_errors_m"]) == 5


@pytest.mark.parametrize("seed", range(3))
def test_other_programs_maps_are_aligned_or_marked_but_never_a_plot_off(seed):
    trial = Trial(
        seed, columns=(20, 20, 60)[seed], rows=(6, 6, 16)[seed], landmarks=not seed, texel_m=0.1
    )
    shifts = np.random.default_rng(seed).uniform(-4, 4, (2, 2))
    maps = [
        trial.write_map(f"odm_2025060{n}.tif", day, shift)
        for n, (day, shift) in enumerate(zip((50, 75, 115), [(0, 0), *shifts], strict=True), 1)
    ]
    result = sequoia_proc.align(maps[1:], maps[0])
    for day, (path, how) in zip((75, 115), sorted(result.maps.items()), strict=True):
        true, seen = displacements(trial, trial.ndvi(day), path)
        assert (abs(true - seen).max() < 0.15) == (how.status == "aligned")
        assert how.status == "aligned" or seed
