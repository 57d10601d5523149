"""Training runs that can be taken up again: each is named by everything that decides it."""

import shutil
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from classify.learning import networks
from classify.learning.checkpoint import History
from classify.learning.loop import Lesson, fit, torch_scorer
from classify.learning.networks import Classifier
from classify.model import score
from classify.recipes import Recipe
from classify.samples import Samples
from classify.stages import Stages
from sequoia_proc.arrays import Array
from sequoia_proc.files import whole_file

_PIXELS_FINGERPRINTED = 64


@dataclass(frozen=True)
class Trainer:
    """`work` is a hidden folder for checkpoints and finished scores."""

    network: str
    recipe: Recipe
    stages: Stages
    weights: str
    work: Path

    def train(
        self, samples: Samples, seed: int, watched: Samples | None = None, label: str = "Training"
    ) -> tuple[Classifier, History]:
        torch.manual_seed(seed)
        model = networks.build(self.network, samples.look, len(self.stages.names))
        if self.network == "resnet18":
            networks.load_imagenet(model, self.weights)
        saved = self._file(".safetensors", seed, samples)
        watching = self._lesson(watched) if watched else None
        return model, fit(model, self.recipe, self._lesson(samples), seed, saved, watching, label)

    def held_out_scores(
        self, samples: Samples, seed: int, tests: list[Samples], label: str
    ) -> list[Array]:
        """Train, and score each test set. A result that an earlier run reached is used again."""
        done = self._file(".npz", seed, samples, *tests)
        if not done.exists():
            model, _ = self.train(samples, seed, label=label)
            scores = [score(test, torch_scorer(model), 1, None) for test in tests]
            with whole_file(done) as partial, partial.open("wb") as file:
                np.savez(file, *scores)
            self._file(".safetensors", seed, samples).unlink(missing_ok=True)
        with np.load(done) as stored:
            return [stored[f"arr_{number}"] for number in range(len(tests))]

    def tidy_up(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _lesson(self, samples: Samples) -> Lesson:
        numbers = {name: number for number, name in enumerate(self.stages.names)}
        return Lesson(samples, samples.table["stage"].map(numbers).to_numpy(np.int64))

    def _file(self, suffix: str, seed: int, *sets: Samples) -> Path:
        digest = sha256(
            ascii((self.network, self.recipe, self.stages, self.weights, seed)).encode()
        )
        for samples in sets:
            rows = samples.table[["path", "top", "left", "stage"]]
            digest.update(pd.util.hash_pandas_object(rows).to_numpy().tobytes())
            probes = np.linspace(0, len(samples) - 1, _PIXELS_FINGERPRINTED).astype(int)
            digest.update(samples.pixels(probes).tobytes())
        return self.work / (digest.hexdigest()[:24] + suffix)
