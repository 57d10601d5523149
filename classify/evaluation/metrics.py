"""Scores of predictions against labels. Plain NumPy, so that a model is scored without PyTorch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from classify.data.stages import UNKNOWN, Stages, lies_within, midpoint
from sequoia_proc.arrays import Array

_RESAMPLES = 2000

type Metrics = dict[str, Any]


def credited(truth: pd.Series, guess: pd.Series, stages: Stages) -> pd.Series:
    """Guesses in the labels' terms: a BBCH class counts as the wider interval that holds it."""
    wider = [label for label in truth.unique() if label not in stages.names]
    result = guess.copy()
    for stage in stages.names:
        holders = [label for label in wider if lies_within(stage, label)]
        if holders:
            widened = truth.where(truth.isin([*holders, stage]), holders[0])
            result[guess == stage] = widened[guess == stage]
    return result


def interval(right: Array, groups: Array) -> list[float] | None:
    """The 95 % interval of the mean, from drawing whole groups again. None for a single group."""
    number = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(number, right), np.bincount(number)
    if len(sizes) < 2:
        return None
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(sizes), size=len(sizes)) for _ in range(_RESAMPLES))
    means = [sums[drawn].sum() / sizes[drawn].sum() for drawn in draws]
    return [float(value) for value in np.percentile(means, [2.5, 97.5])]


def reliability(confidence: pd.Series, right: Array) -> pd.DataFrame:
    """The mean confidence, the share right and the count in each tenth of confidence."""
    bins = pd.DataFrame({"stated": confidence, "right": right}).groupby(
        (confidence // 0.1).clip(0, 9)
    )
    return bins.mean().assign(count=bins.size())


def calibration_error(confidence: pd.Series, right: Array) -> float | None:
    """Of the samples that were answered."""
    if (bins := reliability(confidence, right)).empty:
        return None
    return float(np.average((bins["stated"] - bins["right"]).abs(), weights=bins["count"]))


def scores(table: pd.DataFrame, right: pd.Series) -> Metrics:
    """Of predictions with their `label` and `group`."""
    answered = table["stage"] != UNKNOWN
    return {
        "samples": len(table),
        "accuracy": float(right.mean()),
        "accuracy_interval": interval(right.to_numpy(float), table["group"].to_numpy(str)),
        "balanced_accuracy": float(right.groupby(table["label"]).mean().mean()),
        "unknown_share": float((table["stage"] == UNKNOWN).mean()),
        "answered_accuracy": float(right[answered].mean()) if answered.any() else None,
        "wrong_stage_share": float(((table["stage"] != UNKNOWN) & ~right).mean()),
    }


def measure(table: pd.DataFrame, stages: Stages) -> Metrics:
    """`table` is of predictions, with `label`, `group` and the trivial guess `baseline` added."""
    truth = table["label"]
    guess = credited(truth, table["best_guess"], stages)
    present = {*truth, *guess}
    names = [name for name in dict.fromkeys([*stages.names, *truth]) if name in present]
    confusion = (
        pd.crosstab(truth, guess).reindex(index=names, columns=names, fill_value=0).to_numpy()
    )
    per_class = _per_class(names, confusion, table.groupby("label")["group"].nunique())
    right = (truth == guess).to_numpy(float)
    true, guessed = stages.numbers(truth), stages.numbers(table["best_guess"])
    steps = np.abs(true - guessed)
    ordered = stages.order_from is not None and (np.minimum(true, guessed) >= 0).all()
    by_flight = table.assign(right=right, guess=guess).groupby(["flight", "label"])["guess"]
    majorities = by_flight.agg(lambda guesses: guesses.mode().iloc[0])
    metrics = scores(table, truth == guess) | {
        "within_one_stage": float((steps <= 1).mean()) if ordered else None,
        "flight_accuracy": float((majorities == majorities.index.get_level_values("label")).mean()),
        "baseline": {
            "method": "the commonest stage in training",
            "accuracy": float((truth == credited(truth, table["baseline"], stages)).mean()),
        },
        "calibration_error": calibration_error(table["confidence"], right),
        "per_class": per_class,
        "confusion": {"labels": names, "matrix": confusion.tolist()},
    }
    first, last = (stages.numbers(table[end]) for end in ("earliest", "latest"))
    if (ranged := (first >= 0) & (true >= 0)).any():
        metrics["range_holds"] = float(((first <= true) & (true <= last))[ranged].mean())
        metrics["range_width"] = float((last - first + 1)[ranged].mean())
    if stages.are_bbch:
        misses = (
            (truth.map(midpoint) - table["best_guess"].map(midpoint)).abs().where(right == 0, 0)
        )
        metrics |= {"bbch_error": float(misses.dropna().mean()), "bbch_gaps": stages.gaps()}
    return metrics


def _per_class(names: Sequence[str], confusion: Array, groups: pd.Series) -> Metrics:
    hits, true, guessed = confusion.diagonal(), confusion.sum(1), confusion.sum(0)
    return {
        name: {
            "precision": hits[n] / guessed[n] if guessed[n] else None,
            "recall": hits[n] / true[n] if true[n] else None,
            "f1": 2 * hits[n] / (true[n] + guessed[n]),
            "support": int(true[n]),
            "groups": int(groups.get(name, 0)),
        }
        for n, name in enumerate(names)
    }
