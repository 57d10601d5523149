"""Print the speed figures of docs/figures.md.

python tests/benchmarks/speed.py [SECTION...]
"""

import re
import shutil
from itertools import cycle

import cv2
import numpy as np

from timing import classify, compare, measure, product, python, run_sections, script, tool  # isort: skip
from support import DATA, random_ndvi, table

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


def patches(work):
    out, model = work / "out", work / "model"
    demo = sequoia_proc.demo(work / "demo").folder
    measure(classify("train", demo / "patches", "--recipe", "paper", "--epochs", 6, "-o", model))
    print(*re.findall(r'"close_call".*', (model / "model.json").read_text()))
    (work / "frames").mkdir()
    for number, path in zip(range(750), cycle(sorted(demo.glob("ndvi/*/*.tif")))):
        (work / "frames" / f"{number}.tif").hardlink_to(path)
    store = sequoia_proc.tile(work / "frames", work / "patches").output
    command = classify("predict", store, "--model", model, "-o", out)
    floor = script("plain_torch", "patches", store, model)
    compare("predict, 81,000 patches", command, floor, out=out, repeats=1)
    rows, plain = table(out / "predictions.csv"), np.loadtxt(model / "plain.csv").argmax(1)
    names = [name[2:] for name in rows[0] if name.startswith("p_")]
    agreement = np.mean([row["best_guess"] == names[n] for row, n in zip(rows, plain, strict=True)])
    print(f"labels as PyTorch's: {agreement:.2%}")
    compare("the same without pictures", [*command, "--no-pictures"], out=out, repeats=1)


def link_photos(sources, folder, count):
    for number, (stage, source) in zip(range(count), cycle(sources.items())):
        (folder / stage).mkdir(parents=True, exist_ok=True)
        (folder / stage / f"{number}.jpg").hardlink_to(source)
    return folder


def photos(work):
    """20-megapixel JPEGs of about 8 MB, tiled from real close-ups of rice."""
    out, model, sources = work / "out", work / "model", {}
    for stage in ("jointing", "maturity"):
        tiles = [cv2.imread(str(path)) for path in sorted(DATA.glob(f"rice-rgb/4m/{stage}/*.jpg"))]
        rows = [
            np.hstack([tiles[(5 * row + n) % len(tiles)] for n in range(12)]) for row in range(9)
        ]
        sources[stage] = work / f"{stage}.jpg"
        cv2.imwrite(str(sources[stage]), cv2.resize(np.vstack(rows), (5280, 3956)), [1, 92])
    trained = link_photos(sources, work / "trained", 64)
    # The plain script gets only as many photos as the recipe keeps for training.
    floor = script("plain_torch", "train", link_photos(sources, work / "kept", 42), out)
    command = classify("train", trained, "--recipe", "paper", "-o", out)
    compare("train, 64 photos", command, floor, out=out, repeats=1)
    out.rename(model)
    many = link_photos(sources, work / "many", 200)
    command = classify("predict", many, "--model", model, "-o", out)
    compare(
        "predict, 200 photos",
        command,
        script("plain_torch", "photos", many, model),
        out=out,
        repeats=1,
    )


def memory(work):
    """One epoch of each phase: later ones need no more."""
    sources = {stage: work / f"{stage}.jpg" for stage in ("jointing", "maturity")}
    for stage, path in sources.items():
        shutil.copyfile(next(DATA.glob(f"rice-rgb/4m/{stage}/*.jpg")), path)
    data, out = link_photos(sources, work / "photos", 11_489), work / "out"
    command = classify("train", data, "--recipe", "paper", "--epochs", 1, "-o", out)
    compare("train, 11,489 photos", command, out=out, repeats=1)


if __name__ == "__main__":
    run_sections([ndvi, rasters, patches, photos, memory])
