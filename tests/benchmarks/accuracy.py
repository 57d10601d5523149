"""Print the accuracy figures of docs/figures.md.

python tests/benchmarks/accuracy.py [SECTION...]
"""

import re
import shutil
import subprocess
import time
from collections import defaultdict
from datetime import date
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from sequoia_proc.fields.curves import season_traits

from timing import run_sections, tool  # isort: skip
import growth_stages
from hillside import Trial, Visit, displacements, season_errors
from support import (
    DATA,
    PANEL,
    SMALL_PANEL,
    close_flight,
    errors_against_truth,
    falsify_rig,
    levels,
    local_shifts,
    outside_tool,
    table,
    tilted_flight,
)
from trials import curve_scores, rough_corners

import sequoia_proc
from sequoia_proc import read_raster
from sequoia_proc.flight.scan import find_frames, scan_frames
from sequoia_proc.synthetic.flight import SyntheticFlight, passing_cloud
from sequoia_proc.synthetic.route import panel_shot, survey_lines
from sequoia_proc.synthetic.scene import STAGES, Scene

AERIAL = [DATA / "sequoia-fields", DATA / "sequoia-forest"]


def print_residuals(label, folder, bands=("red", "green", "red_edge")):
    stacks = [read_raster(path) for path in sorted(folder.rglob("*.tif"))]
    for band in bands:
        found = [
            outside_tool("band_residual").residuals(s.band(band), s.band("nir")) for s in stacks
        ]
        medians, highs = np.array([np.percentile(each, [50, 90]) for each in found]).T
        print(
            f"{label}, {band} to nir: median {np.median(medians):.3f} px, worst {medians.max():.2f}"
            f", worst 90th percentile {highs.max():.2f}, least blocks {min(map(len, found))}"
        )


def registration(work):
    sequoia_proc.reflectance(AERIAL, work / "whole", calibration="none")
    print_residuals("whole flights", work / "whole")
    for number, capture in enumerate(scan_frames(find_frames(AERIAL)).captures):
        files = [frame.path for frame in capture.frames.values()]
        sequoia_proc.reflectance(files, work / "alone" / str(number), calibration="none")
    print_residuals("each capture alone", work / "alone")
    for source in AERIAL:
        shutil.copytree(source, work / "false" / source.name, copy_function=shutil.copyfile)
    falsify_rig(work / "false", 1.5)
    sequoia_proc.reflectance(work / "false", work / "mended", calibration="none")
    print_residuals("rig tags 1.5° off", work / "mended")


def generic_sensor_model(work):
    """What real cameras' NDVI would be if their files, like old ones, had no sensor model."""
    flights = {"sequoia-fields": "sun", "sequoia-forest": "none", "sequoia-close": "none"}
    for name, calibration in flights.items():
        old = shutil.copytree(DATA / name, work / name, copy_function=shutil.copyfile)
        for path in old.rglob("*.TIF"):
            content = path.read_bytes().replace(b"SensorModel", b"SensorMode_")
            path.write_bytes(re.sub(rb"v1\.\d\.\d\0", b"v1.2.0\0", content))
        made = (
            sequoia_proc.ndvi(card, work / kind / name, calibration=calibration).output
            for kind, card in (("own", DATA / name), ("generic", old))
        )
        own, generic = ([*map(read_raster, sorted(folder.rglob("*.tif")))] for folder in made)
        change = np.array([b.pixels - a.pixels for a, b in zip(own, generic, strict=True)])
        print(name, "NDVI change: median, 95th percentile", np.nanpercentile(abs(change), [50, 95]))
    park = sequoia_proc.reflectance(DATA / "sequoia-park", work / "park", calibration="sun")
    print_residuals("sequoia-park", park.output, ["red"])


def synthetic(work):
    for seed, stage in enumerate(STAGES, 100):
        poses = [*panel_shot(0), *survey_lines(300, 2, 3, seed=seed), *panel_shot(600)]
        flight = SyntheticFlight(
            poses, Scene(stage, seed), light=passing_cloud(303), drift_per_hour=0.5, seed=seed
        )
        result = sequoia_proc.reflectance(flight.write(work / stage), work / "out", **PANEL)
        stacks = list(map(read_raster, sorted(result.flights[0].folder.glob("*.tif"))))
        for bands in (("red", "nir"), None):
            errors = [errors_against_truth(flight, i, s, bands) for i, s in enumerate(stacks, 1)]
            worst = "reflectance {:.2%}, NDVI {:.4f}, {:.3f} px".format(*np.max(errors, 0))
            print(f"{stage}, {'red and nir' if bands else 'all bands'}: {worst}")


def texture(work):
    """Each pair's blur is chosen on the other six."""
    source = DATA / "rice-red-nir" / "altitude-pairs"
    subprocess.run(tool("sentera_rasters", source, work), check=True)
    pairs = table(source / "pairs.csv")

    def ratios(name, per_pair, **options):
        for pair, own in zip(pairs, per_pair, strict=True):
            low = work / "ndvi" / Path(pair["low"]).with_suffix(".tif")
            sequoia_proc.simulate_altitude(
                low, work / "one", to=100, from_height=100 * float(pair["scale"]), **options, **own
            )
            (work / name).mkdir(exist_ok=True)
            (work / "one" / low.name).replace(work / name / low.name)
            shutil.rmtree(work / "one")
        printed = subprocess.check_output(
            tool("texture_ratio", work / name, work / "ndvi"), text=True
        )
        print(f"{name}: {printed}", end="")
        return np.array(printed.split()[: len(pairs)], float)

    ratios("bilinear", [{}] * len(pairs))
    blurs = np.arange(0, 0.81, 0.1).round(1)
    tried = np.array(
        [ratios(f"blur {b}", [{"blur": b}] * len(pairs), method="optical") for b in blurs]
    )
    others = [np.log(np.delete(tried, pair, 1)).mean(1) for pair in range(len(pairs))]
    chosen = [{"blur": float(blurs[np.abs(bias).argmin()])} for bias in others]
    ratios("optical, blur chosen on the other pairs", chosen, method="optical")
    print(*chosen)
    shutil.rmtree(work / "bands")
    ratios("optical from NDVI alone", chosen, method="optical")


def calibration(work):
    for name in ("rededge-panel", "sequoia-close"):
        sequoia_proc.reflectance(DATA / name, work / name, calibration="sun")
        print_residuals(name, work / name, ["red"])
    for stage in ("panicle-forming", "heading"):
        flight, out = close_flight(stage), work / f"{stage} out"
        sequoia_proc.reflectance(flight.write(work / stage), out, calibration="sun")
        shifts = local_shifts(flight, read_raster(next(out.glob("*/*.tif"))))
        print(
            "depth, {}: median {:.2f} px, 90th percentile {:.2f}".format(
                stage, *np.percentile(shifts, [50, 90])
            )
        )
    for seed in range(10, 13):
        flight = tilted_flight(0.8, 15, seed)
        for level in (False, True):
            card = work / str(seed)
            card = card if card.exists() else flight.write(card)
            run = sequoia_proc.reflectance(
                card, work / "tilt", tilt_correction=level, **SMALL_PANEL
            )
            north, south = levels(flight, run.flights[0].folder).reshape(2, 2, -1).mean((0, 2))
            print(f"tilt, seed {seed}, corrected {level}: lines {abs(north / south - 1):.1%} apart")


def two_visits(work, flight, split, product_of=None):
    subprocess.run(tool("two_visits", DATA / flight, work / "cards", "--split", split), check=True)
    frames = product_of(work / "cards", work / "frames").output if product_of else work / "cards"
    made = sequoia_proc.mosaic(frames, work / "maps").maps
    print(flight, split, flush=True)
    subprocess.run(tool("map_agreement", *(each.path for each in made)), check=True)
    shutil.rmtree(work)


def maps(work):
    for split in ("halves", "alternate"):
        two_visits(work / "park", "sequoia-park", split, sequoia_proc.ndvi)
    bands = partial(sequoia_proc.reflectance, calibration="sun")
    two_visits(work / "park", "sequoia-park", "alternate", bands)
    for name in ("sequoia-fields", "sequoia-park", "rededge-panel"):
        frames = sequoia_proc.ndvi(DATA / name, work / name).output
        about = sequoia_proc.mosaic(frames, work / "maps").maps[0].summary
        print(name, about["reprojection_error_px"], about["overlap_difference"])


def photo_maps(work):
    started = time.process_time()
    about = sequoia_proc.mosaic(DATA / "farm-photos", work / "farm").maps[0].summary
    seconds = time.process_time() - started
    print(
        about["matched"], "placed,", about["reprojection_error_px"], f"px, {seconds:.0f} s of CPU"
    )
    two_visits(work / "halves", "farm-photos", "halves")
    trial = Trial(7, texel_m=0.025)
    Visit(trial, 60, 4, 6, (5120, 3840), barrel=0.06).write_photos(work / "photos")
    (made,) = sequoia_proc.mosaic(work / "photos", work / "large").maps
    true, seen = displacements(trial, trial.colours(60), made.path, 6, 18)
    left = abs(np.polyval(np.polyfit(true, seen, 1), true) - seen) / made.summary["resolution_m"]
    print(f"20 megapixels: median {np.median(left):.2f} px, worst {left.max():.2f}")


def seasons(work):
    """Half of them have nothing but the trial itself to be aligned by."""
    for landmarks, days in ((True, (5, 60, 125)), (False, (30, 60, 110))):
        dates = []
        for seed in range(200 + 10 * landmarks, 210 + 10 * landmarks):
            dates += season_errors(Trial(seed, landmarks=landmarks), days, work / "season")
            shutil.rmtree(work / "season")
        kept = [date for date in dates if date["status"] != "not aligned"]
        apart, errors, stated = (
            np.concatenate([date[name] for date in kept])
            for name in ("apart_m", "errors", "stated")
        )
        print(
            f"landmarks {landmarks}: {len(dates) - len(kept)} of 20 later dates marked; the others "
            f"at most {apart.max():.3f} m from the first. NDVI error: median, 99th percentile and "
            f"worst {np.percentile(abs(errors), [50, 99, 100]).round(4)}, "
            f"{np.sqrt(np.mean(errors**2) / np.mean(stated**2)):.2f} times the standard error"
        )


def trials(work):
    worst = []
    for seed in range(300, 310):
        trial = Trial(
            seed, 16, 6, 37 * seed % 360, failed=tuple(np.random.default_rng(seed).choice(96, 8))
        )
        path, corners = trial.write_map(work / "map.tif", 65), rough_corners(trial, seed)
        drawn = sequoia_proc.grid(path, work / "p.gpkg", corners=corners, rows=6, columns=16).output
        means = [row["mean"] for row in sequoia_proc.plots(path, drawn, work / "p.csv").rows]
        worst.append(abs(means - trial.plot_means(trial.ndvi(65))).max())
    print(f"grid: the worst plot of 10 trials is {max(worst):.4f} off")
    for name, scores in curve_scores(range(300, 400), plots=20).items():
        print(name, "given, median miss, held by its interval:", np.round(scores, 3))
    greenness, mature = defaultdict(dict), defaultdict(list)
    for row in table(DATA / "rice-rgb/4m/labels.csv"):
        blue, green, red = cv2.mean(cv2.imread(str(DATA / "rice-rgb/4m" / row["path"])))[:3]
        day = date.fromisoformat(row["date"]).toordinal()
        greenness[row["plot"]][day] = green / (red + green + blue)
        mature[row["plot"]] += [day] * (row["stage"] == "maturity")
    days = np.unique([day for series in greenness.values() for day in series])
    values = np.array([[series.get(day, np.nan) for day in days] for series in greenness.values()])
    found = season_traits((days - days[0]).astype(float), values, is_ndvi=False)
    labelled = [min(mature[plot], default=np.nan) - days[0] for plot in greenness]
    print(
        "rice-rgb, in days: senescence",
        found.values["senescence"].round(),
        found.margins["senescence"].round(),
        "labelled maturity",
        np.array(labelled),
        "green-up",
        found.values["green_up"],
        sep="\n",
    )


SECTIONS = [
    registration,
    generic_sensor_model,
    synthetic,
    texture,
    calibration,
    maps,
    photo_maps,
    seasons,
    trials,
]

if __name__ == "__main__":
    run_sections(SECTIONS + growth_stages.SECTIONS)
