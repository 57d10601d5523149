"""Interruptions, full disks, locked files, second runs and clusters."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hardship import PROGRAM, cluster, rasters_in, start, wait_for
from support import edit_pixels, small_flight, table

import sequoia_proc
from sequoia_proc import InputError, OutputError
from sequoia_proc.io.reading import read_raster
from sequoia_proc.pipeline.plan import Plan
from sequoia_proc.runs.fingerprints import stamps
from sequoia_proc.synthetic.route import survey_lines

FLIGHT = Path("ndvi/2024-07-09")


@pytest.fixture(scope="module")
def longer(tmp_path_factory):
    """A card of 16 captures, and the rasters of an undisturbed run."""
    root = tmp_path_factory.mktemp("longer")
    card = small_flight(survey_lines(60, 2, 8)).write(root / "card")
    return card, rasters_in(sequoia_proc.ndvi(card, root / "ndvi").output)


def written(folder="ndvi"):
    return sorted([*Path(folder).glob("[!.q]*/*.tif"), *Path(folder).glob("*.tif")])


@pytest.mark.parametrize("after", [1, 9])
def test_a_killed_run_is_not_read_and_goes_on(longer, after):
    process = start("ndvi", longer[0], "--workers", 1)
    wait_for(lambda: len(written()) >= after)
    process.kill()
    process.wait()
    assert rasters_in("ndvi").items() < longer[1].items()
    with pytest.raises(InputError, match="did not finish"):
        sequoia_proc.tile()
    finished = stamps(written()[: max(after - 4, 0)])
    sequoia_proc.ndvi(longer[0])
    assert rasters_in("ndvi") == longer[1]
    assert stamps(written()[: len(finished)]) == finished
    assert not list(Path("ndvi").rglob("*.partial"))


def test_ctrl_c_keeps_what_is_done(card, run, monkeypatch):
    def interrupted(plan, task, products, whole=Plan.run):
        if task.capture.name.endswith("2"):
            raise KeyboardInterrupt
        return whole(plan, task, products)

    with monkeypatch.context() as patch:
        patch.setattr(Plan, "run", interrupted)
        assert "Aborted" in run("ndvi", card, status=1)
    finished = stamps(written())
    run("ndvi", card)
    assert (len(finished), stamps(written()[:2]), len(written())) == (2, finished, 3)
    assert (FLIGHT / "report.html").read_text(encoding="utf-8").count("data:image") == 3


@pytest.mark.skipif(os.name == "nt", reason="a limit on the size of files stands in for the disk")
@pytest.mark.parametrize(
    ("command", "limit"),
    [
        ("ndvi card -o out", 500_000),
        ("tile -o out", 500_000),
        ("simulate-altitude --to 40 -o out", 100_000),
        ("mosaic -o out", 500_000),
        ("mosaic -o out", 3_500_000),
    ],
)
def test_a_full_disk(card, run, command, limit):
    import resource

    sequoia_proc.ndvi(card)
    done = subprocess.run(
        [*PROGRAM, *command.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    assert "free space" in done.stderr
    assert not [p for p in Path("out").rglob("*") if p.suffix in (".tif", ".npy", ".partial")]
    run(*command.split())


def test_running_again_does_only_what_changed(card, run):
    run("ndvi", card), run("tile"), run("simulate-altitude", "--to", 60), run("mosaic")
    outputs = [*written(), Path("patches/patches.npy"), *written("ndvi-60m"), *written("maps")]
    before = stamps(outputs)
    assert "Nothing has changed" in run("ndvi", card, "--workers", 1)
    run("tile"), run("simulate-altitude", "--to", 60), run("mosaic")
    assert stamps(outputs) == before
    outputs[0].unlink()
    edit_pixels(next(card.glob("*_0001_GRE.TIF")), lambda pixels: pixels[:1].fill(40))
    run("ndvi", card), run("tile"), run("simulate-altitude", "--to", 60), run("mosaic")
    same = [now == then for now, then in zip(stamps(outputs), before, strict=True)]
    assert same == [False, False, *[True] * 6]  # the same rasters, so all else stands


def test_changed_settings_and_inputs_leave_nothing_stale(card):
    first = rasters_in(sequoia_proc.ndvi(card).output)
    (FLIGHT / "notes.txt").write_text("mine")
    sequoia_proc.simulate_altitude(to=60)
    for path in card.glob("*_0002_*"):
        path.unlink()
    second = rasters_in(sequoia_proc.ndvi(card, calibration="none", force=True).output)
    assert len(second) == 2
    assert not second.items() & first.items()
    sequoia_proc.simulate_altitude(to=60)
    assert len(written("ndvi-60m")) == 2
    assert (FLIGHT / "notes.txt").read_text() == "mine"


def test_a_half_copied_card_leaves_no_second_flight():
    poses = [*survey_lines(0, 1, 1), *survey_lines(1200, 1, 1), *survey_lines(2400, 1, 1)]
    card = small_flight(poses).write(Path("card"))
    shutil.copytree(card, "half", ignore=shutil.ignore_patterns("*_0001_*"))
    assert len(sequoia_proc.ndvi("half").flights) == 2
    sequoia_proc.ndvi(card)
    assert [path.parent for path in written()] == [FLIGHT] * 3
    assert [*Path("ndvi").iterdir()] == [FLIGHT]


def test_a_second_run_into_the_folder_is_turned_away(card, monkeypatch):
    others = []

    def with_a_rival(plan, task, products, whole=Plan.run):
        if task.capture.name.endswith("1"):
            others.append(subprocess.run([*PROGRAM, "ndvi", card], capture_output=True, text=True))
        return whole(plan, task, products)

    monkeypatch.setattr(Plan, "run", with_a_rival)
    assert sequoia_proc.ndvi(card).flights[0].counts == {"ok": 3}
    assert (others[0].returncode, "Another run" in others[0].stderr) == (1, True)


def test_a_table_that_excel_holds_costs_no_work(card, monkeypatch):
    def refusing(method):
        def refuse(path, *rest, **options):
            if "captures.csv" in (path.name, getattr(next(iter(rest), ""), "name", "")):
                raise PermissionError(13, "Permission denied")
            return method(path, *rest, **options)

        return refuse

    for attempt in ("at the end", "at the start"):
        with monkeypatch.context() as patch:
            for name in ("open", "replace", "unlink"):
                patch.setattr(Path, name, refusing(getattr(Path, name)))
            with pytest.raises(OutputError, match=r"captures\.csv.*Close it"):
                sequoia_proc.ndvi(card, compress=attempt == "at the start")
        finished = stamps(written())
        sequoia_proc.ndvi(card)
        assert (len(finished), stamps(written())) == (3, finished)
        assert len(table(FLIGHT / "captures.csv")) == 3


def test_a_cluster_that_loses_a_worker_gives_the_same_rasters(longer):
    with cluster() as (address, workers), ThreadPoolExecutor() as pool:
        running = pool.submit(sequoia_proc.ndvi, longer[0], scheduler=address)
        wait_for(lambda: running.done() or len(written()) >= 3)
        workers[0].kill()
        assert not running.done() or running.result() is None
        running.result()
        assert rasters_in("ndvi") == longer[1]
        for job in (
            partial(sequoia_proc.mosaic, resolution=0.2),
            partial(sequoia_proc.simulate_altitude, to=60),
        ):
            job(output="there", scheduler=address), job(output="here")
            assert written("there")
            for there, here in zip(written("there"), written("here"), strict=True):
                np.testing.assert_allclose(
                    read_raster(there).pixels, read_raster(here).pixels, atol=1e-6
                )
            shutil.rmtree("there"), shutil.rmtree("here")
        assert sequoia_proc.tile(scheduler=address).kept == sequoia_proc.tile(output="here").kept


def test_a_wrong_scheduler_and_a_missing_extra(card, run, monkeypatch):
    assert "dask scheduler" in run("ndvi", card, "--scheduler", "nonsense://", status=1)
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "[cluster]" in run("ndvi", card, "--scheduler", "nonsense://", status=1)


def test_a_mistaken_or_partial_run_costs_no_earlier_results(cloudy_ndvi):
    kept = sequoia_proc.tile(cloudy_ndvi).kept
    with pytest.raises(InputError, match="no patches"):
        sequoia_proc.tile(cloudy_ndvi, polygon="0,0 5,0 0,5")
    assert len(sequoia_proc.read_patches().pixels) == kept
    for path in written(cloudy_ndvi)[:2]:
        sequoia_proc.simulate_altitude(path, "high", to=90)
    assert sequoia_proc.simulate_altitude("high", to=200).read == 2


def test_no_capture_is_in_two_flights_of_one_output(card):
    sequoia_proc.ndvi(card)
    for path in card.glob("*_000[12]_*"):
        path.unlink()
    for part in (card, shutil.copytree(card, "part")):
        with pytest.raises(InputError, match=r"2 capture.*not among these.*--force"):
            sequoia_proc.ndvi(part)
    assert len(written()) == 3
    sequoia_proc.ndvi(card, force=True)
    assert [path.parent for path in written()] == [FLIGHT]


def test_a_copy_of_a_flights_folder_is_the_users(card):
    sequoia_proc.ndvi(card)
    backup = shutil.copytree(FLIGHT, f"{FLIGHT}_backup")
    sequoia_proc.ndvi(card, black_level="sensor-model")
    assert len(written(backup)) == 3


def test_results_never_go_among_the_raw_frames(card):
    assert sequoia_proc.ndvi(card.rename(FLIGHT.name), ".").flights[0].name != FLIGHT.name


def test_later_steps_follow_a_flight_that_is_renamed(card):
    folder = sequoia_proc.ndvi(card, height=np.float32(30)).flights[0].folder
    for name, black_level in (("ndvi/first", "frame"), ("ndvi/second", "sensor-model")):
        folder = folder.rename(name)
        assert sequoia_proc.ndvi(card, black_level=black_level).flights[0].folder == folder
        sequoia_proc.simulate_altitude(to=np.array([60]))
        sequoia_proc.mosaic(resolution=0.2)
    assert {path.parent.name for path in written("ndvi-60m")} == {"second"}
    assert (len(written()), len(written("maps"))) == (3, 1)
