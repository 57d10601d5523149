"""`train`: labelled patches or photos to a saved model with an honest score."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from classify import evaluation
from classify.course import typical_durations
from classify.cross_validation import course_temperature, cross_validate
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
from classify.judging import Answers, fit_temperature, softmax
from classify.metrics import Metrics
from classify.model import (
    CARD_NAME,
    FAMILIARITY_NAME,
    GRAPH_NAME,
    QUICK_GRAPH_NAME,
    WEIGHTS_NAME,
    ModelCard,
    Start,
    is_synthetic,
    open_model,
    require_fit,
    score,
)
from classify.predictions import write_frame
from classify.samples import Samples
from classify.splits import Split
from classify.stages import Stages
from sequoia_proc.arrays import Array
from sequoia_proc.choices import PathLike, Paths
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.files import whole_file, write_json, write_text
from sequoia_proc.records import locked, read_record, recorded, require_free

if TYPE_CHECKING:
    from classify.learning.networks import Classifier
    from classify.learning.trainer import Trainer

PRODUCT = "a model"
SPLIT_NAME = "split.csv"
_FILES = (
    *evaluation.FILES,
    SPLIT_NAME,
    WEIGHTS_NAME,
    GRAPH_NAME,
    QUICK_GRAPH_NAME,
    FAMILIARITY_NAME,
    CARD_NAME,
)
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
    from_model: PathLike | None = None,
    overwrite: bool = False,
    **options: Unpack[TrainingOptions],
) -> TrainResult:
    """Train on patches or photos. An interrupted run goes on when it is started again."""
    settings, output = Settings(**options), Path(output)
    _require_replaceable(output, overwrite)
    start = Start(Path(from_model), open_model(Path(from_model), "DATA")) if from_model else None
    samples = load_labelled(data, settings, start.card.look.patch_side if start else None)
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
    with locked(output):
        models = {
            f: finished.get(f) or _train_one(own, crop, f, settings, start)
            for f, (own, crop) in plans.items()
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


@dataclass(frozen=True, eq=False)
class _Fitted:
    """`rows` are the samples in each role: train, validation or test."""

    model: "Classifier"
    history: list[dict[str, Any]]
    held: HeldOut
    temperature: float
    rows: dict[str, Array]
    course_temperature: float = 1.0


def _refitted(samples: Samples, split: Split, trainer: "Trainer", seed: int) -> _Fitted:
    held, temperature = cross_validate(samples, split, trainer, seed, range(split.folds))
    rows = {"train": np.arange(len(samples))}
    for_courses = course_temperature(held, split.group_by, trainer.stages)
    return _Fitted(*trainer.train(samples, seed), held, temperature, rows, for_courses)


def _held_out_once(samples: Samples, split: Split, trainer: "Trainer", seed: int) -> _Fitted:
    from classify.learning.loop import torch_scorer
    from classify.learning.trainer import familiarity

    rows = {"train": split.trained_on(0), "test": split.held_out(0)}
    if trainer.recipe.validates and split.folds >= _FOLDS_TO_SPARE_ONE:
        fewer = split.trained_on(0, 1)
        if samples.table["stage"].iloc[fewer].nunique() == samples.table["stage"].nunique():
            rows |= {"train": fewer, "validation": split.held_out(1)}
    sets = {name: samples.take(own) for name, own in rows.items() if own.size}
    model, history = trainer.train(sets["train"], seed, sets.get("validation"))
    scorer, temperature = torch_scorer(model), 1.0
    if watched := sets.get("validation"):
        temperature = fit_temperature(
            score(watched, scorer, 1, None).logits, trainer.targets(watched)
        )
    known = familiarity(sets["train"], split.groups[rows["train"]], scorer, 1)
    found = score(sets["test"], scorer, 1, None)
    answers = Answers(softmax(found.logits / temperature), known.knows(found.signatures))
    held = HeldOut(sets["test"], answers, split.groups[rows["test"]], commonest(sets["train"]))
    return _Fitted(model, history, held, temperature, rows)


def _train_one(
    samples: Samples, crop: str | None, folder: Path, settings: Settings, start: Start | None
) -> Metrics:
    from safetensors.torch import save

    from classify.learning.checkpoint import weights_of
    from classify.learning.export import export
    from classify.learning.networks import channels
    from classify.learning.trainer import familiarity

    samples, stages = _stages(samples, settings, start)
    trainer = trainer_for(samples, stages, settings, folder, start)
    recipe, refits = start.card.recipe if start else settings.recipe, trainer.recipe.refits
    split = split_of(samples, settings, trainer.recipe.folds, cover=not refits)
    fitted = (_refitted if refits else _held_out_once)(samples, split, trainer, settings.seed)
    trained = samples.take(fitted.rows["train"])
    graphs = export(fitted.model, trained, fitted.held.samples)
    # From the graph itself, since 8 bits move the signatures a little.
    known = familiarity(trained, split.groups[fitted.rows["train"]], graphs.scorer(), None)
    about = {
        "network": trainer.network,
        "recipe": recipe,
        "seed": settings.seed,
        "split": split_record(split, samples.table, range(split.folds if refits else 1)),
        "notes": notes_on(samples, stages),
    }
    sizes = trained.table["size_m"].dropna()
    card = ModelCard(
        network=trainer.network,
        recipe=recipe,
        stages=stages,
        look=samples.look,
        channels=channels(trainer.network, samples.look),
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
                **typical_durations(
                    trained.table, split.groups[fitted.rows["train"]], stages.names
                ),
            },
            "course_temperature": fitted.course_temperature,
            "history": fitted.history,
            "versions": evaluation.versions(),
        },
    )
    roles = np.full(len(samples), "gap", object)
    for name, own in fitted.rows.items():
        roles[own] = name
    listed = samples.table[["path", "flight", "capture", "stage"]].assign(
        group=split.groups, set=roles
    )
    with recorded(
        folder, PRODUCT, _FILES, {"settings": vars(settings), "from_model": start and start.folder}
    ):
        metrics = write_evaluation(
            folder, f"Model {folder.name}", fitted.held, stages, about, fitted.history
        )
        write_frame(folder / SPLIT_NAME, listed.value_counts(sort=False).reset_index())
        stored = {WEIGHTS_NAME: save(weights_of(fitted.model)), GRAPH_NAME: graphs.exact}
        for name, content in (
            stored | ({QUICK_GRAPH_NAME: graphs.quick} if graphs.quick else {})
        ).items():
            with whole_file(folder / name) as partial:
                partial.write_bytes(content)
        write_text(folder / FAMILIARITY_NAME, json.dumps(known.to_json()))
        write_json(folder / CARD_NAME, card.to_json())
    trainer.tidy_up()
    return metrics
