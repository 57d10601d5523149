"""A saved model in memory. It needs no PyTorch."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from classify.data.in_memory import InMemory, samples_of
from classify.data.samples import Samples
from classify.model.card import (
    DEFAULT_MODEL,
    FAMILIARITY_NAME,
    GRAPH_NAME,
    QUICK_GRAPH_NAME,
    ModelCard,
    open_model,
    require_fit,
)
from classify.model.confidence import USUAL_REACH, Answers, softmax
from classify.model.familiarity import Familiarity
from classify.model.graphs import Graphs, Scorer, score
from classify.model.predictions import prediction_table
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError


@dataclass(frozen=True, eq=False)
class Model:
    """A trained model.

    Attributes:
        folder: Where it is saved.
        card: What `model.json` says: its network, its stages and the input that it takes.
        scorer: The network.
        familiarity: What counts as like its training data.
    """

    folder: Path
    card: ModelCard
    scorer: Scorer
    familiarity: Familiarity

    def predict(self, patches: InMemory) -> pd.DataFrame:
        """The growth stage of patches or photos in memory.

        Args:
            patches: What `sequoia_proc.stages.tile` or `sequoia_proc.read_patches` returned, or an
                array of (patch, band, row, column) in the model's bands and size. The band's axis
                may be left out if there is one band, and the first if there is one patch. For a
                photo model, 8-bit (photo, row, column, RGB) of any size.

        Returns:
            A row for each, with the columns of `predictions.csv`: `stage` (which is `unknown` for
            one unlike the training data), `best_guess`, `confidence`, `earliest`, `latest` and
            `p_<stage>`.

        Raises:
            InputError: If they are not of the kind that the model was trained on.
        """
        samples = samples_of(patches, self.card.input_spec)
        require_fit(self.card, samples, self.folder, "the input")
        return prediction_table(samples, self.answers(samples), self.card.stages)

    def answers(self, samples: Samples) -> Answers:
        """The probabilities, and which samples are like those that it was trained on."""
        found = score(samples, self.scorer)
        familiar, novelty = self.familiarity.judge(found.signatures)
        if "none" not in self.card.about["calibrations"]:  # such NDVI can look right and be 0.6 off
            familiar &= (samples.table["calibration"] != "none").to_numpy()
        probabilities = softmax(found.logits / self.card.temperature)
        return Answers.of(
            probabilities, familiar, novelty, self.card.about.get("reach", USUAL_REACH)
        )


def load_model(folder: PathLike = DEFAULT_MODEL) -> Model:
    """Open a model that `train` saved.

    Args:
        folder: The output of `train`.

    Returns:
        The model, whose `predict` takes patches or arrays.

    Raises:
        InputError: If there is no model there, or it is damaged.
    """
    folder = Path(folder)
    card = open_model(folder, "DATA")
    try:
        known = Familiarity.from_json(json.loads((folder / FAMILIARITY_NAME).read_bytes()))
        quick = None if card.close_call is None else (folder / QUICK_GRAPH_NAME).read_bytes()
        scorer = Graphs((folder / GRAPH_NAME).read_bytes(), quick, card.close_call).scorer()
    except Exception as error:  # ONNX Runtime's error types share no base
        raise InputError(
            f"A file of the model in {folder} is missing or damaged. Copy or train it again."
        ) from error
    return Model(folder, card, scorer, known)
