"""Running a network: a saved ONNX graph, or any other function of pixels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from classify.data.samples import Samples
from classify.model.confidence import Scores
from sequoia_proc.arrays import Array
from sequoia_proc.runs.batch import run_all

_VALUES_PER_BATCH = 40_000

type Scorer = Callable[[Array], Scores]


def lead(logits: Array) -> Array:
    """How far the best stage is ahead of the second."""
    return np.asarray(np.diff(np.sort(logits)[:, -2:])[:, 0])


@dataclass(frozen=True)
class Graphs:
    """If there is a `quick` 8-bit graph, it answers, and `exact` redoes its close calls."""

    exact: bytes
    quick: bytes | None = None
    close_call: float | None = None

    def scorer(self) -> Scorer:
        exact = _onnx_scorer(self.exact)
        if self.quick is None:
            return exact
        quick = _onnx_scorer(self.quick)

        def both(pixels: Array) -> Scores:
            found = quick(pixels)
            if (close := lead(found.logits) < (self.close_call or 0)).any():
                found.logits[close] = exact(pixels[close]).logits
            return found

        return both


def _onnx_scorer(graph: bytes) -> Scorer:
    """From bytes, so that a model cannot name other files to be read."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # small batches side by side stay in each core's cache
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda pixels: Scores(*session.run(None, {"pixels": pixels}))


def score(
    samples: Samples, scorer: Scorer, workers: int | None = None, label: str | None = "Predicting"
) -> Scores:
    """The one prediction path, for a network in training and for a saved graph alike."""
    size = max(1, _VALUES_PER_BATCH // samples.input_spec.side**2)
    chunks = np.array_split(np.arange(len(samples)), -(-len(samples) // (16 * size)))

    def run(rows: Array) -> Scores:
        pixels = samples.pixels(rows)
        return Scores.joined([scorer(pixels[i : i + size]) for i in range(0, len(rows), size)])

    return Scores.joined(run_all(run, chunks, label, workers))
