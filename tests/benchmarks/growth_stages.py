"""The classification sections of accuracy.py. The paper's recipes take long on a CPU."""

import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import torch

from classify.evaluation.cross_validation import cross_validate, cross_validated_sequences
from classify.evaluation.held_out import HeldOut
from classify.model.confidence import Answers
from classify.model.graphs import score
from classify.season.sequence import day_numbers
from classify.training.preparing import load_labelled, split_of, stages_of, trainer_for, united
from classify.training.pytorch.datasets import FeatureCache
from classify.training.pytorch.loop import torch_scorer
from sequoia_proc.sources.photos import read_photo

from timing import tool  # isort: skip
from itertools import product

from support import DATA

import classify
import sequoia_proc
from classify.evaluation.metrics import measure
from classify.model.confidence import softmax
from classify.options import Settings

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


def rice():
    """Both heights as one set, its trainer, and which samples are from 4 m."""
    samples = united([load_labelled(path, Settings()) for path in HEIGHTS.values()])
    low = samples.table["path"].str.contains("/4m/").to_numpy()
    return samples, low, stages_of(samples, Settings())


def scored(samples, answers, stages):
    groups = samples.table["plot"].to_numpy(str)
    return measure(HeldOut(samples, answers, groups, "").table(stages), stages)


def other_scenes():
    """Squares of any size, from a tenth of a photo's side to all of it."""
    rng, crops = np.random.default_rng(0), {}
    for name, paths, each in (
        ("farm", sorted(DATA.glob("farm-photos/**/*.[jJ][pP][gG]")), 1),
        ("park", sorted(DATA.glob("sequoia-park/*.JPG")), 100),
    ):
        photos = (photo for path in paths for photo in [read_photo(path)] * each)
        crops[name] = [
            cv2.resize(photo[y : y + side, x : x + side], (224, 224), interpolation=cv2.INTER_AREA)
            for photo in photos
            for side in [int(min(photo.shape[:2]) * 10 ** rng.uniform(-1, 0))]
            for y, x in [rng.integers(np.subtract(photo.shape[:2], side - 1))]
        ]
    return crops


def photos_robust(work):
    """Each plot is held out at both heights. Temperature and reach come from the others at 4 m."""
    (samples, low, stages), runs = rice(), defaultdict(list)
    near, plots = samples.take(np.flatnonzero(low)), samples.table["plot"].to_numpy(str)
    for seed in SEEDS:
        trainer, split = (
            trainer_for(near, stages, Settings(), work),
            split_of(near, Settings(seed=seed), 7, cover=False),
        )
        held, temperature, reach = cross_validate(near, split, trainer, seed, range(7))
        followed = cross_validated_sequences(held, "plot", stages)
        runs["4 m"].append(scored(near, held.answers, stages))
        runs["series"].append(scored(near, followed.answers, stages))
        runs["dates"].append(followed.dates)
        rows, found = [], []
        for plot in np.unique(plots):
            rows.append(np.flatnonzero(~low & (plots == plot)))
            trained = np.flatnonzero(low & (plots != plot))
            found += trainer.held_out_scores(
                samples.take(trained), plots[trained], seed, [samples.take(rows[-1])], ""
            )
        logits, familiar, novelty = (np.concatenate(part) for part in zip(*found, strict=True))
        answers = Answers.of(softmax(logits / temperature), familiar, novelty, reach)
        runs["20 m"].append(scored(samples.take(np.concatenate(rows)), answers, stages))
    names = (
        "accuracy",
        "answered_accuracy",
        "unknown_share",
        "calibration_error",
        "range_holds",
        "range_width",
    )
    for label, of_label in runs.items():
        print_means(label, of_label, [*of_label[0]] if label == "dates" else names)
    print(f"date alone {(held.from_date == near.table['stage']).mean():.3f}")


def photos_of_other_things(work):
    crops, runs = other_scenes(), []
    for seed in SEEDS:
        classify.train(HEIGHTS["4m"], work / str(seed), seed=seed)
        model = classify.load_model(work / str(seed))
        runs.append(
            {
                name: (model.predict(np.array(c))["stage"] == "unknown").mean()
                for name, c in crops.items()
            }
        )
    print_means("refused", runs, crops)


def photos_nested(work):
    """For each held-out plot, the recipe is chosen by holding out each of the other six in turn."""
    samples, low, stages = rice()
    plots, targets = samples.table["plot"].to_numpy(str), stages.numbers(samples.table["stage"])
    ours, right = trainer_for(samples, stages, Settings(), work), defaultdict(list)
    plain = ours.recipe.augmentations[:-1]
    changes = [{}, {"augmentations": plain}, {"coarse": 0}, {"coarse": 0, "augmentations": plain}]
    trainers = [
        replace(ours, recipe=replace(ours.recipe, **c), _cache=FeatureCache()) for c in changes
    ]

    models = {}

    def hits(trainer, seed, left_out, rows):
        trained = samples.take(np.flatnonzero(low & ~np.isin(plots, left_out)))
        if (key := (id(trainer), seed, left_out)) not in models:
            models[key] = trainer.train(trained, seed)[0]
        model = models[key]
        features = trainer._cache.features(
            model, samples.take(rows), replace(trainer.recipe, frozen_views=1), seed
        )
        return model.head(torch.from_numpy(features[:, 0])).argmax(1).numpy() == targets[rows]

    for seed, outer in product(SEEDS, np.unique(plots)):
        others = np.setdiff1d(plots, outer)
        inner = [
            sum(
                hits(t, seed, tuple(sorted((outer, p))), np.flatnonzero(low & (plots == p))).sum()
                for p in others
            )
            for t in trainers
        ]
        right["chose today's"].append(not np.argmax(inner))
        for height, at in (("4 m", low), ("20 m", ~low)):
            right[height] += [
                *hits(
                    trainers[np.argmax(inner)],
                    seed,
                    (outer,),
                    np.flatnonzero(at & (plots == outer)),
                )
            ]
    print({name: round(np.mean(values), 3) for name, values in right.items()})


def photos_few_labels(work):
    samples, low, stages = rice()
    near = samples.take(np.flatnonzero(low))
    plots, days = near.table["plot"].to_numpy(str), day_numbers(pd.Index(near.table["date"]))
    trainer, rng = trainer_for(near, stages, Settings(), work), np.random.default_rng(0)
    for count, every in product((1, 2, 4, 6), (1, 7, 14)):
        right, sizes = [], []
        for plot in np.unique(plots):
            chosen = np.isin(plots, rng.choice(np.setdiff1d(plots, plot), count, replace=False))
            visits = pd.DataFrame({"plot": plots, "week": (days + rng.integers(every)) // every})
            trained = near.take(np.flatnonzero(chosen & ~visits.duplicated()))
            tested = near.take(np.flatnonzero(plots == plot))
            found = score(tested, torch_scorer(trainer.train(trained, SEEDS[0])[0]), 1, None)
            right += list(found.logits.argmax(1) == trainer.targets(tested))
            sizes.append(len(trained))
        print(
            f"{count} plots, every {every} days, {np.mean(sizes):.0f} photos: {np.mean(right):.2f}",
            flush=True,
        )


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
        model = classify.load_model(work / str(seed))
        for name, mode in (("forest", "none"), ("park", "sun")):
            frames = sequoia_proc.ndvi(
                DATA / f"sequoia-{name}", work / name, calibration=mode
            ).output
            bare = sequoia_proc.read_patches(
                sequoia_proc.tile(frames, work / f"{name}s").output
            ).pixels
            runs[-1][f"{name}_unknown"] = (model.predict(bare)["stage"] == "unknown").mean()
    names = (
        "accuracy",
        "flight_accuracy",
        "calibration_error",
        "unknown_share",
        "forest_unknown",
        "park_unknown",
    )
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
    photos_of_other_things,
    photos_nested,
    photos_few_labels,
    photos_paper,
    photos_paper_unknown,
    ndvi_robust,
    ndvi_paper,
]
