"""The options that `train`, `evaluate` and `altitude_study` share. Free of heavy imports."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, get_args

from classify.choices import DEFAULT_RECIPE, IMAGENET_WEIGHTS, SEED, Network, RecipeName, SplitKind
from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import InputError


class TrainingOptions(TypedDict, total=False):
    """The fields of `Settings`, as keyword arguments."""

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
    """Each field is the command-line option of the same name; see docs/commands.md."""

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
