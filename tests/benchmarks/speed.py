"""Print the speed figures of docs/figures.md.

python tests/benchmarks/speed.py [SECTION...]
"""

import re
import shutil
from contextlib import chdir
from datetime import date, timedelta
from itertools import cycle

import cv2
import numpy as np

from sequoia_proc.io.raster import Provenance, Raster
from sequoia_proc.io.writing import write_raster

from timing import call, classify, compare, measure, product, python, run_sections, script, tool  # isort: skip
from documented_cameras import write_altum, write_dji
from hillside import CRS, ORIGIN, Trial
from map_truth import rough_flight
from support import DATA, SCENE, random_ndvi, table

import sequoia_proc
from sequoia_proc.io.raster import Georeference, Layer
from sequoia_proc.io.writing import write_layer
from sequoia_proc.synthetic.flight import write_plots

PANEL = ("--panel-reflectance", "red=0.73,nir=0.68")
CHAIN = """
import sequoia_proc
from sequoia_proc import stages as s
(flight,) = sequoia_proc.read_flights("{}")
calibration, rig = s.calibrate(flight), s.fit_rig(flight)
for capture in flight.captures:
    flat = s.correct_vignetting(s.read(capture, ["red", "nir"]))
    ndvi = s.ndvi(s.register(s.undistort(s.to_reflectance(flat, calibration)), rig))
    sequoia_proc.write_raster("{}/" + capture.name + ".tif", ndvi)
"""


def raw_jobs(label, card, endings, repeats=1):
    """`endings` are those of the files of red, near infrared, red edge and the other bands."""
    out, (red, nir, edge, *_) = card.with_name("out"), endings
    sun = {"calibration": "sun"}
    jobs = [
        (["ndvi"], call("sequoia_proc.ndvi", card, out, **sun), "index", [red, nir]),
        (
            ["index", "ndre"],
            call("sequoia_proc.index", "ndre", card, out, **sun),
            "index",
            [edge, nir],
        ),
        (["reflectance"], call("sequoia_proc.reflectance", card, out, **sun), "stack", endings),
        (
            ["reflectance", "--per-band"],
            call("sequoia_proc.reflectance", card, out, per_band=True, **sun),
            "bands",
            endings,
        ),
    ]
    floor, function = script("floors", "inspect", card, out), call("sequoia_proc.inspect", card)
    compare(
        f"{label}: inspect", product("inspect", card), floor, function, out=out, repeats=repeats
    )
    for words, function, kind, bands in jobs:
        command = product(*words, card, "-o", out, "--calibration", "sun")
        floor = script("floors", "raw", card, out, kind, ",".join(bands))
        compare(f"{label}: {' '.join(words)}", command, floor, function, out=out, repeats=repeats)


def ndvi(work):
    out = work / "out"
    compare("--help", product("--help"), out=out)
    for captures in (1, 300):
        measure(tool("long_flight", card := work / str(captures), captures))
        floor, function = tool("ndvi_floor", card, out), call("sequoia_proc.ndvi", card, out)
        compare(
            f"ndvi, {captures}",
            product("ndvi", card, "-o", out),
            floor,
            function,
            out=out,
            repeats=5,
        )
        compare("the same again", product("ndvi", card, "-o", out), out=work / "nothing")
    alone = product("ndvi", card, "-o", out, "--workers", 1)
    compare(
        "stages in a loop, against one worker",
        python(CHAIN.format(card, out)),
        alone,
        out=out,
        repeats=1,
    )


def sequoia(work):
    for captures in (1, 200):
        measure(tool("long_flight", card := work / str(captures), captures))
        raw_jobs(f"Sequoia, {captures}", card, ["RED", "NIR", "REG", "GRE"])


def other_cameras(work):
    """Copies of one capture, each with an identifier of its own."""
    makers = {
        "RedEdge": (lambda: None, "34512"),
        "Altum": (write_altum, "2431"),
        "DJI": (lambda: write_dji("M3M", "d:BlackLevel", 3200), "2431"),
    }
    for name, (make, endings) in makers.items():
        (folder := work / name).mkdir()
        with chdir(folder):
            make()
        sources = [*folder.glob("card/*")] or [*DATA.glob("rededge-panel/**/IMG_0011_*")]
        for captures in (1, 200):
            (card := folder / str(captures)).mkdir()
            for path in sources:
                content, own = (
                    path.read_bytes(),
                    sequoia_proc.read_frame(
                        sources[0] if name == "RedEdge" else min(sources)
                    ).capture_id.encode(),
                )
                for number in range(captures):
                    fresh = (
                        content.replace(own, b"%0*x" % (len(own), number))
                        if name == "RedEdge"
                        else content.replace(b'="c1"', b'="%02x"' % number)
                    )
                    (card / f"IMG_{number:04d}_{path.stem[-1]}.tif").write_bytes(fresh)
            raw_jobs(f"{name}, {captures}", card, list(endings))
        shutil.rmtree(folder)


def flight_to_map(work, lines, per_line, repeats):
    card, frames, maps = (work / name for name in ("card", "ndvi", "maps"))
    rough_flight(lines, per_line).write(card)
    label, outlines = f"{lines * per_line} captures", work / "plots.geojson"
    floor = np.median([measure(tool("ndvi_floor", card, frames))[0] for _ in range(repeats)])
    first = compare(
        f"ndvi, {label}", product("ndvi", card, "-o", frames, *PANEL), out=frames, repeats=repeats
    )
    again = measure(product("ndvi", card, "-o", frames, *PANEL))[0]
    shutil.rmtree(card)
    function = call("sequoia_proc.mosaic", frames, maps) if repeats > 1 else None
    second = compare(
        f"mosaic, {label}",
        product("mosaic", frames, "-o", maps),
        None,
        function,
        out=maps,
        repeats=repeats,
    )
    print(
        f"raw frames to map: {(first[0] + second[0]) / floor:.1f} times the floor of ndvi; "
        f"ndvi again: {again / first[0]:.2f} of its first run"
    )
    shifts = (
        np.mgrid[-lines // 9 : lines // 9 + 1, -per_line // 18 : per_line // 18 + 1]
        .reshape(2, -1)
        .T
    )
    write_plots(
        outlines,
        {
            f"{n} {s}": own + s * SCENE.side_m
            for s in shifts
            for n, own in SCENE.plot_corners().items()
        },
    )
    out = work / "out"
    command, function = (
        product("plots", maps, outlines, "-o", out / "p.csv"),
        call("sequoia_proc.plots", maps, outlines, out / "p.csv"),
    )
    compare(
        f"plots, {16 * len(shifts)}",
        command,
        script("floors", "plots", maps, out, outlines),
        function,
        out=out,
        repeats=1,
    )
    shutil.rmtree(frames), shutil.rmtree(maps)
    return np.array([first, second])


def maps(work):
    flight_to_map(work, 2, 2, 3)
    flight_to_map(work, 15, 20, 3)
    out = work / "out"
    compare(
        "demo", product("demo", "-o", out), None, call("sequoia_proc.demo", out), out=out, repeats=1
    )


def trials(work):
    """200 and 2,000 plots on 10 dates, on tiled maps of 5 cm."""
    out, seconds = work / "out", []
    for columns, rows in ((20, 10), (100, 20)):
        trial, maps = Trial(columns=columns, rows=rows, turn_deg=5), work / str(columns)
        side = round(1.2 * max(2 * columns, 7.5 * rows) / 0.05)
        place = Georeference(CRS, (0.05, 0, ORIGIN[0] - side / 40, 0, -0.05, ORIGIN[1] + side / 40))
        for week in range(10):
            level = 0.2 + 0.6 * np.sin(week / 2.9) ** 2
            pixels = level + 0.1 * random_ndvi((1, side, side), week)
            known = Provenance(date=str(date(2025, 4, 1) + timedelta(weeks=2 * week)))
            write_raster(maps / f"{week}.tif", Raster(pixels.astype("f4"), ("ndvi",), known, place))
        outlines = trial.write_outlines(work / "plots.geojson")
        command = product("plots", maps, outlines, "-o", out / "p.csv")
        baseline = script("floors", "plots", maps, out, outlines, CRS, CRS)
        seconds.append(
            compare(f"plots, {columns * rows}", command, baseline, out=out, repeats=1)[0]
        )
    print(f"10 times the plots: {seconds[1] / seconds[0]:.1f} times as long")


def season(work):
    """Needs 50 GB of disk."""
    short, long = flight_to_map(work, 15, 20, 1), flight_to_map(work, 50, 60, 1)
    (time, memory), both = long[0] / short[0], long[:, 0].sum() / short[:, 0].sum()
    print(
        f"3,000 against 300: ndvi {time:.1f} times as long in {memory:.2f} times the memory; "
        f"to the map {both:.1f}"
    )


def rasters(work):
    out, frames = work / "out", work / "frames"
    real = sequoia_proc.ndvi(DATA / "sequoia-fields", work / "ndvi", height=30).flights[0].folder
    for count in (4, 750):
        shutil.rmtree(frames, ignore_errors=True), frames.mkdir()
        for number, path in zip(range(count), cycle(sorted(real.glob("*.tif")))):
            shutil.copyfile(path, frames / f"{number}.tif")
        command, function = (
            product("tile", frames, "-o", out),
            call("sequoia_proc.tile", frames, out),
        )
        compare(
            f"tile, {count} frames",
            command,
            script("floors", "tile", frames, out),
            function,
            out=out,
        )
        for method in ("bilinear", "optical"):
            command = product(
                "simulate-altitude", frames, "--to", 100, "--method", method, "-o", out
            )
            function = call("sequoia_proc.simulate_altitude", frames, out, to=100, method=method)
            floor = script("floors", "simulate", frames, out)
            compare(
                f"simulate {method}, {count} frames", command, floor, function, out=out, repeats=1
            )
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
    function = call("classify.predict", store, out, model=model)
    compare("predict, 81,000 patches", command, floor, function, out=out, repeats=1)
    rows, plain = table(out / "predictions.csv"), np.loadtxt(model / "plain.csv").argmax(1)
    names = [name[2:] for name in rows[0] if name.startswith("p_")]
    agreement = np.mean([row["best_guess"] == names[n] for row, n in zip(rows, plain, strict=True)])
    print(f"labels as PyTorch's: {agreement:.2%}")
    compare("the same without pictures", [*command, "--no-pictures"], out=out, repeats=1)
    small, floor = demo / "patches", script("plain_torch", "patches", demo / "patches", model)
    for job in ("predict", "evaluate"):
        command, function = (
            classify(job, small, "--model", model, "-o", out),
            call(f"classify.{job}", small, out, model=model),
        )
        compare(f"{job}, 2,160 patches", command, floor, function, out=out, repeats=1)
    options, floor = (
        ("--recipe", "paper", "--epochs", 1, "-o", out),
        script("plain_torch", "train_patches", small, model),
    )
    function = call("classify.train", small, out, recipe="paper", epochs=1)
    compare(
        "train, an epoch", classify("train", small, *options), floor, function, out=out, repeats=1
    )
    function = call("classify.altitude_study", {"a": small}, out, recipe="paper", epochs=1, seeds=1)
    command = classify("altitude-study", f"a={small}", "--seeds", 1, *options)
    compare("altitude-study, an epoch", command, floor, function, out=out, repeats=1)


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


def recipes(work):
    out, train = work / "out", classify("train", DATA / "rice-rgb" / "4m", "-o", work / "out")
    compare("robust against paper", train, [*train, "--recipe", "paper"], out=out, repeats=1)


def memory(work):
    """One epoch of each phase: later ones need no more."""
    sources = {stage: work / f"{stage}.jpg" for stage in ("jointing", "maturity")}
    for stage, path in sources.items():
        shutil.copyfile(next(DATA.glob(f"rice-rgb/4m/{stage}/*.jpg")), path)
    data, out = link_photos(sources, work / "photos", 11_489), work / "out"
    command = classify("train", data, "--recipe", "paper", "--epochs", 1, "-o", out)
    compare("train, 11,489 photos", command, out=out, repeats=1)


if __name__ == "__main__":
    run_sections(
        [
            ndvi,
            sequoia,
            other_cameras,
            maps,
            trials,
            rasters,
            patches,
            photos,
            recipes,
            memory,
            season,
        ]
    )
