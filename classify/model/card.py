"""A saved model: what `model.json` says about it, and what data it is for."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from classify.constants import Network, RecipeName
from classify.data.samples import InputSpec, Samples
from classify.data.stages import Stages
from classify.model.confidence import USUAL_REACH, Answers, softmax
from classify.season.entries import USUAL_ENTRY_TEMPERATURE, Entry
from classify.season.sequence import Durations
from classify.season.series import follow
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.runs.records import read_record

FORMAT_VERSION = 2
CARD_NAME, GRAPH_NAME, WEIGHTS_NAME = "model.json", "model.onnx", "weights.safetensors"
FAMILIARITY_NAME, QUICK_GRAPH_NAME = "familiarity.json", "model-int8.onnx"
SPLIT_NAME = "split.csv"
DEFAULT_MODEL = "model"
DEMO_MODEL = Path(__file__).parents[1] / "demo_model"
_SIZE_LEEWAY = 1.3


@dataclass(frozen=True)
class ModelCard:
    """`channels` names the band behind each input channel; `about` is the record of training."""

    network: Network
    recipe: RecipeName
    stages: Stages
    input_spec: InputSpec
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

    @property
    def entry_temperature(self) -> float:
        return float(self.about.get("entry_temperature", USUAL_ENTRY_TEMPERATURE))

    def followed(
        self, answers: Answers, table: pd.DataFrame, column: str, rows: Array
    ) -> tuple[Answers, list[Entry]]:
        """The answers for these `rows`, given all the visits to each one's value of `column`; and
        when each series entered each stage. Unknown samples have no say, and keep their own."""
        rows = rows & answers.familiar
        logits, entries = follow(
            answers.probabilities[rows], table[rows], column, self.stages, self.durations
        )
        probabilities = softmax(logits / self.about.get("course_temperature", 1))
        answers = answers.updated(rows, probabilities, self.about.get("course_reach", USUAL_REACH))
        return answers, entries

    def to_json(self) -> dict[str, Any]:
        stored = {"format_version": FORMAT_VERSION, **asdict(self)}
        return {"look" if name == "input_spec" else name: value for name, value in stored.items()}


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
        input_spec = InputSpec(tuple(stored["look"]["bands"]), int(stored.pop("look")["side"]))
        return ModelCard(**stored | {"stages": stages, "input_spec": input_spec})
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
    if samples.input_spec != card.input_spec:
        remedy = (
            "Say what its rasters hold with --bands, here or when they are tiled."
            if samples.input_spec.bands[0] == "band1"
            else "Give it data of its own kind, or train a model on these."
        )
        raise InputError(
            f"{folder} was trained on {card.input_spec}, but {data} gives {samples.input_spec}. "
            f"{remedy}"
        )
    is_traced = (samples.table["path"] != "").any()  # a bare array does not say where it is from
    if card.synthetic and is_traced and not is_synthetic(samples):
        raise InputError(
            f"{folder} has seen only synthetic fields, and {data} is real. Train on your own "
            f"labels: classify train {data} --labels stages.csv"
        )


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
