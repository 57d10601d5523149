"""The options that `train`, `evaluate` and `altitude_study` share. Free of heavy imports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, get_args

from classify.constants import (
    DEFAULT_RECIPE,
    IMAGENET_WEIGHTS,
    SEED,
    Network,
    RecipeName,
    SplitKind,
)
from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import InputError


class TrainingOptions(TypedDict, total=False):
    """The options of `train`, `evaluate` and `altitude_study`.

    Attributes:
        labels: A table of stages and groups. By default, `labels.csv` in the data.
        group: The column whose values are held out whole. By default, the coarsest.
        where: Use only the images with these values, given as `COLUMN=VALUE` or a mapping.
        stages: The stages in their order of growth.
        network: `cnn`, `resnet18`, `mean` or `flat`. By default, `cnn`, or `resnet18` for photos.
        recipe: `robust` (the default), or `paper` for the published method.
        split: `group` (the default), or the rice study's optimistic `random`.
        epochs: For each phase of the recipe, for a quick trial.
        weights: ResNet18's ImageNet weights: a name on the Hugging Face hub, or a safetensors file.
        seed: For all that is random.
        bands: The names of the bands of other programs' rasters that do not state them.
        force: Also replace results that you have changed.
    """

    labels: PathLike | None
    group: str | None
    where: Sequence[str] | Mapping[str, str]
    stages: str | Sequence[str] | None
    network: Network | None
    recipe: RecipeName
    split: SplitKind
    epochs: int | None
    weights: str
    seed: int
    bands: BandNames
    force: bool


@dataclass(frozen=True)
class Settings:
    """`TrainingOptions` with their defaults."""

    labels: PathLike | None = None
    group: str | None = None
    where: Sequence[str] | Mapping[str, str] = ()
    stages: str | Sequence[str] | None = None
    network: Network | None = None
    recipe: RecipeName = DEFAULT_RECIPE
    split: SplitKind = "group"
    epochs: int | None = None
    weights: str = IMAGENET_WEIGHTS
    seed: int = SEED
    bands: BandNames = None
    force: bool = False

    def __post_init__(self) -> None:
        for name, choices in (("network", Network), ("recipe", RecipeName), ("split", SplitKind)):
            if getattr(self, name) not in (None, *get_args(choices)):
                raise InputError(f"{name} must be one of {', '.join(get_args(choices))}.")
