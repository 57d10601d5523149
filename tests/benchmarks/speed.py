"""Print the speed figures of docs/figures.md.

python tests/benchmarks/speed.py [SECTION...]
"""

import shutil
from itertools import cycle

import numpy as np

from timing import compare, measure, product, python, run_sections, script, tool  # isort: skip
from support import DATA, random_ndvi

import sequoia_proc
from sequoia_proc.raster import Georeference, Layer
from sequoia_proc.raster.writing import write_layer


def ndvi(work):
    out = work / "out"
    compare("--help", product("--help"), out=out)
    for captures in (1, 300):
        card = work / str(captures)
        measure(tool("long_flight", card, captures))
        floor = tool("ndvi_floor", card, out)
        compare(f"ndvi, {captures}", product("ndvi", card, "-o", out), floor, out=out, repeats=5)
        call = f"import sequoia_proc; sequoia_proc.ndvi({str(card)!r}, {str(out)!r})"
        compare(f"ndvi(), {captures}", python(call), floor, out=out)


def rasters(work):
    out, frames = work / "out", work / "frames"
    real = sequoia_proc.ndvi(DATA / "sequoia-fields", work / "ndvi", height=30).flights[0].folder
    frames.mkdir()
    for number, path in zip(range(750), cycle(sorted(real.glob("*.tif")))):
        shutil.copyfile(path, frames / f"{number}.tif")
    for label, arguments in (("tile", ["tile"]), ("simulate", ["simulate-altitude", "--to", 100])):
        floor = script("floors", label, frames, out)
        compare(f"{label}, 750 frames", product(*arguments, frames, "-o", out), floor, out=out)
    shutil.rmtree(frames)
    noise = random_ndvi((1, 20_000, 20_000 // 40))
    large = Layer(
        (20_000, 20_000),
        ("ndvi",),
        lambda at: np.tile(noise[:, at[0]], 3)[..., : at[1].stop - at[1].start],
        place=Georeference("EPSG:32654", (0.03, 0, 400_000, 0, -0.03, 4_290_000)),
    )
    write_layer(work / "map.tif", large)
    for arguments in (["tile"], ["simulate-altitude", "--from", 30, "--to", 100]):
        command = product(*arguments, work / "map.tif", "-o", out)
        compare(f"{arguments[0]}, 20,000 px map", command, out=out, repeats=1)


if __name__ == "__main__":
    run_sections([ndvi, rasters])
