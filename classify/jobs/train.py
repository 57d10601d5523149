"""`train`: labelled patches or photos to a saved model with an honest score."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

import numpy as np
import pandas as pd

from classify.data.samples import Samples
from classify.data.splits import Split
from classify.data.stages import Stages
from classify.evaluation import held_out as evaluation
from classify.evaluation.held_out import commonest, split_record, write_evaluation
from classify.evaluation.metrics import Metrics
from classify.model.card import (
    CARD_NAME,
    FAMILIARITY_NAME,
    GRAPH_NAME,
    QUICK_GRAPH_NAME,
    SPLIT_NAME,
    WEIGHTS_NAME,
    ModelCard,
    Start,
    evaluation_folder,
    is_synthetic,
    open_model,
    require_fit,
)
from classify.model.graphs import Graphs
from classify.model.predictions import write_frame
from classify.options import Settings, TrainingOptions
from classify.season.sequence import typical_durations
from classify.training.fitting import Fitted, fit_and_score
from classify.training.preparing import (
    WORK_FOLDER,
    load_labelled,
    notes_on,
    split_of,
    stages_of,
    trainer_for,
)
from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.files import whole_file, write_json, write_text
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.output import open_output, replacing, require_writable
from sequoia_proc.runs.records import read_record

PRODUCT = "a model"
_FILES = (
    *evaluation.SHARED_FILES,
    WEIGHTS_NAME,
    GRAPH_NAME,
    QUICK_GRAPH_NAME,
    FAMILIARITY_NAME,
    CARD_NAME,
)
_EVALUATION, _EVALUATION_FILES = "a model's evaluation", (*evaluation.FILES, SPLIT_NAME)


@dataclass(frozen=True)
class TrainResult:
    """`models` gives the metrics of each model's folder; there is one for each crop.

    `evaluation` is the folder beside them that names each sample.
    """

    samples: int
    device: str
    models: dict[Path, Metrics]
    left_out: Sequence[str]
    evaluation: Path


def train(
    data: Paths,
    output: PathLike = "model",
    *,
    from_model: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> TrainResult:
    """Train a model, and score it on groups that it has not seen.

    An interrupted run goes on when it is started again.

    Args:
        data: A patch store, or a folder of rasters or photos, or several.
        output: The model's folder. Each sample's scores go into `<output>-evaluation`.
        from_model: A saved model to adapt, with its network and recipe.
        overwrite: Replace a model that is already there.
        **options: See `TrainingOptions`.

    Returns:
        The held-out metrics of each model; there is one for each crop.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    settings, output = Settings(**options), Path(output)
    overwrite, beside = overwrite or settings.force, evaluation_folder(output)
    _require_replaceable(output, beside, overwrite, settings.force)
    start = Start(Path(from_model), open_model(Path(from_model), "DATA")) if from_model else None
    samples = load_labelled(data, settings, start.card.input_spec.patch_side if start else None)
    from classify.training.pytorch.loop import best_device

    crops = samples.table.get("crop")
    if crops is None or crops.nunique() == 1:
        plans = {output: (samples, None if crops is None else crops.iloc[0] or None)}
    else:
        plans = {
            output / (re.sub(r"[^\w -]", "_", crop) or "_"): (
                samples.take(np.flatnonzero(crops == crop)),
                crop,
            )
            for crop in crops.unique()
        }
        if len(plans) < crops.nunique() or (crops == "").any():
            raise InputError(
                "The crop column has empty or nearly equal names. Give each crop its own."
            )
    # Models that an interrupted run had finished are its own, and are neither lost nor made again.
    resumed = any((folder / WORK_FOLDER).exists() for folder in plans)
    finished = {f: read_metrics(f) for f in plans if resumed and not overwrite and _has_model(f)}
    for folder in plans.keys() - finished.keys():
        _require_replaceable(folder, beside / folder.relative_to(output), overwrite, settings.force)
    with locked(output):
        models = {
            f: finished.get(f)
            or _train_one(of_crop, crop, f, beside / f.relative_to(output), settings, start)
            for f, (of_crop, crop) in plans.items()
        }
    if output not in plans and _has_model(output):  # `predict` would go on using that one
        with open_output(output, PRODUCT, force=settings.force) as earlier:
            earlier.withdraw()
    return TrainResult(len(samples), best_device().type, models, samples.left_out, beside)


def _has_model(folder: Path) -> bool:
    return (folder / CARD_NAME).exists() and (read_record(folder) or {}).get("complete", True)


def read_metrics(folder: Path) -> Metrics:
    metrics: Metrics = json.loads((folder / evaluation.METRICS_NAME).read_bytes())
    return metrics


def _require_replaceable(folder: Path, beside: Path, overwrite: bool, force: bool) -> None:
    if _has_model(folder) and not overwrite:
        raise OutputError(
            f"{folder} holds a trained model. Choose another with -o, or use --overwrite."
        )
    require_writable(folder, PRODUCT, _FILES, force)
    require_writable(beside, _EVALUATION, _EVALUATION_FILES, force)


def _stages(samples: Samples, settings: Settings, start: Start | None) -> tuple[Samples, Stages]:
    """When adapting, the model's stages stay, and new ones join them."""
    if start is None:
        return samples, stages_of(samples, settings)
    card = start.card
    require_fit(card, samples, start.folder, "the data")
    samples = samples.respelt(card.stages.spelt_as_here)
    labels = samples.table["stage"]
    if labels.isin(card.stages.names).all() and not settings.stages:
        return samples, card.stages
    if settings.stages or labels.nunique() == 1:
        return samples, Stages.of([*card.stages.names, *labels], settings.stages, {})
    return samples, card.stages.with_those_of(stages_of(samples, settings))


def _train_one(
    samples: Samples,
    crop: str | None,
    folder: Path,
    beside: Path,
    settings: Settings,
    start: Start | None,
) -> Metrics:
    from classify.training.pytorch.export import export
    from classify.training.pytorch.networks import channels

    samples, stages = _stages(samples, settings, start)
    trainer = trainer_for(samples, stages, settings, folder, start)
    recipe, refits = start.card.recipe if start else settings.recipe, trainer.recipe.refits
    split = split_of(samples, settings, trainer.recipe.folds, cover=not refits)
    fitted = fit_and_score(samples, split, trainer, settings.seed)
    trained = samples.take(fitted.rows["train"])
    graphs, groups = (
        export(fitted.model, trained, fitted.held.samples),
        split.groups[fitted.rows["train"]],
    )
    # By the graph itself, since 8 bits move the signatures a little.
    known = trainer.familiarity(fitted.model, trained, groups, settings.seed, graphs.scorer())
    about = {
        "network": trainer.network,
        "recipe": recipe,
        "seed": settings.seed,
        "split": split_record(split, samples.table, range(split.folds if refits else 1)),
        "notes": notes_on(samples, stages),
        "seen": _seen(trained.table),
    }
    sizes = trained.table["size_m"].dropna()
    card = ModelCard(
        network=trainer.network,
        recipe=recipe,
        stages=stages,
        input_spec=samples.input_spec,
        channels=channels(trainer.network, samples.input_spec),
        synthetic=is_synthetic(samples),
        crop=crop,
        temperature=fitted.temperature,
        close_call=graphs.close_call,
        about={
            "seed": settings.seed,
            "settings": asdict(trainer.recipe),
            "commonest_stage": commonest(trained),
            "calibrations": sorted(set(trained.table["calibration"])),
            "size_m": [sizes.min(), sizes.max()] if len(sizes) else None,
            "durations": {
                **(start.card.durations if start else {}),
                **typical_durations(trained.table, groups, stages.names),
            },
            **fitted.settings,
            "seen": about["seen"],
            "history": fitted.history,
            "versions": evaluation.versions(),
        },
    )
    details = {"settings": vars(settings), "from_model": start and start.folder}
    with (
        replacing(folder, PRODUCT, _FILES, {}, force=settings.force) as model,
        replacing(beside, _EVALUATION, _EVALUATION_FILES, details, force=settings.force) as scores,
    ):
        title = f"Model {folder.name}"
        metrics = write_evaluation(
            scores.staging, title, fitted.held, stages, about, fitted.history, model.staging
        )
        _write_split(scores.staged(SPLIT_NAME), samples, split, fitted)
        _write_network(model.staging, fitted, graphs)
        write_text(model.staged(FAMILIARITY_NAME), json.dumps(known.to_json()))
        write_json(model.staged(CARD_NAME), card.to_json())
    trainer.tidy_up()
    return metrics


def _seen(table: pd.DataFrame) -> dict[str, list[str] | list[int]]:
    """What a model knows. Months, since a model is shared and days would trace its flights."""
    return {
        "cameras": sorted({*table["camera"]} - {""}),
        "heights_m": sorted({round(height) for height in table["height_m"].dropna()}),
        "months": sorted({*table["date"].str[:7]} - {""}),
    }


def _write_split(path: Path, samples: Samples, split: Split, fitted: Fitted) -> None:
    roles = np.full(len(samples), "gap", object)
    for name, rows in fitted.rows.items():
        roles[rows] = name
    images = samples.table[["path", "flight", "capture", "stage"]]
    listed = images.assign(group=split.groups, set=roles)
    write_frame(path, listed.value_counts(sort=False).reset_index())


def _write_network(folder: Path, fitted: Fitted, graphs: Graphs) -> None:
    from safetensors.torch import save

    from classify.training.pytorch.checkpoint import weights_of

    weights = save(weights_of(fitted.model))
    files = {WEIGHTS_NAME: weights, GRAPH_NAME: graphs.exact, QUICK_GRAPH_NAME: graphs.quick}
    for name, content in files.items():
        if content:
            with whole_file(folder / name) as partial:
                partial.write_bytes(content)
