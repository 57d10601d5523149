"""Everything that needs PyTorch, which is the `train` extra."""

from importlib.util import find_spec

from sequoia_proc.errors import InputError

if not all(
    map(find_spec, ("torch", "torchvision", "sklearn", "onnx", "onnxscript", "safetensors"))
):
    raise InputError(
        "Training needs PyTorch, which is not installed. In the project's folder, run: "
        'pip install ".[train]"'
    )
