"""A trained network as an ONNX graph, and as a quicker one in 8 bits where that pays."""

import logging

import numpy as np
import torch
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static
from torch import nn

from classify.data.samples import Samples, Scratch
from classify.model.graphs import Graphs, lead, score
from classify.training.pytorch.networks import Classifier
from sequoia_proc.arrays import Array

_LEAST_AGREEMENT = 0.998  # so that 99.5 % holds on other samples
_LEAST_CHECKED = 200  # fewer samples cannot show an agreement that high
_MOST_CHECKED = 2000
_MOST_REDONE = 0.25


class _Examples(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, samples: Samples) -> None:
        count = 24 if samples.input_spec.is_photo else 512  # every layer's output of each is kept
        self._rows = iter(samples.spread(count).tolist())
        self._samples = samples

    def get_next(self) -> dict[str, Array] | None:
        row = next(self._rows, None)
        return None if row is None else {"pixels": self._samples.pixels(np.array([row]))}


def export(model: Classifier, trained_on: Samples, checked_on: Samples) -> Graphs:
    exact = _onnx_graph(model, trained_on)
    has_convolutions = any(isinstance(layer, nn.Conv2d) for layer in model.modules())
    if not has_convolutions or len(checked_on) < _LEAST_CHECKED:
        return Graphs(exact)
    small = _quantised(exact, trained_on)
    checked = checked_on.take(checked_on.spread(_MOST_CHECKED))
    first, second = (
        score(checked, Graphs(graph).scorer(), label=None).logits for graph in (exact, small)
    )
    # As few close calls as will do: the exact graph takes longer over each than the quick one.
    for close_call in np.quantile(np.ptp(first - second, axis=1), (0, 0.25, 0.5, 0.85)).tolist():
        redone = lead(second) < close_call
        agreement = (redone | (first.argmax(1) == second.argmax(1))).mean()
        if agreement >= _LEAST_AGREEMENT and redone.mean() <= _MOST_REDONE:
            return Graphs(exact, small, close_call)
    return Graphs(exact)


def _onnx_graph(model: Classifier, samples: Samples) -> bytes:
    program = torch.onnx.export(
        model.to("cpu", memory_format=torch.contiguous_format).eval(),  # type: ignore[call-overload]
        (torch.from_numpy(samples.pixels(np.zeros(2, int))),),  # a batch of 1 would be fixed as 1
        input_names=["pixels"],
        output_names=["logits", "signatures"],
        dynamic_shapes=({0: "batch"},),
        verbose=False,
    )
    assert program is not None
    proto = program.model_proto
    # These hold stack traces, with the paths of the machine that trained the model.
    for part in (proto.graph, *proto.graph.node, *proto.graph.value_info):
        del part.metadata_props[:]
    return bytes(proto.SerializeToString())


def _quantised(graph: bytes, samples: Samples) -> bytes:
    scratch = Scratch()
    source, target = scratch.path / "exact.onnx", scratch.path / "small.onnx"
    source.write_bytes(graph)
    logging.disable(logging.WARNING)  # it advises, on the root logger, a step that we do not need
    try:
        quantize_static(
            source,
            target,
            _Examples(samples),
            QuantFormat.QDQ,
            op_types_to_quantize=["Conv", "Gemm", "MaxPool", "Add", "Relu"],
            per_channel=True,
            reduce_range=True,  # without VNNI, full-range products can overflow
            activation_type=QuantType.QUInt8,
        )
    finally:
        logging.disable(logging.NOTSET)
    return target.read_bytes()
