"""`evaluate`: score a saved model, or cross-validate a recipe."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from classify.data.labels import require_column, selected
from classify.data.samples import Samples
from classify.data.splits import group_names, image_keys
from classify.data.stages import Stages, bbch
from classify.evaluation import held_out as evaluation
from classify.evaluation.cross_validation import (
    cross_validate,
    cross_validated_sequences,
    date_scores,
)
from classify.evaluation.held_out import HeldOut, split_record, write_evaluation
from classify.evaluation.metrics import Metrics, measure
from classify.model.card import (
    DEFAULT_MODEL,
    SPLIT_NAME,
    ModelCard,
    evaluation_folder,
    open_model,
    require_fit,
)
from classify.model.confidence import Answers
from classify.model.loaded import load_model
from classify.options import Settings, TrainingOptions
from classify.season.entries import labelled_entries, paired
from classify.training.preparing import (
    WORK_FOLDER,
    load_labelled,
    notes_on,
    split_of,
    stages_of,
    trainer_for,
)
from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import as_paths
from sequoia_proc.io.tables import read_table
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.output import replacing, require_writable

PRODUCT = "an evaluation"


@dataclass(frozen=True)
class EvaluationResult:
    output: Path
    metrics: Metrics
    left_out: Sequence[str]


def evaluate(
    data: Paths,
    output: PathLike = "evaluation",
    *,
    model: PathLike = DEFAULT_MODEL,
    folds: int | None = None,
    series: str | None = None,
    **options: Unpack[TrainingOptions],
) -> EvaluationResult:
    """Score a saved model on labelled data, or cross-validate a recipe.

    Args:
        data: A patch store, or a folder of rasters or photos, or several.
        output: The folder that gets the metrics, the predictions and a report.
        model: The model's folder.
        folds: Cross-validate the recipe with this many folds instead.
        series: A column, such as `plot`, whose values are each followed through their dates.
        **options: See `TrainingOptions`.

    Returns:
        The metrics, as in `metrics.json`.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    settings, output = Settings(**options), Path(output)
    require_writable(output, PRODUCT, evaluation.FILES, settings.force)
    if folds is None:
        card = open_model(Path(model), as_paths(data)[0])
        stages = card.stages
        held, about = _score_model(data, Path(model), card, settings)
        title = f"Model {Path(model).resolve().name} on {as_paths(data)[0].resolve().name}"
    else:
        held, stages, about = _cross_validate(data, folds, settings, output)
        title = f"Cross-validation of {about['network']}, recipe {settings.recipe}"
    if series:
        column = require_column(held.samples, series, "--series")
        alone = measure(held.table(stages), stages)
        about["without_series"] = {key: alone[key] for key in ("accuracy", "calibration_error")}
        if folds is None:
            answers, about["dates"] = _followed_by_model(held, card, column)
        else:
            followed = cross_validated_sequences(held, column, stages)
            answers, about["dates"] = followed.answers, followed.dates
        held = replace(held, answers=answers)
    details = {"settings": vars(settings)}
    with replacing(output, PRODUCT, evaluation.FILES, details, force=settings.force) as out:
        metrics = write_evaluation(out.staging, title, held, stages, about | {"series": series})
    shutil.rmtree(output / WORK_FOLDER, ignore_errors=True)
    return EvaluationResult(output, metrics, held.samples.left_out)


def _followed_by_model(
    held: HeldOut, card: ModelCard, column: str
) -> tuple[Answers, dict[str, float] | None]:
    table = held.samples.table
    answers, entries = card.followed(held.answers, table, column, np.ones(len(table), bool))
    truth = labelled_entries(table[table["stage"].isin(card.stages.names)], column, card.stages)
    return answers, date_scores(
        [(*pair, card.entry_temperature) for pair in paired(entries, truth)], truth
    )


def _score_model(
    data: Paths, folder: Path, card: ModelCard, settings: Settings
) -> tuple[HeldOut, dict[str, Any]]:
    first = as_paths(data)[0]
    samples = load_labelled(data, settings, card.input_spec.patch_side)
    if card.crop and "crop" in samples.table and samples.table["crop"].nunique() > 1:
        samples = selected(samples, {"crop": card.crop})
    require_fit(card, samples, folder, first)
    samples = samples.respelt(card.stages.spelt_as_here)
    group = settings.group and require_column(samples, settings.group, "--group")
    column, names = group_names(samples.table, group)
    groups = names.to_numpy(str)
    notes = notes_on(samples, card.stages)
    foreign = [name for name in samples.table["stage"].unique() if name not in card.stages.names]
    if foreign and not (card.stages.are_bbch and all(map(bbch, foreign))):
        notes.append(f"The model does not know {', '.join(foreign)}, so those count as wrong.")
    split = {
        "kind": "model",
        "group": column,
        "optimistic": _overlap(samples, groups, folder),
    }
    held = HeldOut(
        samples,
        load_model(folder).answers(samples),
        groups,
        card.about["commonest_stage"],
    )
    about = {"network": card.network, "recipe": card.recipe, "seed": card.about["seed"]}
    return held, about | {"model": str(folder), "split": split, "notes": notes}


def _overlap(samples: Samples, groups: Array, folder: Path) -> str | None:
    # Beside it, beside the folder of each crop's model, or within one of format version 1.
    places = evaluation_folder(folder), evaluation_folder(folder.parent) / folder.name, folder
    if not (path := next(filter(Path.exists, (place / SPLIT_NAME for place in places)), None)):
        return None
    trained = [row for row in read_table(path, "set").rows if row["set"] == "train"]
    seen = image_keys(samples.table).isin({f"{row['flight']}/{row['capture']}" for row in trained})
    if seen.any():
        return f"{seen.mean():.0%} of these are named like images that the model was trained on"
    shared = sorted({row["group"] for row in trained} & set(groups.tolist()))
    return f"the model was trained on other images of {', '.join(shared[:3])}" if shared else None


def _cross_validate(
    data: Paths, folds: int, settings: Settings, output: Path
) -> tuple[HeldOut, Stages, dict[str, Any]]:
    if folds < 2:
        raise InputError("--folds must be at least 2.")
    samples = load_labelled(data, settings)
    if "crop" in samples.table and samples.table["crop"].nunique() > 1:
        raise InputError(
            "The labels name several crops. Take one at a time, with --where crop=NAME."
        )
    stages = stages_of(samples, settings)
    trainer = trainer_for(samples, stages, settings, output)
    split = split_of(samples, settings, folds, cover=False)
    with locked(output):
        held, *_ = cross_validate(samples, split, trainer, settings.seed, range(split.folds))
    return (
        held,
        stages,
        {
            "network": trainer.network,
            "recipe": settings.recipe,
            "seed": settings.seed,
            "split": split_record(split, samples.table, range(split.folds)),
            "notes": notes_on(samples, stages),
        },
    )
