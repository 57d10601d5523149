"""`grid`, `plots`, `zones` and `run`, as a researcher or an adviser uses them."""

import json
import re
import shutil
import subprocess
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import shapely
from hillside import CRS, ORIGIN, SOWING, TO_DEGREES, Trial
from support import table, write_foreign, write_outlines
from trials import rough_corners

import classify
import sequoia_proc
from sequoia_proc import InputError, read_raster
from sequoia_proc.io.outlines import read_boundaries

SMALL = Trial(5, columns=4, rows=2, texel_m=0.1)


@pytest.fixture(scope="module")
def season(tmp_path_factory):
    folder = tmp_path_factory.mktemp("season")
    for day in range(5, 140, 16):
        SMALL.write_map(folder / f"maps/{SOWING + timedelta(day):%Y%m%d}.tif", day, side_m=24)
    SMALL.write_outlines(folder / "plots.geojson")
    return folder


@pytest.mark.parametrize(("turn", "suffix"), [(12, ".gpkg"), (131, ".shp"), (270, ".geojson")])
def test_rough_corners_give_every_plot_its_true_mean(turn, suffix):
    trial = Trial(turn, 12, 4, turn, failed=(0, 7, 8, 30), texel_m=0.08)
    path, corners = trial.write_map("map.tif", 65, side_m=50), rough_corners(trial, turn)
    corners = np.transpose(TO_DEGREES(*corners.T)) if suffix == ".geojson" else corners
    made = sequoia_proc.grid(path, f"p{suffix}", corners=corners, rows=4, columns=12)
    assert made.not_found == ["1", "8", "9", "31"]
    rows = sequoia_proc.plots(path, made.output).rows
    assert abs([row["mean"] for row in rows] - trial.plot_means(trial.ndvi(65))).max() < 0.01
    for rows, columns in ((7, 7), (12, 4)):
        with pytest.raises(InputError, match="Check --rows"):
            sequoia_proc.grid(path, corners=corners, rows=rows, columns=columns)


def test_numbers_names_and_sizes(season, run):
    corners = " ".join(f"{x:.2f},{y:.2f}" for x, y in rough_corners(SMALL, 0))
    words = "grid", season / "maps/20250609.tif", "--corners", corners, "--rows", 2, "--columns", 4
    run(*words, "--serpentine", "--plot-size", "5x1")
    drawn = read_boundaries(Path("plots.gpkg"))
    assert [row["column"] for row in drawn.attributes] == [1, 2, 3, 4, 4, 3, 2, 1]
    assert drawn.areas_m2() == pytest.approx([5] * 8, abs=0.05)
    Path("book.csv").write_text("Trial 7\nPlot;Row;Col;Yield\n007;2;1;4,5\n=A1;1;3;NA\n")
    run(*words, "--field-book", "book.csv")
    drawn = read_boundaries(Path("plots.gpkg"))
    assert (drawn.names(), drawn.attributes[1]["yield"]) == (["=A1", "007"], 4.5)
    assert drawn.in_crs(CRS)[1].contains(shapely.Point(SMALL.outlines()[4].mean(0) + ORIGIN))
    Path("book.csv").write_text(
        "plot,n\n" + "".join(f"{n},1\n" for n in (204, 101, 102, 103, 104, 201, 22, 203))
    )
    assert "at plot 22 or 101" in run(*words, "--field-book", "book.csv", status=1)
    swapped = " ".join(corners.split()[n] for n in (0, 1, 3, 2))
    assert "cross each other" in run(*words[:3], swapped, *words[4:], status=1)


def test_a_season_with_its_field_book(season):
    Path("book.csv").write_text(
        "plot,variety\n" + "".join(f"0{n},</script>{n}\n" for n in range(2, 10))
    )
    Path("season.csv").write_text("mine")
    result = sequoia_proc.plots(
        season / "maps", season / "plots.geojson", "t.gpkg", join="book.csv", crops="cut"
    )
    assert [note.rpartition(": ")[2] for note in result.notes[:2]] == ["09.", "1."]
    assert len(read_boundaries(result.output).shapes) == 72
    assert result.season_table.name == "t-season.csv"
    curves = table(result.season_table)
    assert curves[1]["variety"] == "</script>2"
    green_up = np.random.default_rng([5, 1]).normal((35, 100, 0.9), (4, 6, 0.05), (8, 3))[:, 0]
    found = [
        (np.datetime64(row["green_up"]) - np.datetime64(SOWING.date())).astype(int)
        for row in curves
    ]
    assert abs(found - green_up).max() < 3
    crop = read_raster("cut/20250609/3.tif")
    (row,) = (r for r in result.rows if (r["plot"], r["map"]) == ("3", "20250609"))
    assert np.nanmean(crop.pixels) == pytest.approx(row["mean"])


def test_the_canopy_alone_a_buffer_and_indices_of_a_stack():
    is_row = np.broadcast_to(np.arange(200) % 4 < 1, (200, 200))
    bands = {"red": (0.04, 0.15), "red_edge": (0.3, 0.17), "nir": (0.5, 0.2)}
    write_foreign(
        "stack.tif", np.array([np.where(is_row, *pair) for pair in bands.values()], "f4"), [*bands]
    )
    write_outlines("p.json", [(2, -12, 12, -2)])
    ndre, own = sequoia_proc.plots("stack.tif", "p.json", index="ndre,d=nir-red", buffer=1).rows
    assert (ndre["canopy_mean"], own["canopy_mean"]) == pytest.approx((0.25, 0.46))
    assert (own["mean"], own["area_m2"], own["pixels"]) == pytest.approx(
        (0.1525, 64, 6400), rel=0.002
    )
    with pytest.raises(InputError, match="leaves nothing"):
        sequoia_proc.plots("stack.tif", "p.json", buffer=6)


def test_zones_and_their_prescription(run):
    levels = np.repeat([0.7, 0.4, 0.55], [400, 600, 1000]) + np.random.default_rng(0).normal(
        0, 0.05, (1000, 2000)
    )
    levels[500:530, 1500:1530] = 0.1  # too small to drive for
    write_foreign("map.tif", levels.astype("f4"))
    write_outlines("field.json", [(10, -90, 190, -10)])
    result = sequoia_proc.zones("map.tif", boundary="field.json", rates="150,100,50")
    assert [row["mean"] for row in result.zones] == pytest.approx([0.4, 0.55, 0.7], abs=0.02)
    assert [row["area_ha"] for row in result.zones] == pytest.approx([0.48, 0.72, 0.24], abs=0.04)
    doses = read_boundaries(result.prescription)
    assert len(doses.shapes) == 3
    rates = [row["rate"] for row in doses.attributes]
    assert np.dot(rates, doses.areas_m2()) / 1e4 == pytest.approx(result.total, rel=0.002)
    assert "as many --rates" in run("zones", "map.tif", "--count", 4, "--rates", "1,2", status=1)


def test_run_does_only_what_is_new(demo):
    def next_flight(name):
        shutil.copytree(demo / "flight_dir/DCIM" / name, Path("card", name))
        shutil.copy(demo / "flight_dir/panel.toml", "card")
        model = Path(classify.__file__).with_name("demo_model")
        result = sequoia_proc.run("card", plots=demo / "plots.geojson", model=model)
        return result, {
            path: path.stat().st_mtime_ns for path in Path("results").glob("*/**/*.tif")
        }

    _, before = next_flight("0002")
    result, after = next_flight("0003")
    assert before.items() < after.items()
    assert len(after) == 2 * len(before)
    assert {row["stage"] for row in result.plots.rows} == {None, "panicle-forming", "booting"}


CLICK = """<script>setTimeout(() => {
const box = outlines[0][2].getBoundingClientRect();
const at = {clientX: box.x + box.width / 2, clientY: box.y + box.height / 2, bubbles: true};
document.elementFromPoint(at.clientX, at.clientY).dispatchEvent(new MouseEvent("click", at));
document.title = JSON.stringify([byId("corners").value, byId("readout").textContent]);
}, 1000); byId("in").click()</script>"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_a_click_on_the_page_gives_coordinates(season):
    result = sequoia_proc.plots(season / "maps/20250609.tif", season / "plots.geojson")
    Path("clicked.html").write_text(
        result.page.read_text(encoding="utf-8") + CLICK, encoding="utf-8"
    )
    flags = "--headless --no-sandbox --window-size=1200,1200 --virtual-time-budget=5000 --dump-dom"
    command = [
        "chromium",
        *flags.split(),
        "--user-data-dir=profile",
        Path("clicked.html").resolve().as_uri(),
    ]
    page = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=100).stdout
    corners, readout = json.loads(re.search("<title>(.*?)</title>", page)[1])
    middle = TO_DEGREES(*SMALL.outlines()[2].mean(0) + ORIGIN)
    assert [*map(float, corners.split(","))] == pytest.approx(middle, abs=1e-6)
    assert f"plot 3, mean {result.rows[2]['mean']:.3g}" in readout
    assert float(readout.split()[2]) == pytest.approx(result.rows[2]["mean"], abs=0.15)
