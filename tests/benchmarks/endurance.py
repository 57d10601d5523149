"""Print what docs/figures.md says of kills, clusters and damaged headers.

python tests/benchmarks/endurance.py [SECTION...]
"""

import logging
import random
import shutil
import time
import warnings
from collections import Counter
from contextlib import chdir
from traceback import extract_tb

import numpy as np
from map_truth import rough_flight

from timing import measure, product, run_sections, tool  # isort: skip
from documented_cameras import write_altum, write_dji
from hardship import cluster, mutated, rasters_in, start, wait_for
from support import DATA, small_flight

import sequoia_proc
from sequoia_proc.synthetic.route import Pose


def kills(work):
    card, out, rng = work / "card", work / "out", random.Random(0)
    measure(tool("long_flight", card, 60))
    seconds = measure(product("ndvi", card, "-o", work / "calm"))[0]
    calm, killed, same = rasters_in(work / "calm"), 0, 0
    while killed < 20:
        shutil.rmtree(out, ignore_errors=True)
        process = start("ndvi", card, "-o", out)
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        if process.wait():
            killed += 1
            sound = rasters_in(out).items() <= calm.items()
            measure(product("ndvi", card, "-o", out))
            same += sound and rasters_in(out) == calm
    print(f"{same} of {killed} killed runs ended with the undisturbed run's {len(calm)} rasters")
    measure(product("ndvi", card, "-o", work / "one", "--workers", 1))
    print("one worker, the same:", rasters_in(work / "one") == calm)
    with cluster() as (address, workers):
        process = start("ndvi", card, "-o", work / "dask", "--scheduler", address)
        wait_for(lambda: len([*work.glob("dask/*/*.tif")]) >= 30)
        workers[0].kill()
        print(
            "Dask with a worker killed, the same:",
            not process.wait() and rasters_in(work / "dask") == calm,
        )
    measure(
        product(
            "ndvi",
            rough_flight(4, 7).write(work / "flown"),
            "-o",
            work / "frames",
            "--calibration",
            "sun",
        )
    )
    shutil.copytree(work / "frames", work / "again")  # so that each run finds the poses itself
    here = sequoia_proc.mosaic(work / "frames", work / "here").maps[0].path
    with cluster() as (address, workers):
        process = start("mosaic", work / "again", "-o", work / "there", "--scheduler", address)
        time.sleep(6)
        is_midway = process.poll() is None
        workers[0].kill()
        process.wait()
    maps = [sequoia_proc.read_raster(path).pixels for path in (here, work / "there" / here.name)]
    print(
        f"mosaic on Dask, killed midway {is_midway}: differs by "
        f"{np.nanmax(np.ptp(maps, axis=0)):.1g}"
    )


def headers(work):
    """A header that still parses, and says something new, goes through the whole of `ndvi`."""
    logging.disable()
    warnings.simplefilter("error", RuntimeWarning)
    cards = {small_flight([Pose(60, 3, 2, 30)]).write(work / "synthetic"): 4000}
    for name, make in (
        ("dji", lambda: write_dji("M3M", "d:BlackLevel", 3200)),
        ("altum", write_altum),
    ):
        (work / name).mkdir()
        with chdir(work / name):
            make()
        cards[work / name / "card"] = 2000
    for name, pattern in (
        ("sequoia", "sequoia-fields/IMG_00_*"),
        ("rededge", "rededge-panel/**/IMG_0011_*"),
    ):
        (work / name).mkdir()
        for path in DATA.glob(pattern):
            shutil.copyfile(path, work / name / path.name)
        cards[work / name] = 1000
    outcomes, slowest, rng = Counter(), 0.0, random.Random(1)
    for card, count in cards.items():
        path = next(p for p in sorted(card.iterdir()) if sequoia_proc.read_frame(p).band == "red")
        sound, known = path.read_bytes(), repr(sequoia_proc.read_frame(path))
        for _ in range(count):
            path.write_bytes(mutated(sound, rng))
            begun = time.perf_counter()
            try:
                if repr(sequoia_proc.read_frame(path)) != known:
                    shutil.rmtree(work / "out", ignore_errors=True)
                    sequoia_proc.ndvi(card, work / "out")
                outcomes["a result"] += 1
            except sequoia_proc.InputError:
                outcomes["a message"] += 1
            except Exception as error:
                outcomes[
                    f"{card.name}: {error!r:.90} at {extract_tb(error.__traceback__)[-1]}"
                ] += 1
            slowest = max(slowest, time.perf_counter() - begun)
    print(*outcomes.most_common(), f"slowest {slowest:.1f} s", sep="\n")


if __name__ == "__main__":
    run_sections([kills, headers])
