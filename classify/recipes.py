"""How a network is trained, as data for the one training loop."""

from dataclasses import dataclass
from typing import Literal

from classify.choices import Network, RecipeName
from classify.samples import Look


@dataclass(frozen=True)
class Phase:
    """`patience` is how many epochs the training loss may fail to fall before the phase ends."""

    epochs: int
    rate: float
    head_only: bool = False
    patience: int | None = None


@dataclass(frozen=True)
class Recipe:
    """One fold of `folds` is held out for the score, and with `validates` another to watch."""

    optimiser: Literal["adadelta", "adamw"]
    phases: tuple[Phase, ...]
    folds: int
    validates: bool = False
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
RECIPES: dict[tuple[RecipeName, Network], Recipe] = {
    ("paper", "cnn"): _RICE_STUDY,
    ("paper", "mean"): _RICE_STUDY,
    ("paper", "flat"): _RICE_STUDY,
    ("paper", "resnet18"): _RGB_STUDY,
}


def default_network(look: Look) -> Network:
    return "resnet18" if look.is_photo else "cnn"
