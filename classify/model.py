"""A saved model: what `model.json` says about it, and running it without PyTorch."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from classify.samples import Look, Samples
from classify.stages import Stages
from sequoia_proc.arrays import Array
from sequoia_proc.batch import run_all
from sequoia_proc.errors import InputError

FORMAT_VERSION = 1
CARD_NAME, GRAPH_NAME, WEIGHTS_NAME = "model.json", "model.onnx", "weights.safetensors"
DEMO_MODEL = Path(__file__).with_name("demo_model")
_VALUES_PER_BATCH = 40_000

# Pixels of a batch to the probability of each stage.
Scorer = Callable[[Array], Array]


@dataclass(frozen=True)
class ModelCard:
    """`channels` names the band behind each input channel; `about` is the record of training."""

    network: str
    recipe: str
    stages: Stages
    look: Look
    channels: tuple[str, ...]
    synthetic: bool
    crop: str | None
    about: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD_NAME
    try:
        stored = json.loads(path.read_bytes())
        if stored.pop("format_version") > FORMAT_VERSION:
            raise InputError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
        stages = Stages(tuple(stored["stages"]["names"]), stored["stages"]["order_from"])
        look = Look(tuple(stored["look"]["bands"]), int(stored["look"]["side"]))
        return ModelCard(**stored | {"stages": stages, "look": look})
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged. Copy or train the model again.") from error


def is_synthetic(samples: Samples) -> bool:
    return bool(samples.table["serial"].str.startswith("SYNTHETIC").all())


def require_fit(card: ModelCard, samples: Samples, folder: Path, data: object) -> None:
    if samples.look != card.look:
        raise InputError(
            f"{folder} was trained on {card.look}, but {data} gives {samples.look}. Give it data "
            "of its own kind, or train a model on these."
        )
    if card.synthetic and not is_synthetic(samples):
        raise InputError(
            f"{folder} has seen only synthetic fields, and {data} is real. Train on your own "
            f"labels: classify train {data} --labels stages.csv"
        )


def onnx_scorer(folder: Path) -> Scorer:
    import onnxruntime

    path, options = folder / GRAPH_NAME, onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # small batches side by side stay in each core's cache
    options.log_severity_level = 4
    try:
        # From bytes, so that a model cannot name other files to be read.
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # its error types share no base
        raise InputError(f"{path} is missing or damaged. Copy or train the model again.") from error
    return lambda pixels: np.asarray(session.run(None, {"pixels": pixels})[0])


def score(
    samples: Samples, scorer: Scorer, workers: int | None = None, label: str | None = "Predicting"
) -> Array:
    """The one prediction path: (sample, stage) probabilities."""
    size = max(1, _VALUES_PER_BATCH // samples.look.side**2)
    chunks = np.array_split(np.arange(len(samples)), -(-len(samples) // (16 * size)))

    def run(rows: Array) -> Array:
        pixels = samples.pixels(rows)
        return np.concatenate([scorer(pixels[i : i + size]) for i in range(0, len(rows), size)])

    return np.concatenate(run_all(run, chunks, label, workers))
