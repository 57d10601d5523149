"""How a network is trained, as data for the one training loop."""

from dataclasses import dataclass, replace
from typing import Literal

from classify.constants import Network, RecipeName
from classify.data.samples import InputSpec


@dataclass(frozen=True)
class Phase:
    """`patience` is how many epochs the training loss may fail to fall before the phase ends."""

    epochs: int
    rate: float
    head_only: bool = False
    patience: int | None = None


@dataclass(frozen=True)
class Recipe:
    """One of `folds` is held out for the score, and with `validates` another to watch. A recipe
    that `refits` is scored on every fold, and its saved model is trained on all the data.

    `pooled` puts one linear layer on the mean and spread of each stage's filters, in place of the
    study's head. With `frozen_views`, only that layer learns, from so many augmented views of each
    sample. `draws` sets an epoch to that many samples, drawn evenly from the stages.
    `neighbour_share` of each target goes to the stages next to it, and `penalty` pulls the last
    layer's weights to where they started. `ordinal` adds a regression on the stages' order.
    `coarse` adds the features of a copy so many times smaller, which change less with the height.
    """

    optimiser: Literal["adadelta", "adamw"]
    phases: tuple[Phase, ...]
    folds: int
    validates: bool = False
    refits: bool = False
    pooled: bool = False
    depth: int = 2
    coarse: int = 0
    frozen_views: int = 0
    ordinal: bool = False
    draws: int | None = None
    one_cycle: bool = False
    neighbour_share: float = 0.0
    penalty: float = 0.0
    weight_decay: float = 0.0
    augmentations: tuple[str, ...] = ()
    batch: int = 32


_RICE_STUDY = Recipe("adadelta", (Phase(50, 1.0, patience=3),), folds=5)
_RGB_STUDY = Recipe(
    "adamw",
    (Phase(7, 1e-3, head_only=True), Phase(3, 1e-4)),
    folds=7,
    validates=True,
    weight_decay=1e-4,
    augmentations=("mirror", "lean"),
)
_ROBUST_PATCHES = Recipe(
    "adamw",
    (Phase(6, 3e-3),),
    folds=3,
    refits=True,
    pooled=True,
    draws=2048,
    one_cycle=True,
    neighbour_share=0.1,
    weight_decay=0.01,
    augmentations=("turn", "mirror", "other_water", "shift_level", "soften", "grain"),
)
_ROBUST_RESNET = Recipe(
    "adamw",
    (Phase(20, 0.1),),
    folds=7,
    refits=True,
    pooled=True,
    coarse=4,
    frozen_views=8,
    one_cycle=True,
    ordinal=True,
    penalty=2e-4,
    augmentations=("turn", "mirror", "shift_level", "soften", "haze"),
    batch=128,
)
_ROBUST_BASELINE = replace(_ROBUST_PATCHES, pooled=False)
RECIPES: dict[tuple[RecipeName, Network], Recipe] = {
    ("robust", "cnn"): _ROBUST_PATCHES,
    ("robust", "mean"): _ROBUST_BASELINE,
    ("robust", "flat"): _ROBUST_BASELINE,
    ("robust", "resnet18"): _ROBUST_RESNET,
    ("paper", "cnn"): _RICE_STUDY,
    ("paper", "mean"): _RICE_STUDY,
    ("paper", "flat"): _RICE_STUDY,
    ("paper", "resnet18"): _RGB_STUDY,
}


_FOR_NDVI_ONLY = ("other_water", "grain")


def recipe_for(name: RecipeName, network: Network, input_spec: InputSpec) -> Recipe:
    recipe = RECIPES[name, network]
    if input_spec.bands == ("ndvi",):
        return recipe
    suited = [change for change in recipe.augmentations if change not in _FOR_NDVI_ONLY]
    return replace(recipe, augmentations=tuple(suited))


def default_network(input_spec: InputSpec) -> Network:
    return "resnet18" if input_spec.is_photo else "cnn"
