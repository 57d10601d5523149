"""A saved model: what `model.json` says about it, and running it without PyTorch."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from classify.choices import Network, RecipeName
from classify.course import Durations
from classify.judging import Answers, Familiarity, Scores, softmax
from classify.samples import Look, Samples
from classify.season import through_season
from classify.stages import Stages
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.runs.batch import run_all
from sequoia_proc.runs.records import read_record

FORMAT_VERSION = 1
CARD_NAME, GRAPH_NAME, WEIGHTS_NAME = "model.json", "model.onnx", "weights.safetensors"
FAMILIARITY_NAME, QUICK_GRAPH_NAME = "familiarity.json", "model-int8.onnx"
SPLIT_NAME = "split.csv"
DEFAULT_MODEL = "model"
DEMO_MODEL = Path(__file__).with_name("demo_model")
_SIZE_LEEWAY = 1.3
_VALUES_PER_BATCH = 40_000

type Scorer = Callable[[Array], Scores]


@dataclass(frozen=True)
class ModelCard:
    """`channels` names the band behind each input channel; `about` is the record of training."""

    network: Network
    recipe: RecipeName
    stages: Stages
    look: Look
    channels: tuple[str, ...]
    synthetic: bool
    crop: str | None
    temperature: float
    close_call: float | None
    about: dict[str, Any]

    @property
    def durations(self) -> Durations:
        found: Durations = self.about.get("durations", {})
        return found

    def followed(self, probabilities: Array, table: pd.DataFrame, column: str) -> Array:
        """Each sample's probabilities, given all the visits to its value of `column`."""
        logits = through_season(probabilities, table, column, self.stages, self.durations)
        return softmax(logits / self.about.get("course_temperature", 1))

    def to_json(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **asdict(self)}


@dataclass(frozen=True)
class Start:
    """The saved model that training goes on from."""

    folder: Path
    card: ModelCard


def read_model_card(folder: Path) -> ModelCard:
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


def evaluation_folder(model: Path) -> Path:
    """Beside a model, for what names its samples. A model's own folder is what people share."""
    folder = model if model.name not in ("", "..") else model.resolve()
    return folder.with_name(f"{folder.name}-evaluation")


def is_synthetic(samples: Samples) -> bool:
    return bool(samples.table["serial"].str.startswith("SYNTHETIC").all())


def require_fit(card: ModelCard, samples: Samples, folder: Path, data: object) -> None:
    if samples.look != card.look:
        remedy = (
            "Say what its rasters hold with --bands, here or when they are tiled."
            if samples.look.bands[0] == "band1"
            else "Give it data of its own kind, or train a model on these."
        )
        raise InputError(
            f"{folder} was trained on {card.look}, but {data} gives {samples.look}. {remedy}"
        )
    if card.synthetic and not is_synthetic(samples):
        raise InputError(
            f"{folder} has seen only synthetic fields, and {data} is real. Train on your own "
            f"labels: classify train {data} --labels stages.csv"
        )


def lead(logits: Array) -> Array:
    """How far the best stage is ahead of the second."""
    return np.asarray(np.diff(np.sort(logits)[:, -2:])[:, 0])


@dataclass(frozen=True)
class Graphs:
    """If there is a `quick` 8-bit graph, it answers, and `exact` redoes its close calls."""

    exact: bytes
    quick: bytes | None = None
    close_call: float | None = None

    def scorer(self) -> Scorer:
        exact = _onnx_scorer(self.exact)
        if self.quick is None:
            return exact
        quick = _onnx_scorer(self.quick)

        def both(pixels: Array) -> Scores:
            found = quick(pixels)
            if (close := lead(found.logits) < (self.close_call or 0)).any():
                found.logits[close] = exact(pixels[close]).logits
            return found

        return both


def _onnx_scorer(graph: bytes) -> Scorer:
    """From bytes, so that a model cannot name other files to be read."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # small batches side by side stay in each core's cache
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda pixels: Scores(*session.run(None, {"pixels": pixels}))


def score(
    samples: Samples, scorer: Scorer, workers: int | None = None, label: str | None = "Predicting"
) -> Scores:
    """The one prediction path, for a network in training and for a saved graph alike."""
    size = max(1, _VALUES_PER_BATCH // samples.look.side**2)
    chunks = np.array_split(np.arange(len(samples)), -(-len(samples) // (16 * size)))

    def run(rows: Array) -> Scores:
        pixels = samples.pixels(rows)
        return Scores.joined([scorer(pixels[i : i + size]) for i in range(0, len(rows), size)])

    return Scores.joined(run_all(run, chunks, label, workers))


def answers_of(folder: Path, card: ModelCard, samples: Samples) -> Answers:
    """A saved model's probabilities, and which samples are like those that it was trained on."""
    try:
        known = Familiarity.from_json(json.loads((folder / FAMILIARITY_NAME).read_bytes()))
        quick = None if card.close_call is None else (folder / QUICK_GRAPH_NAME).read_bytes()
        scorer = Graphs((folder / GRAPH_NAME).read_bytes(), quick, card.close_call).scorer()
    except Exception as error:  # ONNX Runtime's error types share no base
        raise InputError(
            f"A file of the model in {folder} is missing or damaged. Copy or train it again."
        ) from error
    found = score(samples, scorer)
    familiar = known.knows(found.signatures)
    if "none" not in card.about["calibrations"]:  # such NDVI can look right and be 0.6 off
        familiar &= (samples.table["calibration"] != "none").to_numpy()
    return Answers(softmax(found.logits / card.temperature), familiar)


def differences(card: ModelCard, table: pd.DataFrame) -> pd.Series:
    """For each sample, what its tags show to be unlike the training data; "" if nothing."""
    low, high = card.about["size_m"] or (0, np.inf)
    other_size = (table["size_m"] < low / _SIZE_LEEWAY) | (table["size_m"] > high * _SIZE_LEEWAY)
    kinds = table["calibration"]
    other_kind = (kinds != "") & ~kinds.isin(card.about["calibrations"])
    why = pd.Series("", table.index).mask(other_kind, "another kind of calibration")
    return why.mask(other_size, "another pixel size")


def open_model(folder: Path, data: object) -> ModelCard:
    if crops := [] if (folder / CARD_NAME).exists() else sorted(folder.glob(f"*/{CARD_NAME}")):
        choices = " or ".join(f"--model {path.parent}" for path in crops)
        raise InputError(f"{folder} holds a model for each crop. Choose {choices}.")
    if not (folder / CARD_NAME).exists() or not (read_record(folder) or {}).get("complete", True):
        raise InputError(
            f"There is no model in {folder}, and none is shipped for real fields. Name one with "
            f"--model, or train one on your own labels: classify train {data} --labels stages.csv"
        )
    return read_model_card(folder)
