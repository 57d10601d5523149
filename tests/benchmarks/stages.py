"""Print the classification figures of docs/figures.md. The paper's recipes take long on a CPU.

python tests/benchmarks/stages.py [SECTION...]
"""

import subprocess

import numpy as np
import pandas as pd

from timing import run_sections, tool  # isort: skip
from support import DATA

import classify
import sequoia_proc
from classify.judging import cross_calibrated
from classify.metrics import calibration_error
from classify.season import guess_from_date, through_season
from classify.stages import Stages

HEIGHTS = {height: DATA / "rice-rgb" / height for height in ("4m", "20m")}
SEASON_LABELS = DATA / "rice-red-nir" / "season" / "labels.csv"


def study(work, recipe, seeds):
    result = classify.altitude_study(
        HEIGHTS, work, test_only=["20m"], folds=7, seeds=seeds, recipe=recipe
    )
    print(result.table.to_string(index=False, float_format="{:.3f}".format))
    for seed, own in (
        pd.read_csv(work / "predictions.csv").query("tested_on == '4m'").groupby("seed")
    ):
        stages = Stages(tuple(name[2:] for name in own if name.startswith("p_")), "dates")
        targets = own["label"].map(stages.names.index).to_numpy()
        logits = np.log(own.filter(regex="^p_").to_numpy() + 1e-4)
        shares = cross_calibrated(logits, targets, own["fold"].to_numpy())
        error = calibration_error(pd.Series(shares.max(1)), shares.argmax(1) == targets)
        series = through_season(shares, own, "group", stages).argmax(1) == targets
        labelled = own.assign(stage=own["label"])
        dated = [
            guess_from_date(plot["date"], labelled[labelled["group"] != name]) == plot["label"]
            for name, plot in own.groupby("group")
        ]
        print(f"seed {seed}: calibration error {error:.3f}, series {series.mean():.3f}, ", end="")
        print(f"date alone {pd.concat(dated).mean():.3f}")


def photos_robust(work):
    study(work, "robust", 3)


def photos_paper(work):
    study(work, "paper", 1)


def ndvi_patches(work):
    subprocess.run(tool("sentera_rasters", SEASON_LABELS.parent, work), check=True)
    return sequoia_proc.tile(work / "ndvi", work / "patches", stride=150).output


def ndvi_robust(work):
    patches = ndvi_patches(work)
    for seed in (42, 43, 44):
        found = classify.evaluate(
            patches, work / "out", labels=SEASON_LABELS, folds=3, seed=seed
        ).metrics
        names = "accuracy", "flight_accuracy", "calibration_error", "unknown_share"
        print(seed, *(f"{name} {found[name]:.3f}" for name in names), flush=True)


def ndvi_paper(work):
    patches = ndvi_patches(work)
    for network in ("mean", "flat", "cnn"):
        options = {"labels": SEASON_LABELS, "network": network, "recipe": "paper"}
        by_field = classify.evaluate(patches, work / "out", folds=3, **options).metrics
        (random,) = classify.train(
            patches, work / network, split="random", **options
        ).models.values()
        print(f"{network}: by field {by_field['accuracy']:.3f}, random {random['accuracy']:.3f}")


if __name__ == "__main__":
    run_sections([photos_robust, photos_paper, ndvi_robust, ndvi_paper])
