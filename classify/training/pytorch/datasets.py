"""What the training loop is fed: augmented pixels, or a frozen network's features of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from classify.data.samples import Samples
from classify.training.pytorch.augment import augmented
from classify.training.pytorch.networks import Classifier
from classify.training.recipes import Recipe
from sequoia_proc.arrays import Array
from sequoia_proc.runs.progress import progress

_ENOUGH_VIEWS = 6000
_BATCH = 8


@dataclass(frozen=True, eq=False)
class Dataset:
    """`inputs` gives a batch for some rows; `targets` is the number of each row's stage."""

    inputs: Callable[[Array, np.random.Generator], Array]
    targets: Array


def pixel_dataset(samples: Samples, targets: Array, recipe: Recipe) -> Dataset:
    return Dataset(
        lambda rows, rng: augmented(samples.pixels(rows), recipe.augmentations, rng), targets
    )


class FeatureCache:
    """A frozen body sees each augmented view once, however many folds and epochs then use it."""

    def __init__(self) -> None:
        self._views: dict[tuple[object, ...], Array] = {}

    def features(self, model: Classifier, samples: Samples, recipe: Recipe, seed: int) -> Array:
        """(sample, view, feature). The first view is the sample as it is."""
        views = int(np.clip(_ENOUGH_VIEWS // len(samples), 2, recipe.frozen_views))
        places = samples.table[["_file", "_index"]].to_numpy().tolist()
        keys = [[(seed * bool(view), view, *place) for view in range(views)] for place in places]
        missing = [
            (row, key) for row, views in enumerate(keys) for key in views if key not in self._views
        ]
        device = next(model.parameters()).device
        with progress(f"Features on {device.type}", -(-len(missing) // _BATCH)) as step:
            for start in range(0, len(missing), _BATCH):
                rows, batch_keys = zip(*missing[start : start + _BATCH], strict=True)
                pixels = samples.pixels(np.array(rows))
                for sample, key in zip(pixels, batch_keys, strict=True):
                    if key[1]:
                        augmented(sample[None], recipe.augmentations, np.random.default_rng(key))
                with torch.inference_mode():
                    found, _ = model.eval().features(torch.from_numpy(pixels).to(device))
                self._views.update(zip(batch_keys, found.cpu().numpy(), strict=True))
                step()
        return np.array([[self._views[key] for key in views] for views in keys])


def feature_dataset(features: Array, targets: Array) -> Dataset:
    flat = features.reshape(-1, features.shape[-1])
    return Dataset(lambda rows, _: flat[rows], np.repeat(targets, features.shape[1]))
