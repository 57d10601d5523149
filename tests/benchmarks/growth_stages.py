"""The classification sections of accuracy.py. The paper's recipes take long on a CPU."""

import shutil
import subprocess

import cv2
import numpy as np

from timing import tool  # isort: skip
from support import DATA

import classify
import sequoia_proc

HEIGHTS = {height: DATA / "rice-rgb" / height for height in ("4m", "20m")}
SEASON_LABELS = DATA / "rice-red-nir" / "season" / "labels.csv"
SEEDS = (42, 43, 44)


def study(work, sets, **options):
    result = classify.altitude_study(sets, work / "study", test_only=[*sets][1:], **options)
    print(result.table.to_string(index=False, float_format="{:.3f}".format), flush=True)


def print_means(label, runs, names):
    for name in names:
        values = [run[name] for run in runs]
        print(
            f"{label}: {name} {np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})",
            flush=True,
        )


def photos_robust(work):
    study(work, HEIGHTS, folds=7, seeds=len(SEEDS))


def photos_season(work):
    options = {"folds": 7, "series": "plot"}
    runs = [classify.evaluate(HEIGHTS["4m"], work, seed=seed, **options).metrics for seed in SEEDS]
    print_means(
        "single images", [run["without_series"] for run in runs], ["accuracy", "calibration_error"]
    )
    print_means("series", runs, ["accuracy", "calibration_error", "unknown_share"])
    print(f"date alone {runs[0]['baseline']['date_alone']:.3f}")


def photos_paper(work):
    study(work, HEIGHTS, folds=7, seeds=1, recipe="paper")


def photos_paper_unknown(work):
    """Also with the high images resized like the low ones, so that size gives nothing away."""
    resized = shutil.copytree(HEIGHTS["20m"], work / "resized", copy_function=shutil.copyfile)
    for path in resized.rglob("*.jpg"):
        cv2.imwrite(str(path), cv2.resize(cv2.imread(str(path)), (224, 224)))
    study(work, HEIGHTS | {"resized": resized}, seeds=len(SEEDS), recipe="paper")


def ndvi_patches(work):
    subprocess.run(tool("sentera_rasters", SEASON_LABELS.parent, work), check=True)
    return sequoia_proc.tile(work / "ndvi", work / "patches", stride=150).output


def ndvi_robust(work):
    patches, runs = ndvi_patches(work), []
    for seed in SEEDS:
        trained = classify.train(patches, work / str(seed), labels=SEASON_LABELS, seed=seed)
        runs += trained.models.values()
        forest = sequoia_proc.ndvi(DATA / "sequoia-forest", work / "forest", calibration="none")
        found = classify.predict(forest.output, work / "out", model=work / str(seed)).predictions
        runs[-1]["forest_unknown"] = (found["stage"] == "unknown").mean()
    names = "accuracy", "flight_accuracy", "calibration_error", "unknown_share", "forest_unknown"
    print_means("unseen field", runs, names)


def ndvi_paper(work):
    patches = ndvi_patches(work)
    for network in ("mean", "flat", "cnn"):
        options = {"labels": SEASON_LABELS, "network": network, "recipe": "paper"}
        by_field = classify.evaluate(patches, work / "out", folds=3, **options).metrics
        (random,) = classify.train(
            patches, work / network, split="random", **options
        ).models.values()
        print(f"{network}: by field {by_field['accuracy']:.3f}, random {random['accuracy']:.3f}")


SECTIONS = [
    photos_robust,
    photos_season,
    photos_paper,
    photos_paper_unknown,
    ndvi_robust,
    ndvi_paper,
]
