"""`altitude-study`: train on each set and test on each, with the same groups held out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.evaluation.held_out import PAGE_NAME, versions
from classify.evaluation.metrics import scores
from classify.model.confidence import USUAL_REACH, Answers, softmax
from classify.model.predictions import TABLE_NAME, prediction_table, write_frame
from classify.options import Settings, TrainingOptions
from classify.training.preparing import (
    load_labelled,
    notes_on,
    split_of,
    stages_of,
    trainer_for,
    united,
)
from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import as_paths
from sequoia_proc.report.page import write_page
from sequoia_proc.runs.output import replacing, require_writable

PRODUCT = "a study"
STUDY_NAME = "study.csv"
_FILES = (STUDY_NAME, TABLE_NAME, PAGE_NAME)
_COLUMNS = (
    *("trained_on", "tested_on", "accuracy", "low", "high", "seed_spread", "balanced_accuracy"),
    *("unknown_share", "wrong_stage_share", "samples"),
)


@dataclass(frozen=True, eq=False)
class StudyResult:
    """`table` has a row for each pair of a training set and a test set."""

    output: Path
    table: pd.DataFrame
    left_out: Sequence[str]
    notes: Sequence[str]


def altitude_study(
    sets: Mapping[str, Paths],
    output: PathLike = "study",
    *,
    test_only: Sequence[str] = (),
    seeds: int = 3,
    folds: int | None = None,
    **options: Unpack[TrainingOptions],
) -> StudyResult:
    """Run the rice study's experiment. Of a set's several paths, later ones fill in missing dates.

    Each seed holds out other groups; with `folds`, each seed cross-validates. Finished models'
    scores are kept in `output`, so a study that is interrupted or extended goes on from there.

    Args:
        sets: For each name, its data.
        output: The folder that gets the table and a report.
        test_only: The names of sets not to train on.
        seeds: How often to repeat.
        folds: Cross-validate with this many folds for each seed.
        **options: See `TrainingOptions`.

    Returns:
        A table with a row for each pair of a training set and a test set.

    Raises:
        InputError: If the data, its labels or an option cannot be used.
        OutputError: If the output cannot be written.
    """
    settings, output = Settings(**options), Path(output)
    if unknown := [name for name in test_only if name not in sets]:
        raise InputError(f"--test-only {unknown[0]} is not one of the sets: {', '.join(sets)}.")
    if not (trained_sets := [name for name in sets if name not in test_only]):
        raise InputError("Every set is for testing only. Leave at least one to train on.")
    require_writable(output, PRODUCT, _FILES, settings.force)
    samples = united([_filled_in(name, paths, settings) for name, paths in sets.items()])
    stages = stages_of(samples, settings)
    trainer = replace(trainer_for(samples, stages, settings, output), work=output / ".cells")
    member = samples.table["_set"].to_numpy(str)
    results, caveats = [], dict[str | None, None]()
    for seed in range(settings.seed, settings.seed + seeds):
        split = split_of(
            samples, settings, folds or trainer.recipe.folds, cover=not folds, seed=seed
        )
        caveats[split.optimism] = None
        for fold, name in product(range(split.folds if folds else 1), trained_sets):
            allowed, held = split.trained_on(fold), split.held_out(fold)
            trained = allowed[member[allowed] == name]
            tests = {test: rows for test in sets if (rows := held[member[held] == test]).size}
            if not (trained.size and tests):
                continue
            label = f"{name}, seed {seed}" + (f", fold {fold + 1}" if folds else "")
            tested = [samples.take(rows) for rows in tests.values()]
            found = trainer.held_out_scores(
                samples.take(trained), split.groups[trained], seed, tested, label
            )
            for (test, rows), test_set, (logits, familiar, novelty) in zip(
                tests.items(), tested, found, strict=True
            ):
                about: dict[str, Any] = {
                    "trained_on": name,
                    "tested_on": test,
                    "seed": seed,
                    "fold": fold,
                }
                about |= {"label": test_set.table["stage"], "group": split.groups[rows]}
                results.append(
                    prediction_table(
                        test_set,
                        Answers.of(softmax(logits), familiar, novelty, USUAL_REACH),
                        stages,
                    ).assign(**about)
                )
    if not results:
        raise InputError(
            "The training sets have too few groups to hold any out. Choose another --group."
        )
    predictions = pd.concat(results, ignore_index=True)
    table = _table(predictions, trained_sets, list(sets))
    notes = notes_on(samples, stages, one_height=False)
    notes += [f"The scores are optimistic: {why}." for why in caveats if why]
    details = {"sets": sets, "settings": vars(settings), "seeds": seeds, "versions": versions()}
    with replacing(output, PRODUCT, _FILES, details, force=settings.force) as out:
        write_frame(out.staged(STUDY_NAME), table)
        write_frame(out.staged(TABLE_NAME), predictions)
        cells = table.astype(object).where(table.notna(), None).to_dict("records")
        write_page(
            out.staged(PAGE_NAME),
            "classify.report",
            "study.html",
            title="Altitude study",
            rows={name: [c for c in cells if c["trained_on"] == name] for name in trained_sets},
            columns=list(sets),
            method=f"{trainer.network}, recipe {settings.recipe}, {seeds} seed(s)",
            group=split.group_by,
            notes=notes,
        )
    return StudyResult(output, table, samples.left_out, notes)


def _filled_in(name: str, paths: Paths, settings: Settings) -> Samples:
    parts: list[Samples] = []
    for path in as_paths(paths):
        part = load_labelled(path, settings)
        if parts and (part.table["date"] == "").any():
            raise InputError(
                f"{path} has images without a date, so it cannot fill in {name}. Add a date column."
            )
        covered = {day for part in parts for day in part.table["date"]}
        parts.append(part.take(np.flatnonzero(~part.table["date"].isin(covered))))
    samples = united(parts)
    return replace(samples, table=samples.table.assign(_set=name))


def _table(predictions: pd.DataFrame, trained_sets: list[str], sets: list[str]) -> pd.DataFrame:
    rows = []
    for trained, tested in product(trained_sets, sets):
        cell = predictions[
            (predictions["trained_on"] == trained) & (predictions["tested_on"] == tested)
        ]
        right = cell["label"] == cell["best_guess"]
        row = {"trained_on": trained, "tested_on": tested, **scores(cell, right)}
        row["low"], row["high"] = row["accuracy_interval"] or (np.nan, np.nan)
        rows.append(row | {"seed_spread": right.groupby(cell["seed"]).mean().std()})
    return pd.DataFrame(rows, columns=_COLUMNS)
