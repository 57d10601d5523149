"""The networks of the two studies, each with its own preprocessing built in."""

import math
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from classify.samples import Look
from sequoia_proc.errors import InputError

RESNET_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FALSE_COLOUR = ("nir", "red", "green")
_HIDDEN = 256
_LEAST_CNN_SIDE = 16


class Classifier(nn.Module):
    """Samples' pixels to one logit for each stage: `prepare`, then `body`, then `head`."""

    def __init__(self, prepare: nn.Module, body: nn.Module, head: nn.Sequential) -> None:
        super().__init__()
        self.prepare, self.body, self.head = prepare, body, head

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.head(self.body(self.prepare(pixels)))
        return logits


class _AsFloats(nn.Module):
    def __init__(self, look: Look) -> None:
        super().__init__()
        self.is_photo = look.is_photo

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float() / 255 if self.is_photo else pixels


class _AsImageNet(_AsFloats):
    """Three channels from 0 to 1 at 224 px, normalised as ImageNet was."""

    mean: Tensor
    spread: Tensor

    def __init__(self, look: Look) -> None:
        super().__init__(look)
        self.order = [look.bands.index(band) for band in channels("resnet18", look)]
        self.is_index, self.resizes = len(look.bands) == 1, look.side != RESNET_SIDE
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor(_IMAGENET_SPREAD).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        values = super().forward(pixels if self.is_photo else pixels[:, self.order])
        values = (values + 1) / 2 if self.is_index else values
        if self.resizes:
            values = nn.functional.interpolate(values, RESNET_SIDE, mode="bilinear")
        return (values - self.mean) / self.spread


def channels(network: str, look: Look) -> tuple[str, ...]:
    """The band behind each of the network's input channels."""
    if network != "resnet18" or look.is_photo:
        return look.bands
    preferred = [band for band in _FALSE_COLOUR if band in look.bands]
    return (
        (*dict.fromkeys([*preferred, *look.bands]),)[:3]
        if len(look.bands) > 2
        else (look.bands[::-1] * 3)[:3]
    )


def build(network: str, look: Look, stages: int) -> Classifier:
    """A network with fresh weights."""
    if network == "resnet18":
        return _resnet18(look, stages)
    bands, side = len(look.bands), look.side
    body: list[nn.Module] = [nn.AdaptiveAvgPool2d(1)] if network == "mean" else []
    features = bands if network == "mean" else bands * side**2
    if network == "cnn":
        if side < _LEAST_CNN_SIDE:
            raise InputError(f"The CNN needs patches of {_LEAST_CNN_SIDE} px or more. Tile again.")
        body = [*_block(bands, 32), *_block(32, 64)]
        features = 64 * (((side - 4) // 2 - 4) // 2) ** 2
    dropout = [nn.Dropout(0.5)] if network == "cnn" else []
    head = [nn.Linear(features, _HIDDEN), nn.ReLU(), *dropout, nn.Linear(_HIDDEN, stages)]
    model = Classifier(_AsFloats(look), nn.Sequential(*body, nn.Flatten()), nn.Sequential(*head))
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            limit = math.sqrt(3 / layer.weight[0].numel())  # LeCun uniform
            nn.init.uniform_(layer.weight, -limit, limit)
            nn.init.zeros_(layer.bias)
    return model


def _block(inputs: int, filters: int) -> list[nn.Module]:
    first, second = nn.Conv2d(inputs, filters, 3), nn.Conv2d(filters, filters, 3)
    # Pooling before the second ReLU gives the same values from a quarter of the work.
    return [first, nn.ReLU(True), second, nn.MaxPool2d(2), nn.ReLU(), nn.Dropout(0.25)]


def _resnet18(look: Look, stages: int) -> Classifier:
    from torchvision.models import resnet18

    body = resnet18()
    body.fc = nn.Identity()
    head = [nn.Linear(512, _HIDDEN), nn.ReLU(), nn.Dropout(0.3), nn.Linear(_HIDDEN, stages)]
    return Classifier(_AsImageNet(look), body, nn.Sequential(*head))


def load_imagenet(model: Classifier, weights: str) -> None:
    """Load ResNet18's body from a safetensors file, or from the Hugging Face hub by name."""
    from huggingface_hub import hf_hub_download

    path = Path(weights)
    try:
        if not path.is_file():
            path = Path(hf_hub_download(weights, "model.safetensors"))
    except Exception as error:  # the hub's client raises many kinds, of several libraries
        raise InputError(
            f"The ImageNet weights '{weights}' are no file and could not be downloaded, and "
            "training from nothing would give a poor model. Go online, or fetch model.safetensors "
            "of timm/resnet18.tv_in1k from huggingface.co and give it with --weights."
        ) from error
    try:
        tensors = {name: value for name, value in load_file(path).items() if name[:3] != "fc."}
        model.body.load_state_dict(tensors)
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold ResNet18's weights as safetensors. Give --weights such a file."
        ) from error
