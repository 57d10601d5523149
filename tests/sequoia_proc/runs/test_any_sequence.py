"""Random commands, edits, renames, copies and interruptions, against clean runs."""

import os
import shutil
import tempfile
from contextlib import chdir, suppress
from datetime import datetime
from functools import cache
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test
from support import small_flight

import classify
import sequoia_proc
from sequoia_proc import InputError
from sequoia_proc.synthetic.flight import write_plots
from sequoia_proc.synthetic.route import survey_lines

CALIBRATIONS = st.sampled_from(["sun", "none"])
RESOLUTIONS = st.sampled_from([0.2, 0.3])
EDITED = ("plots.csv", "maps/2024-07-09.tif", "maps/2024-07-10.tif", "ndvi/*09/captures.csv")


def plot_means(**options):
    return [
        (row["date"], row["mean"]) for row in sequoia_proc.plots("maps", "p.json", **options).rows
    ]


def patch_means():
    found = classify.predict("patches", pictures=False).predictions
    return found.groupby("date")["p_booting"].agg(["sum", "size"]).to_numpy().tolist()


def test_every_number_is_that_of_a_clean_run_or_the_command_refuses(tmp_path):
    for day in (9, 10):
        small_flight(survey_lines(60, 1, 2), start=datetime(2024, 7, day, 1)).write(
            Path("start/card")
        )
    write_plots(Path("start/p.json"), {"A": np.array([(-4, -4), (4, -4), (4, 4), (-4, 4)])})

    def copy_of(project):
        target = Path(tempfile.mkdtemp(dir=tmp_path), "project")
        return shutil.copytree(project, target, copy_function=shutil.copyfile)  # with new times

    @cache
    def clean(calibration, resolution):
        with chdir(project := copy_of(tmp_path / "start")):
            sequoia_proc.ndvi("card", calibration=calibration)
            sequoia_proc.mosaic(resolution=resolution, align_to="none")
            sequoia_proc.tile("maps")
            return project, plot_means(), patch_means()

    compared = []

    class Season(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.calibration, self.resolution, self.edits = "sun", 0.2, set()
            os.chdir(copy_of(clean("sun", 0.2)[0]))

        def teardown(self):
            project = Path.cwd()
            os.chdir(tmp_path)
            shutil.rmtree(project)

        def attempt(self, job, stop_at):
            """Whether it got through. `stop_at` is the move of a file at which it is killed."""
            moves, move = count(1), Path.replace

            def interrupted(source, target):
                if next(moves) == stop_at:
                    raise KeyboardInterrupt
                return move(source, target)

            with (
                patch.object(Path, "replace", interrupted),
                suppress(InputError, KeyboardInterrupt),
            ):
                return not job().left_out
            return False

        @rule(calibration=CALIBRATIONS, stop_at=st.sampled_from([0, 0, 2, 9, 13, 16, 22]))
        def ndvi(self, calibration, stop_at):
            done = self.attempt(lambda: sequoia_proc.ndvi("card", calibration=calibration), stop_at)
            self.calibration = calibration if done or calibration == self.calibration else None

        @rule(resolution=RESOLUTIONS, stop_at=st.sampled_from([0, 0, 0, 3, 8, 14]))
        def mosaic(self, resolution, stop_at):
            done = self.attempt(
                lambda: sequoia_proc.mosaic(resolution=resolution, align_to="none"), stop_at
            )
            self.resolution = resolution if done or resolution == self.resolution else None

        @rule(stop_at=st.sampled_from([0, 0, 2, 4]))
        def tile(self, stop_at):
            self.attempt(lambda: sequoia_proc.tile("maps"), stop_at)

        @rule(pattern=st.sampled_from(EDITED))
        def edit(self, pattern):
            for path in Path().glob(pattern):
                self.edits.discard(path.read_bytes())
                path.write_bytes(path.read_bytes() + b"mine\n")
                self.edits.add(path.read_bytes())

        @rule(move=st.sampled_from([shutil.move, shutil.move, shutil.copytree]))
        def rename_or_copy_a_flight(self, move):
            if (folder := Path("ndvi/2024-07-10")).exists() and not Path("ndvi/mine").exists():
                move(folder, "ndvi/mine")

        @rule()
        def copy_the_project(self):
            os.chdir(copy_of(Path.cwd()))

        @rule()
        def clear_a_capture(self):
            for path in Path("card").glob("IMG_240709_*_0001_*"):
                path.unlink()

        @invariant()
        def numbers_are_those_of_a_clean_run(self):
            """After a run that was cut short, either run's will do, but no mixture of calibrations.
            Maps at two resolutions are no mixture."""
            for place, numbers in ((1, plot_means), (2, patch_means)):
                with suppress(InputError):
                    found = numbers()
                    assert len(found) == 2
                    compared.append(found)
                    assert any(
                        all(
                            row
                            in [
                                clean(c, r)[place][day]
                                for r in self.possible(self.resolution, (0.2, 0.3))
                            ]
                            for day, row in enumerate(found)
                        )
                        for c in self.possible(self.calibration, ("sun", "none"))
                    )

        @staticmethod
        def possible(known, every):
            return [known] if known else every

        @invariant()
        def no_edit_and_no_raster_is_lost(self):
            files = [path for path in Path().rglob("*") if path.suffix in (".csv", ".tif")]
            assert self.edits <= {path.read_bytes() for path in files}
            assert len({path.name for path in files if path.name.startswith("IMG")}) == 4

    run_state_machine_as_test(
        Season,
        settings=settings(max_examples=int(os.environ.get("SEQUENCES", 4)), stateful_step_count=10),
    )
    assert len(compared) > 20  # refusing everything would pass too
