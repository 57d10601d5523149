"""Cards as they come, and outputs that must not harm anything."""

import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
from support import edit_tags, small_flight, table

import sequoia_proc
from sequoia_proc import InputError, OutputError, read_raster
from sequoia_proc.flight.scan import find_frames
from sequoia_proc.radiometry.panel_settings import parse_targets
from sequoia_proc.runs.fingerprints import stamps
from sequoia_proc.synthetic.route import Pose, survey_lines

ONE = [Pose(60, 3, 2, 30)]


def pixels_of(result):
    rows = table(result.flights[0].folder / "captures.csv")
    return [read_raster(result.flights[0].folder / f"{row['capture']}.tif").pixels for row in rows]


def test_names_and_folders_do_not_matter(card):
    clean = pixels_of(sequoia_proc.ndvi(card, "clean"))
    for number, path in enumerate(sorted(card.iterdir(), reverse=True)):
        target = card / f"bänd {path.stem[-3:]}" / f"champ é {number}x.tif"
        target.parent.mkdir(exist_ok=True)
        path.rename(target)
    shutil.copy(target, card / "copy.TIFF")
    (card / ".thumb").mkdir()
    for junk in (".thumb/IMG_0000_RED.TIF", "._IMG_0000_RED.TIF", "IMG_0000_RGB.JPG"):
        (card / junk).write_bytes(b"junk")
    for _ in range(2):  # the second run finds the first one's rasters among its inputs
        result = sequoia_proc.ndvi(card, card / "ndvi")
        assert not result.left_out
        np.testing.assert_array_equal(pixels_of(result), clean)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: b"", "is empty"),
        (lambda content: content[:100_000], "cut off"),
        (lambda content: b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (lambda content: content.replace(b"285000", b"2850x0"), "SensorModel tag is malformed"),
    ],
)
def test_one_unreadable_file_costs_only_its_capture(card, run, damage, cause):
    (victim,) = card.glob("*_0001_RED.TIF")
    victim.write_bytes(damage(victim.read_bytes()))
    output = run("ndvi", card, status=3)
    assert victim.name in output
    rows = table("ndvi/2024-07-09/captures.csv")
    assert [row["status"] for row in rows] == ["ok", "failed", "ok"]
    assert cause in rows[1]["reason"]


def test_faults_in_what_the_job_does_not_use_cost_nothing(card, run):
    for path in card.glob("*_GRE.TIF"):
        path.unlink()
    edit_tags(next(card.glob("*_RED.TIF")), rb'Yaw="[^"]*"', b'Yaw="1.2.3"')
    run("ndvi", card)
    assert "no green band" in run("index", "gndvi", card, status=1)


def test_old_files_borrow_the_sensor_model_of_newer_ones_or_take_the_generic_one():
    def sensor_model(flight):
        return read_raster(next(flight.folder.glob("*.tif"))).provenance.sensor_model

    small_flight(ONE, {"sensor_model_tag": False}).write(Path("old"))
    (alone,) = sequoia_proc.ndvi("old").flights
    assert sensor_model(alone) == "generic"
    assert "generic one was used" in (alone.folder / "report.html").read_text(encoding="utf-8")
    small_flight(ONE, start=datetime(2024, 8, 1)).write(Path("new"))
    old, new = sequoia_proc.ndvi(["old", "new"]).flights
    assert (sensor_model(old), sensor_model(new), old.notes) == ("borrowed", None, [])
    assert old.median == new.median == pytest.approx(alone.median, abs=0.02)


def test_the_reason_that_every_file_fails_for_is_the_error(card):
    for path in card.iterdir():
        path.write_bytes(path.read_bytes().replace(b"SensorModel", b"SensorMode_"))
    with pytest.raises(InputError, match=r"^\S+: its Camera:SensorModel tag is missing.*11 more"):
        sequoia_proc.ndvi(card)


def test_flights_never_replace_each_other_or_the_users_files():
    for place, hour in (("a", 1), ("b", 5)):
        small_flight(ONE, start=datetime(2024, 7, 9, hour)).write(Path(place, "DCIM"))
    first = sequoia_proc.ndvi("a/DCIM").flights[0].folder
    (first / "labels.csv").write_text("mine")
    second = sequoia_proc.ndvi("b/DCIM").flights[0].folder
    assert (first.name, second.name) == ("2024-07-09", "2024-07-09_0501")
    first = first.with_name("2024-07-09_0101")  # now that the day no longer tells it
    assert [f.folder for f in sequoia_proc.ndvi(["b", "a"]).flights] == [first, second]
    assert (first / "labels.csv").read_text() == "mine"
    with pytest.raises(OutputError, match="holds ndvi"):
        sequoia_proc.index("ndre", "a", "ndvi")


def test_a_file_that_is_not_ours_is_never_replaced(card):
    mine = Path("ndvi/2024-07-09/captures.csv")
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    with pytest.raises(OutputError, match="not written by this program"):
        sequoia_proc.ndvi(card)
    assert mine.read_text() == "mine"


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize("compress", [False, True])
def test_other_programs_see_bands_no_data_and_provenance(card, compress):
    for path in card.glob("*_0000_*"):
        path.rename(card / f"=R&D é_{path.name[-7:]}")
    folder = sequoia_proc.reflectance(card, calibration="sun", compress=compress).flights[0].folder
    with rasterio.open(folder / "=R&D é.tif") as stack:
        assert stack.descriptions == ("green", "red", "red_edge", "nir")
        assert np.isnan(stack.nodata)
        assert (stack.dtypes[0], bool(stack.compression)) == ("float32", compress)
        assert stack.tags()["SEQUOIA_PROC_CAPTURE"] == "=R&D é"
    assert table(folder / "captures.csv")[0]["capture"] == "'=R&D é"
    assert json.loads((folder / "run.json").read_text())["complete"]


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (rb'FisheyePolynomial="[^"]*"', b'FisheyePolynomial="0,1,9e9,-99"'),
        (rb"0\.66,0\.78", b"1e99,0.78"),
        (rb"285000,", b"9e99,"),
    ],
)
def test_impossible_numbers_in_tags_give_a_message(pattern, replacement, run):
    card = small_flight(ONE).write(Path("card"))
    edit_tags(next(card.glob("*_RED.TIF")), pattern, replacement)
    run("ndvi", card, status=1)


def test_several_days_and_cameras_in_one_dcim():
    for number, (day, serial) in enumerate([(9, "A"), (9, "B"), (10, "A")]):
        flight = small_flight(ONE, {"serial": serial}, start=datetime(2024, 7, day, 1))
        flight.write(Path(f"DCIM/{number:04d}"))
    flights = sequoia_proc.ndvi("DCIM").flights
    assert [f.name[:16] for f in flights] == ["2024-07-09_0101-"] * 2 + ["2024-07-10"]
    assert all(f.counts == {"ok": 1} for f in flights)


def test_a_file_saved_again_without_tags(card, run):
    (victim,) = card.glob("*_0001_NIR.TIF")
    tifffile.imwrite(victim, tifffile.imread(victim))
    assert f"{victim.name} has no camera tags" in run("ndvi", card, status=3)
    assert len(list(Path("ndvi").glob("*/*.tif"))) == 2


def test_a_sound_copy_stands_in_for_a_broken_one(card):
    shutil.copytree(card, card / "a copy")
    (victim,) = card.glob("*_0001_NIR.TIF")
    victim.write_bytes(victim.read_bytes()[:5000])
    assert sequoia_proc.ndvi(card).flights[0].counts == {"ok": 3}


def test_a_first_fix_and_a_reboot_in_mid_flight():
    first = small_flight(survey_lines(60), gps_from_s=62)
    later = small_flight(survey_lines(-150), gps_from_s=-149, start=datetime(2024, 7, 9, 1, 40))
    first.write(Path("DCIM/0001")), later.write(Path("DCIM/0002"))
    assert len(list(Path("DCIM").glob("*/IMG_700101_*NIR.TIF"))) == 3
    (flight,) = sequoia_proc.ndvi("DCIM").flights
    times = [row["time"][11:21] for row in table(flight.folder / "captures.csv")]
    assert times == [
        "01:31:00.0",
        "01:31:01.5",
        "01:31:03.0",
        "01:37:30.0",
        "01:37:31.5",
        "01:37:33.0",
    ]
    assert (flight.name, flight.counts) == ("2024-07-09", {"ok": 6})


def test_a_clock_that_was_never_set_gives_no_false_date(run):
    card = small_flight(gps_from_s=np.inf).write(Path("card"))
    (flight,) = sequoia_proc.ndvi(card).flights
    assert flight.name == "undated"
    assert read_raster(next(flight.folder.glob("*.tif"))).provenance.date is None
    assert "reflectance --per-band" in run("mosaic", status=1)


def test_captures_without_sunshine_records_are_not_guessed(card, run):
    small_flight([Pose(200, 3, 2, 30)], {"sunshine": None}, seed=1).write(card)
    assert "no sunshine record" in run("ndvi", card, status=3)
    assert [r["status"] for r in table("ndvi/2024-07-09/captures.csv")] == [*["ok"] * 3, "failed"]


def test_input_is_only_read(card, run):
    before = stamps([card, *card.iterdir()])
    for path in (*card.iterdir(), card):
        path.chmod(0o555)
    run("ndvi", card)
    assert stamps([card, *card.iterdir()]) == before
    for path in (card, *card.iterdir()):
        path.chmod(0o755)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("band,reflectance\nred,0.73\nnir,6.8E-01\n", None),
        ("\ufeffPanel 7;\r\n\r\nBand; Reflectance \r\nRED;0,73\r\n;\r\nNIR; 68 %\r\n", None),
        ("band;reflectance\nred;73\nnir;68\n", "looks like a percentage"),
        ("band,reflectance\nred,0,73\n", "line 2"),
    ],
)
def test_panel_values_from_a_spreadsheet(text, outcome):
    Path("Panel.CSV").write_text(text, encoding="utf-8", newline="")
    if outcome:
        with pytest.raises(InputError, match=outcome):
            parse_targets("Panel.CSV", "")
    else:
        assert parse_targets("Panel.CSV", "") == [{"red": 0.73, "nir": 0.68}]


def test_zeros_from_a_card_fault_are_not_taken_for_dark_ground(card, run):
    path = min(card.glob("*_RED.TIF"))
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(bytes(4096))
    assert "stretch of zeros" in run("ndvi", card, status=3)


@pytest.mark.skipif(os.name == "nt", reason="links need special rights there")
def test_links_are_followed_once_and_the_recycle_bin_is_not(card):
    Path("season").mkdir()
    Path("season/day").symlink_to(card)
    (card / "loop").symlink_to(card)
    shutil.copytree(card, "season/$RECYCLE.BIN", symlinks=True)
    assert len(find_frames("season")) == len([*card.glob("*.TIF")])
