"""The one training loop."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from classify.learning import checkpoint
from classify.learning.augment import augmented
from classify.learning.checkpoint import History
from classify.learning.networks import Classifier
from classify.model import Scorer, score
from classify.recipes import Phase, Recipe
from classify.samples import Samples
from sequoia_proc.arrays import Array
from sequoia_proc.progress import progress


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def torch_scorer(model: Classifier) -> Scorer:
    device = next(model.parameters()).device

    @torch.inference_mode()
    def scorer(pixels: Array) -> Array:
        logits = model.eval()(torch.from_numpy(pixels).to(device))
        return np.asarray(logits.softmax(1).cpu().numpy())

    return scorer


@dataclass(frozen=True, eq=False)
class Lesson:
    """Samples and the number of each one's stage."""

    samples: Samples
    targets: Array


def fit(
    model: Classifier,
    recipe: Recipe,
    lesson: Lesson,
    seed: int,
    saved: Path,
    watched: Lesson | None = None,
    label: str = "Training",
) -> History:
    """Train in place, going on from the checkpoint `saved` if there is one.

    Every epoch is seeded by its number, so a resumed run ends where an unbroken one would.
    """
    device = best_device()
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    history = checkpoint.history_in(saved)
    batches = math.ceil(len(lesson.targets) / recipe.batch)
    left = sum(phase.epochs for phase in recipe.phases) - len(history)
    with progress(f"{label} on {device.type}", left * batches) as step:
        for number, phase in enumerate(recipe.phases):
            model.body.requires_grad_(not phase.head_only)
            optimiser = _optimiser(model, recipe, phase)
            if history and history[-1]["phase"] == number:
                checkpoint.restore(saved, model, optimiser)
            while not _is_over(phase, number, history):
                rng = np.random.default_rng([seed, len(history)])
                torch.manual_seed(int(rng.integers(2**31)))
                loss = _epoch(model, optimiser, recipe, lesson, rng, step)
                history.append({"phase": number, "loss": loss})
                if watched:
                    guesses = score(watched.samples, torch_scorer(model), 1, None).argmax(1)
                    history[-1]["validation_accuracy"] = float((guesses == watched.targets).mean())
                checkpoint.save(saved, model, optimiser, history)
    model.eval()
    return history


def _optimiser(model: Classifier, recipe: Recipe, phase: Phase) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    if recipe.optimiser == "adadelta":
        return torch.optim.Adadelta(trained, phase.rate, rho=0.95, eps=1e-7)
    return torch.optim.AdamW(trained, phase.rate, weight_decay=recipe.weight_decay, fused=True)


def _is_over(phase: Phase, number: int, history: History) -> bool:
    losses = [epoch["loss"] for epoch in history if epoch["phase"] == number]
    if len(losses) >= phase.epochs or (history and history[-1]["phase"] > number):
        return True
    return bool(phase.patience and losses and len(losses) - 1 - np.argmin(losses) >= phase.patience)


def _epoch(
    model: Classifier,
    optimiser: torch.optim.Optimizer,
    recipe: Recipe,
    lesson: Lesson,
    rng: np.random.Generator,
    step: Callable[[], None],
) -> float:
    device = next(model.parameters()).device
    # Half precision is faster only where the hardware has bfloat16, which needs no loss scaling.
    mixed = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    order, total = rng.permutation(len(lesson.targets)), 0.0
    model.train()
    for start in range(0, len(order), recipe.batch):
        rows = order[start : start + recipe.batch]
        pixels = augmented(lesson.samples.pixels(rows), recipe.augmentations, rng)
        with torch.autocast("cuda", torch.bfloat16) if mixed else nullcontext():
            logits = model(torch.from_numpy(pixels).to(device))
            loss = nn.functional.cross_entropy(
                logits, torch.from_numpy(lesson.targets[rows]).to(device)
            )
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        total += loss.item() * len(rows)
        step()
    return total / len(order)
