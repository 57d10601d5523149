"""The named choices of the public functions. Free of heavy imports, so `--help` is quick."""

from typing import Literal

Network = Literal["cnn", "resnet18", "mean", "flat"]
RecipeName = Literal["robust", "paper"]
SplitKind = Literal["group", "random"]

DEFAULT_RECIPE: RecipeName = "robust"
SEED = 42
IMAGENET_WEIGHTS = "timm/resnet18.tv_in1k"
