"""`train`: labelled patches or photos to a saved model with an honest score."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Unpack

import numpy as np

from classify import evaluation
from classify.evaluation import HeldOut, commonest, split_record, write_evaluation
from classify.jobs.options import Settings, TrainingOptions
from classify.jobs.preparing import (
    WORK_FOLDER,
    load_labelled,
    notes_on,
    split_of,
    stages_of,
    trainer_for,
)
from classify.metrics import Metrics
from classify.model import CARD_NAME, GRAPH_NAME, WEIGHTS_NAME, ModelCard, is_synthetic, score
from classify.predictions import write_frame
from classify.samples import Samples
from sequoia_proc.choices import PathLike, Paths
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.files import whole_file, write_json
from sequoia_proc.records import read_record, recorded, require_free

PRODUCT = "a model"
SPLIT_NAME = "split.csv"
_FILES = (*evaluation.FILES, SPLIT_NAME, WEIGHTS_NAME, GRAPH_NAME, CARD_NAME)
_FOLDS_TO_SPARE_ONE = 4


@dataclass(frozen=True)
class TrainResult:
    """`models` gives the metrics of each model's folder; there is one for each crop."""

    samples: int
    device: str
    models: dict[Path, Metrics]
    left_out: Sequence[str]


def train(
    data: Paths,
    output: PathLike = "model",
    *,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> TrainResult:
    """Train on patches or photos. An interrupted run goes on when it is started again."""
    settings, output = Settings(**options), Path(output)
    _require_replaceable(output, overwrite)
    samples = load_labelled(data, settings)
    from classify.learning.loop import best_device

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
        _require_replaceable(folder, overwrite)
    models = {
        f: finished.get(f) or _train_one(own, crop, f, settings) for f, (own, crop) in plans.items()
    }
    return TrainResult(len(samples), best_device().type, models, samples.left_out)


def _has_model(folder: Path) -> bool:
    return (folder / CARD_NAME).exists() and (read_record(folder) or {}).get("complete", True)


def read_metrics(folder: Path) -> Metrics:
    metrics: Metrics = json.loads((folder / evaluation.METRICS_NAME).read_bytes())
    return metrics


def _require_replaceable(folder: Path, overwrite: bool) -> None:
    if _has_model(folder) and not overwrite:
        raise OutputError(
            f"{folder} holds a trained model. Choose another with -o, or use --overwrite."
        )
    require_free(folder, PRODUCT, _FILES)


def _train_one(samples: Samples, crop: str | None, folder: Path, settings: Settings) -> Metrics:
    from safetensors.torch import save

    from classify.learning.checkpoint import weights_of
    from classify.learning.export import export
    from classify.learning.loop import torch_scorer
    from classify.learning.networks import channels

    stages = stages_of(samples, settings)
    trainer = trainer_for(samples, stages, settings, folder)
    split = split_of(samples, settings, trainer.recipe.folds, cover=True)
    validates = trainer.recipe.validates and split.folds >= _FOLDS_TO_SPARE_ONE
    rows = {"train": split.trained_on(0), "test": split.held_out(0)}
    if validates and samples.table["stage"].iloc[split.trained_on(0, 1)].nunique() == len(
        stages.names
    ):
        rows |= {"train": split.trained_on(0, 1), "validation": split.held_out(1)}
    sets = {name: samples.take(own) for name, own in rows.items()}
    model, history = trainer.train(sets["train"], settings.seed, sets.get("validation"))
    probabilities = score(sets["test"], torch_scorer(model), 1, None)
    held = HeldOut(
        sets["test"], probabilities, split.groups[rows["test"]], commonest(sets["train"])
    )
    graph, precision = export(model, sets["train"], sets["test"])
    about = {
        "network": trainer.network,
        "recipe": settings.recipe,
        "seed": settings.seed,
        "split": split_record(split, samples.table, [0]),
        "notes": notes_on(samples, stages),
    }
    card = ModelCard(
        trainer.network,
        settings.recipe,
        stages,
        samples.look,
        channels(trainer.network, samples.look),
        is_synthetic(samples),
        crop,
        {
            "seed": settings.seed,
            "settings": asdict(trainer.recipe),
            "commonest_stage": commonest(sets["train"]),
            "calibrations": sorted(set(samples.table["calibration"])),
            "history": history,
            "versions": evaluation.versions(),
            **precision,
        },
    )
    roles = np.full(len(samples), "gap", object)
    for name, own in rows.items():
        roles[own] = name
    listed = samples.table[["path", "flight", "capture", "stage"]].assign(
        group=split.groups, set=roles
    )
    with recorded(folder, PRODUCT, _FILES, {"settings": vars(settings)}):
        metrics = write_evaluation(folder, f"Model {folder.name}", held, stages, about, history)
        write_frame(folder / SPLIT_NAME, listed.value_counts(sort=False).reset_index())
        for name, content in ((WEIGHTS_NAME, save(weights_of(model))), (GRAPH_NAME, graph)):
            with whole_file(folder / name) as partial:
                partial.write_bytes(content)
        write_json(folder / CARD_NAME, card.to_json())
    trainer.tidy_up()
    return metrics
