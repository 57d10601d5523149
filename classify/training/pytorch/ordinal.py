"""Using the order of the stages in a linear head."""

import numpy as np
import torch
from torch import nn

from sequoia_proc.arrays import Array

_RIDGE = 1e-3
_UNSEEN_VARIANCE = 0.2  # in stages squared: what a new field adds to the error on known ones


@torch.no_grad()
def add_order(head: nn.Sequential, features: Array, targets: Array) -> None:
    """Add to each stage's logit how near it is to a regression of the stage's number.

    The regression has one weight for each feature where the classifier has one for each stage, so
    it learns less of what is peculiar to a plot. The sum is still one linear layer.
    """
    last = head[-1]
    assert isinstance(last, nn.Linear)
    inputs = (
        head[:-1](torch.from_numpy(features).to(last.weight.device)).cpu().numpy().astype(float)
    )
    centre = inputs.mean(0)
    inputs -= centre
    spread = inputs.T @ inputs / len(inputs) + _RIDGE * np.eye(len(centre))
    weights = np.linalg.solve(spread, inputs.T @ targets / len(inputs))
    fitted = inputs @ weights
    gain = fitted @ targets / (fitted @ fitted + 1e-12)  # undoes the ridge's shrinking
    variance = np.var(targets - gain * fitted) + _UNSEEN_VARIANCE
    level, numbers = targets.mean() - gain * centre @ weights, np.arange(last.out_features)
    # -(estimate - number)² / (2 variance), less the part that all stages share
    last.weight.add_(last.weight.new_tensor(np.outer(numbers, gain * weights) / variance))
    last.bias.add_(last.bias.new_tensor((level * numbers - numbers**2 / 2) / variance))
