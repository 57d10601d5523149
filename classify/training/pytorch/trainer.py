"""Training runs that can be taken up again: each is named by everything that decides it."""

import shutil
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from classify.constants import Network
from classify.data.samples import Samples
from classify.data.stages import Stages
from classify.model.card import WEIGHTS_NAME, Start
from classify.model.familiarity import Ellipsoid, Familiarity, Prototypes
from classify.model.graphs import Scorer, score
from classify.training.pytorch import networks
from classify.training.pytorch.checkpoint import History
from classify.training.pytorch.datasets import FeatureCache, feature_dataset, pixel_dataset
from classify.training.pytorch.loop import best_device, fit, torch_scorer
from classify.training.pytorch.networks import Classifier
from classify.training.pytorch.ordinal import add_order
from classify.training.recipes import Recipe
from sequoia_proc.arrays import Array
from sequoia_proc.io.files import whole_file
from sequoia_proc.runs.fingerprints import fingerprint, step_key

_PIXELS_FINGERPRINTED = 64
_MOST_SIGNATURES = 3000


@dataclass(frozen=True)
class Trainer:
    """`work` is a hidden folder for checkpoints and finished scores."""

    network: Network
    recipe: Recipe
    stages: Stages
    weights: str
    work: Path
    start: Start | None = None
    _cache: FeatureCache = field(default_factory=FeatureCache)

    def train(
        self, samples: Samples, seed: int, watched: Samples | None = None, label: str = "Training"
    ) -> tuple[Classifier, History]:
        torch.manual_seed(seed)
        model, targets = self._fresh(samples), self.targets(samples)
        model.to(best_device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        saved, anchored = self._file(".safetensors", seed, samples), self.start is not None
        if self.recipe.frozen_views:
            features = self._cache.features(model, samples, self.recipe, seed)
            if not anchored:
                model.head[0].adapt(features)  # type: ignore[operator]
            dataset = feature_dataset(features, targets)
            history = fit(model.head, self.recipe, dataset, seed, saved, None, label, anchored)
            if self.recipe.ordinal and not anchored:
                add_order(model.head, features.reshape(len(dataset.targets), -1), dataset.targets)
            return model, history

        def check() -> float:
            found = score(watched or samples, torch_scorer(model), 1, None)
            return float((found.logits.argmax(1) == self.targets(watched or samples)).mean())

        dataset = pixel_dataset(samples, targets, self.recipe)
        history = fit(
            model, self.recipe, dataset, seed, saved, check if watched else None, label, anchored
        )
        return model, history

    def held_out_scores(
        self, samples: Samples, groups: Array, seed: int, tests: list[Samples], label: str
    ) -> list[tuple[Array, ...]]:
        """Train, and give each test set's logits, which of its samples are familiar, and their
        novelty.

        A result that an earlier run reached is used again.
        """
        done = self._file(".npz", seed, samples, *tests)
        if not done.exists():
            model, _ = self.train(samples, seed, label=label)
            known = self.familiarity(model, samples, groups, seed)
            scores = [score(test, torch_scorer(model), 1, None) for test in tests]
            with whole_file(done) as partial, partial.open("wb") as file:
                np.savez(
                    file, *(part for s in scores for part in (s.logits, *known.judge(s.signatures)))
                )
            self._file(".safetensors", seed, samples).unlink(missing_ok=True)
        with np.load(done) as stored:
            return [*batched((stored[f"arr_{n}"] for n in range(3 * len(tests))), 3, strict=True)]

    def familiarity(
        self,
        model: Classifier,
        samples: Samples,
        groups: Array,
        seed: int,
        scorer: Scorer | None = None,
    ) -> Familiarity:
        """A network that knows ImageNet can tell this crop seen otherwise from other things. One
        that knows only these samples is held to what they look like."""
        rows, scorer = samples.spread(_MOST_SIGNATURES), scorer or torch_scorer(model)
        if self.recipe.frozen_views:
            views = model.signatures_in(
                self._cache.features(model, samples, self.recipe, seed)[rows]
            )
            return Familiarity.fit(Prototypes.around, views, groups[rows])
        views = score(samples.take(rows), scorer, 1, None).signatures[:, None]
        around = Prototypes.around if self.network == "resnet18" else Ellipsoid.around
        return Familiarity.fit(around, views, groups[rows])

    def targets(self, samples: Samples) -> Array:
        return self.stages.numbers(samples.table["stage"])

    def tidy_up(self) -> None:
        shutil.rmtree(self.work, ignore_errors=True)

    def _fresh(self, samples: Samples) -> Classifier:
        model = networks.build(
            self.network,
            samples.input_spec,
            len(self.stages.names),
            self.recipe.pooled,
            self.recipe.depth,
            self.recipe.coarse,
        )
        if self.start:
            known = self.start.card.stages.names
            networks.load_trained(
                model, self.start.folder / WEIGHTS_NAME, [*map(self.stages.names.index, known)]
            )
        elif self.network == "resnet18":
            networks.load_imagenet(model, self.weights)
        return model

    def _file(self, suffix: str, seed: int, *sets: Samples) -> Path:
        start = self.start and fingerprint(self.start.folder / WEIGHTS_NAME).digest
        causes: list[object] = [self.network, self.recipe, self.stages, self.weights, start, seed]
        for samples in sets:
            rows = pd.util.hash_pandas_object(samples.table[["path", "top", "left", "stage"]])
            pixels = samples.pixels(samples.spread(_PIXELS_FINGERPRINTED))
            causes += [rows.to_numpy(), pixels.sum((2, 3), float)]
        return self.work / (step_key(*causes) + suffix)
