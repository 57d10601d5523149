"""Results know where they came from, and nobody's work is lost."""

import json
import re
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support import random_ndvi, small_flight, table, write_foreign, write_photos

import classify
import sequoia_proc
from classify.options import Settings
from classify.training.preparing import load_labelled
from sequoia_proc import InputError, OutputError, read_patches
from sequoia_proc.runs.records import command_line
from sequoia_proc.synthetic.flight import write_plots
from sequoia_proc.synthetic.route import Pose

MAP = Path("maps/2024-07-09.tif")


@pytest.fixture
def mapped(card):
    write_plots(Path("p.geojson"), {"A": np.array([(-4, -4), (4, -4), (4, 4), (-4, 4)])})
    sequoia_proc.ndvi(card)
    sequoia_proc.mosaic(resolution=0.06)
    return card


def test_old_patches_are_not_laid_on_a_new_map(mapped):
    sequoia_proc.tile("maps")
    sequoia_proc.mosaic(resolution=0.09)
    with pytest.raises(InputError, match=r"out of date.*Run: sequoia-proc tile maps -o patches$"):
        classify.predict("patches", zones="p.geojson")
    sequoia_proc.tile("maps")
    sequoia_proc.ndvi(mapped, calibration="none")
    with pytest.raises(
        InputError, match=r"Run: sequoia-proc mosaic ndvi -o maps --resolution 0.09"
    ):
        classify.predict("patches")


def test_what_a_number_is_worth_travels_with_it(mapped):
    sequoia_proc.ndvi(mapped, calibration="none")
    assert "not calibrated" in sequoia_proc.mosaic(resolution=0.1).notes[0]
    assert sequoia_proc.plots("maps", "p.geojson").rows[0]["limits"] == "uncalibrated"
    for page in (MAP.with_suffix(".html"), Path("plots.html")):
        assert "not calibrated" in page.read_text(encoding="utf-8")
    assert set(classify.predict("maps").summary["limits"]) == {"uncalibrated"}


def test_a_corrected_map_and_an_added_column_are_kept(mapped, run):
    run("plots", "maps", "p.geojson")
    Path("plots.csv").write_text(Path("plots.csv").read_text().replace("plot,", "yield,plot,"))
    assert "kept as you changed it" in run("plots", "maps", "p.geojson")
    with rasterio.open(MAP, "r+", IGNORE_COG_LAYOUT_BREAK="YES") as dataset:
        dataset.transform = rasterio.Affine.translation(2, 0) @ dataset.transform
    corrected = MAP.read_bytes()
    assert "kept as you changed it" in run("mosaic", "--resolution", 0.06)
    assert "--force" in run("mosaic", status=1)
    assert "--force" in run("plots", "maps", "p.geojson", status=1)
    assert (MAP.read_bytes(), "yield" in table("plots.csv")[0]) == (corrected, True)
    run("mosaic", "--force")
    assert MAP.read_bytes() != corrected


def test_a_raw_frame_that_has_rotted_does_not_cost_its_raster(mapped):
    next(mapped.glob("*_0001_RED.TIF")).write_bytes(b"")
    with pytest.raises(OutputError, match=r"is empty.*kept as it is"):
        sequoia_proc.ndvi(mapped)
    assert sequoia_proc.tile().rasters == 3


def test_what_cannot_fit_or_fails_midway_costs_no_earlier_result(mapped, monkeypatch):
    kept, before = sequoia_proc.tile().kept, MAP.read_bytes()
    with pytest.raises(InputError, match="does not suit"):
        sequoia_proc.mosaic(resolution=0.001)
    with monkeypatch.context() as patch:
        patch.setattr(
            shutil, "disk_usage", lambda _, real=shutil.disk_usage: real(".")._replace(free=10**8)
        )
        with pytest.raises(OutputError, match=r"would need \d.*--stride"):
            sequoia_proc.tile(stride=1)
        with pytest.raises(OutputError, match="coarser --resolution"):
            sequoia_proc.mosaic(resolution=0.008)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np, "ascontiguousarray", full_disk)
    monkeypatch.setattr("sequoia_proc.jobs.mosaic.write_footprints", full_disk)
    for job in (lambda: sequoia_proc.tile(size=20), sequoia_proc.mosaic):
        with pytest.raises((OutputError, OSError), match="No space"):
            job()
    assert (len(read_patches().pixels), MAP.read_bytes()) == (kept, before)


def test_two_fields_of_one_day_are_two_flights_in_any_order():
    for name, hour in (("north", 1), ("south", 5)):
        small_flight([Pose(60, 3, 2, 30)], start=datetime(2024, 7, 9, hour)).write(Path(name))
        sequoia_proc.ndvi(name, f"apart/{name}")
        sequoia_proc.tile(f"apart/{name}", f"patches-{name}")
    for output, order in (("a", ("north", "south")), ("b", ("south", "north"))):
        for name in order:
            sequoia_proc.ndvi(name, output)
    names = ["2024-07-09_0101", "2024-07-09_0501"]
    assert [sorted(p.name for p in Path(output).iterdir()) for output in "ab"] == [names] * 2
    for data in (["a"], ["apart"], ["patches-north", "patches-south"]):
        Path("l.csv").write_text("flight,stage\n2024-07-09,early")
        with pytest.raises(InputError, match="more than one flight"):
            load_labelled(data, Settings(labels="l.csv"))
        Path("l.csv").write_text(f"flight,stage\n{names[0]},early\n{names[1]},late")
        found = load_labelled(data, Settings(labels="l.csv")).table
        assert dict(zip(found["flight"], found["stage"], strict=True)) == dict(
            zip(names, ["early", "late"], strict=True)
        )


@pytest.mark.parametrize("typed", ["2024-07-09 00:00:00", "09-Jul-24", "2024-07-09_0135"])
def test_a_flight_however_a_spreadsheet_spells_it(cloudy_ndvi, typed):
    Path("l.csv").write_text(f"flight,stage\n{typed},early")
    assert set(load_labelled(cloudy_ndvi, Settings(labels="l.csv")).table["stage"]) == {"early"}


def test_no_value_is_not_a_stage_and_a_corrected_table_reaches_its_copy():
    write_photos("photos", {"a": 5})
    rows = [f"a/{n}.jpg,{stage}" for n, stage in enumerate(["early", "NA", "#N/A", "-", "n/a"])]
    Path("photos/labels.csv").write_text("\n".join(["path,stage", *rows]))
    sequoia_proc.simulate_altitude("photos", "high", to=8, from_height=4)
    assert list(load_labelled("high", Settings()).table["stage"]) == ["early"]
    Path("photos/labels.csv").write_text("path,stage\na,late")
    with pytest.raises(
        InputError, match="Run: sequoia-proc simulate-altitude photos -o high --to 8"
    ):
        load_labelled("high", Settings())
    sequoia_proc.simulate_altitude("photos", "high", to=8, from_height=4)
    assert set(load_labelled("high", Settings()).table["stage"]) == {"late"}


def test_results_beside_a_users_maps_and_a_renamed_raster_hide_nothing(mapped):
    Path("orthos").mkdir()
    shutil.copy(MAP, "orthos/july.tif")
    for _ in range(2):
        classify.predict("orthos", "orthos")
    assert sequoia_proc.tile("orthos").rasters == 1
    frame = next(Path("ndvi").glob("*/*.tif"))
    frame.rename(frame.with_name("renamed.tif"))
    assert sequoia_proc.tile().rasters == 3


def test_a_model_and_pages_tell_nothing_of_places_times_or_paths(tmp_path):
    for number, name in enumerate(["secret_a", "secret_b", "secret_c", "unlabelled"]):
        write_foreign(f"in/{name}.tif", random_ndvi((100, 150), number))
    Path("in/labels.csv").write_text("path,stage\nsecret_a,x\nsecret_b,y\nsecret_c,y")
    classify.train(
        tmp_path / "in", network="mean", recipe="paper", epochs=1, labels=tmp_path / "in/labels.csv"
    )
    for path in Path("model").iterdir():
        assert not re.search(rb"secret|unlabelled|" + tmp_path.name.encode(), path.read_bytes()), (
            path
        )
    page = Path("model-evaluation/report.html").read_text(encoding="utf-8")
    assert ("unlabelled.tif" in page, tmp_path.name in page) == (True, False)
    assert json.loads(Path("model/metrics.json").read_bytes())["samples"]


def test_numpy_numbers_are_typed_like_plain_ones():
    options = {"blur": np.float64(0.5), "stride": np.int64(50), "to": np.array([60, 100])}
    assert command_line(["x"], options, {"stride": 50}) == "x --blur 0.5 --to 60,100"
