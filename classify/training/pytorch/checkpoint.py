"""The state of a training run after an epoch, as tensors and JSON and never as a pickle."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.optim import Optimizer

from sequoia_proc.io.files import whole_file

type History = list[dict[str, Any]]


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    return {name: value.cpu().contiguous() for name, value in model.state_dict().items()}


def save(path: Path, model: nn.Module, optimiser: Optimizer, history: History) -> None:
    tensors = {f"model/{name}": value for name, value in weights_of(model).items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value.cpu().contiguous() for name, value in state.items()}
    with whole_file(path) as partial:
        save_file(tensors, partial, {"history": json.dumps(history)})


def history_in(path: Path) -> History:
    """The epochs done so far; none if there is no sound checkpoint."""
    try:
        with safe_open(path, "pt") as file:
            history: History = json.loads(file.metadata()["history"])
    except OSError, SafetensorError:
        return []
    return history


def restore(path: Path, model: nn.Module, optimiser: Optimizer) -> None:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in load_file(path).items():
        owner, _, name = key.partition("/")
        parts[owner][name] = value.clone()  # off the mapped file, which is about to be replaced
    model.load_state_dict(parts.pop("model"))
    state = {int(number): values for number, values in parts.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    # A fused optimiser walks a parameter and its moments through memory side by side, so they
    # must share a layout. The file's is contiguous, and that of a convolution is channels-last.
    for parameter, moments in optimiser.state.items():
        for name, moment in moments.items():
            if moment.shape == parameter.shape:
                moments[name] = torch.empty_like(parameter).copy_(moment)
