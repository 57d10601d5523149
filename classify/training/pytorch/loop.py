"""The one training loop."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from classify.model.confidence import Scores
from classify.model.graphs import Scorer
from classify.training.pytorch import checkpoint
from classify.training.pytorch.checkpoint import History
from classify.training.pytorch.datasets import Dataset
from classify.training.pytorch.networks import Classifier
from classify.training.recipes import Phase, Recipe
from sequoia_proc.arrays import Array
from sequoia_proc.runs.progress import progress

_WARM_UP = 0.15


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def torch_scorer(model: Classifier) -> Scorer:
    device = next(model.parameters()).device

    @torch.inference_mode()
    def scorer(pixels: Array) -> Scores:
        logits, signatures = model.eval()(torch.from_numpy(pixels).to(device))
        return Scores(logits.cpu().numpy(), signatures.cpu().numpy())

    return scorer


def fit(
    model: nn.Module,
    recipe: Recipe,
    dataset: Dataset,
    seed: int,
    saved: Path,
    check: Callable[[], float] | None = None,
    label: str = "Training",
    adapting: bool = False,
) -> History:
    """Train a classifier or a head in place, going on from the checkpoint `saved` if there is one.

    Every epoch is seeded by its number, so a resumed run ends where an unbroken one would.
    """
    device = next(model.parameters()).device
    loss_of = _Loss(model, recipe, dataset.targets, adapting)
    history = checkpoint.history_in(saved)
    batches = math.ceil((recipe.draws or len(dataset.targets)) / recipe.batch)
    left = sum(phase.epochs for phase in recipe.phases) - len(history)
    with progress(f"{label} on {device.type}", left * batches) as step:
        for number, phase in enumerate(recipe.phases):
            if isinstance(model, Classifier):
                model.body.requires_grad_(not phase.head_only)
            optimiser = _optimiser(model, recipe, phase)
            if history and history[-1]["phase"] == number:
                checkpoint.restore(saved, model, optimiser)
            while not _is_over(phase, number, history):
                rng = np.random.default_rng([seed, len(history)])
                torch.manual_seed(int(rng.integers(2**31)))
                done = sum(epoch["phase"] == number for epoch in history)
                losses = []
                model.train()
                for batch, rows in enumerate(
                    np.split(_order(dataset, recipe, rng), np.arange(1, batches) * recipe.batch)
                ):
                    through = (done + (batch + 0.5) / batches) / phase.epochs
                    optimiser.param_groups[0]["lr"] = phase.rate * (
                        _one_cycle(through) if recipe.one_cycle else 1
                    )
                    loss = loss_of(dataset.inputs(rows, rng), dataset.targets[rows])
                    optimiser.zero_grad()
                    loss.backward()  # type: ignore[no-untyped-call]
                    optimiser.step()
                    losses += [loss.item()] * len(rows)
                    step()
                history.append({"phase": number, "loss": float(np.mean(losses))})
                if check:
                    history[-1]["validation_accuracy"] = check()
                checkpoint.save(saved, model, optimiser, history)
    model.eval()
    return history


def _optimiser(model: nn.Module, recipe: Recipe, phase: Phase) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if recipe.optimiser == "adadelta":
        return torch.optim.Adadelta(trained, phase.rate, rho=0.95, eps=1e-7)
    return torch.optim.AdamW(trained, phase.rate, weight_decay=recipe.weight_decay, fused=True)


def _is_over(phase: Phase, number: int, history: History) -> bool:
    losses = [epoch["loss"] for epoch in history if epoch["phase"] == number]
    if len(losses) >= phase.epochs or (history and history[-1]["phase"] > number):
        return True
    return bool(phase.patience and losses and len(losses) - 1 - np.argmin(losses) >= phase.patience)


def _one_cycle(through: float) -> float:
    """A function of progress alone, unlike PyTorch's schedulers, so resuming needs no state."""
    return min(through / _WARM_UP, (1 + math.cos(math.pi * through)) / 2)


def _order(dataset: Dataset, recipe: Recipe, rng: np.random.Generator) -> Array:
    if recipe.draws is None:
        return rng.permutation(len(dataset.targets))
    rarity = 1 / np.bincount(dataset.targets)[dataset.targets]
    return rng.choice(len(rarity), recipe.draws, p=rarity / rarity.sum())


class _Loss:
    """Cross-entropy, with the recipe's soft targets and penalty."""

    def __init__(self, model: nn.Module, recipe: Recipe, targets: Array, adapting: bool) -> None:
        self._model, self._penalty = model, recipe.penalty
        self._last = [layer for layer in model.modules() if isinstance(layer, nn.Linear)][-1].weight
        self._start, device = self._last.detach().clone(), self._last.device
        stages = torch.arange(len(self._last), device=device)
        # When adapting, stages that the new images lack are left as they were, not trained away.
        self._used = torch.from_numpy(np.unique(targets)).to(device) if adapting else stages
        beside = ((stages[:, None] - self._used).abs() == 1) * (recipe.neighbour_share / 2)
        self._soft = beside + (stages[:, None] == self._used) * (1 - beside.sum(1, keepdim=True))
        # Mixed precision pays where the hardware has bfloat16, which needs no loss scaling.
        self._mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(
            including_emulation=False
        )

    def __call__(self, inputs: Array, targets: Array) -> Tensor:
        device = self._last.device
        with torch.autocast("cuda", torch.bfloat16) if self._mixed else nullcontext():
            answer = self._model(torch.from_numpy(inputs).to(device))
        logits = (answer[0] if isinstance(answer, tuple) else answer).float()[:, self._used]
        loss = nn.functional.cross_entropy(logits, self._soft[torch.from_numpy(targets).to(device)])
        return loss + self._penalty * (self._last - self._start).square().sum()
