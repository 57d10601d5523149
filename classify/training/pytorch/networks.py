"""The networks of the two studies, each with its own preprocessing built in."""

import math
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from classify.data.samples import InputSpec
from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError

RESNET_SIDE = 224
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_FALSE_COLOUR = ("nir", "red", "green")
_HIDDEN = 256
_SIGNATURE_STAGES = 2
_RESNET_WIDTHS = (64, 128, 256, 512)
_LEAST_CNN_SIDE = 16


class Classifier(nn.Module):
    """Pixels to logits and a signature: `prepare`, the `stages` of the body in turn, and `head`.

    If `pooled`, the head sees the mean and spread of every stage; otherwise `finish` of the last.
    With `coarse`, it also sees those of a copy that is so many times smaller.
    """

    def __init__(
        self,
        prepare: nn.Module,
        stages: list[nn.Module],
        finish: nn.Module | None,
        head: nn.Sequential,
        coarse: int = 0,
    ) -> None:
        super().__init__()
        self.coarse = coarse
        self.prepare, self.body, self.finish, self.head = (
            prepare,
            nn.ModuleList(stages),
            finish,
            head,
        )

    def features(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features, signature = self._through_body(values := self.prepare(pixels))
        if self.coarse:
            smaller, _ = self._through_body(nn.functional.avg_pool2d(values, self.coarse))
            features = torch.cat([features, smaller], 1)
        return features, signature

    @staticmethod
    def signatures_in(features: Array) -> Array:
        """Those of a pooled ResNet18, which are among its features."""
        first, second = _RESNET_WIDTHS[:_SIGNATURE_STAGES]
        return np.concatenate([features[..., :first], features[..., 2 * first :][..., :second]], -1)

    def _through_body(self, values: Tensor) -> tuple[Tensor, Tensor]:
        means, pooled = [], []
        for stage in self.body:
            values = stage(values)
            means.append(nn.functional.adaptive_avg_pool2d(values, 1).flatten(1))
            if self.finish is None:
                squares = nn.functional.adaptive_avg_pool2d(values * values, 1).flatten(1)
                pooled += [means[-1], (squares - means[-1] ** 2).clamp(1e-6).sqrt()]
        seen = self.finish(values) if self.finish else torch.cat(pooled, 1)
        return seen, torch.cat(means[:_SIGNATURE_STAGES], 1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        features, signature = self.features(pixels)
        return self.head(features), signature


class _Standardised(nn.Module):
    """Pooled features at a common level, with the same total weight for each stage's."""

    centre: Tensor
    gain: Tensor

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        shares = [torch.full((2 * width,), (2 * width * len(widths)) ** -0.5) for width in widths]
        self.register_buffer("gain", torch.cat(shares))
        self.register_buffer("centre", torch.zeros(2 * sum(widths)))

    def adapt(self, features: Array) -> None:
        values = torch.from_numpy(features).flatten(0, -2).to(self.gain.device)
        self.centre.copy_(values.mean(0))
        self.gain /= values.std(0) + 1e-4

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.centre) * self.gain


class _AsFloats(nn.Module):
    def __init__(self, input_spec: InputSpec) -> None:
        super().__init__()
        self.is_photo = input_spec.is_photo

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.float() / 255 if self.is_photo else pixels


class _AsImageNet(_AsFloats):
    """Three channels from 0 to 1 at 224 px, normalised as ImageNet was."""

    mean: Tensor
    spread: Tensor

    def __init__(self, input_spec: InputSpec) -> None:
        super().__init__(input_spec)
        self.order = [input_spec.bands.index(band) for band in channels("resnet18", input_spec)]
        self.is_index, self.resizes = len(input_spec.bands) == 1, input_spec.side != RESNET_SIDE
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(3, 1, 1))
        self.register_buffer("spread", torch.tensor(_IMAGENET_SPREAD).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        values = super().forward(pixels if self.is_photo else pixels[:, self.order])
        values = (values + 1) / 2 if self.is_index else values
        if self.resizes:
            values = nn.functional.interpolate(values, RESNET_SIDE, mode="bilinear")
        return (values - self.mean) / self.spread


def channels(network: str, input_spec: InputSpec) -> tuple[str, ...]:
    """The band behind each of the network's input channels."""
    if network != "resnet18" or input_spec.is_photo:
        return input_spec.bands
    preferred = [band for band in _FALSE_COLOUR if band in input_spec.bands]
    return (
        (*dict.fromkeys([*preferred, *input_spec.bands]),)[:3]
        if len(input_spec.bands) > 2
        else (input_spec.bands[::-1] * 3)[:3]
    )


def build(
    network: str,
    input_spec: InputSpec,
    stages: int,
    pooled: bool = False,
    depth: int = 2,
    coarse: int = 0,
) -> Classifier:
    """A network with fresh weights. A pooled ResNet18 keeps its first `depth` stages."""
    if network == "resnet18":
        return _resnet18(input_spec, stages, depth if pooled else None, coarse)
    bands, side = len(input_spec.bands), input_spec.side
    body: list[nn.Module] = [nn.AdaptiveAvgPool2d(1) if network == "mean" else nn.Identity()]
    features = bands if network == "mean" else bands * side**2
    if network == "cnn":
        if side < _LEAST_CNN_SIDE:
            raise InputError(f"The CNN needs patches of {_LEAST_CNN_SIDE} px or more. Tile again.")
        body = [_block(bands, 32, pooled), _block(32, 64, pooled)]
        features = 64 * (((side - 4) // 2 - 4) // 2) ** 2
    dropout = [nn.Dropout(0.5)] if network == "cnn" else []
    head = [nn.Linear(features, _HIDDEN), nn.ReLU(), *dropout, nn.Linear(_HIDDEN, stages)]
    if pooled:
        head = [nn.Linear(2 * (32 + 64), stages)]
    model = Classifier(
        _AsFloats(input_spec), body, None if pooled else nn.Flatten(), nn.Sequential(*head)
    )
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer.bias is not None:
            limit = math.sqrt(3 / layer.weight[0].numel())  # LeCun uniform
            nn.init.uniform_(layer.weight, -limit, limit)
            nn.init.zeros_(layer.bias)
    return model


def _block(inputs: int, filters: int, pooled: bool) -> nn.Module:
    first, second = nn.Conv2d(inputs, filters, 3), nn.Conv2d(filters, filters, 3)
    if pooled:
        layers = [first, nn.BatchNorm2d(filters), nn.ReLU(True), second, nn.BatchNorm2d(filters)]
        return nn.Sequential(*layers, nn.ReLU(True), nn.MaxPool2d(2))
    return nn.Sequential(
        first, nn.ReLU(True), second, nn.ReLU(True), nn.MaxPool2d(2), nn.Dropout(0.25)
    )


def _resnet18(input_spec: InputSpec, stages: int, depth: int | None, coarse: int) -> Classifier:
    from torchvision.models import resnet18

    net = resnet18()
    # Pooling before the ReLU gives the same values from a quarter of the work.
    stem = OrderedDict(
        conv1=net.conv1, bn1=net.bn1, pool=net.maxpool, relu=net.relu, layer1=net.layer1
    )
    body: list[nn.Module] = [nn.Sequential(stem)]
    body += [
        nn.Sequential(OrderedDict({name: getattr(net, name)}))
        for name in ("layer2", "layer3", "layer4")
    ]
    if depth:  # later stages know ImageNet's objects, and did not help with crops
        widths = _RESNET_WIDTHS[:depth] * (2 if coarse else 1)
        last = nn.Linear(2 * sum(widths), stages)
        for start in last.parameters():
            nn.init.zeros_(start)
        return Classifier(
            _AsImageNet(input_spec),
            body[:depth],
            None,
            nn.Sequential(_Standardised(widths), last),
            coarse,
        )
    head = [nn.Linear(512, _HIDDEN), nn.ReLU(), nn.Dropout(0.3), nn.Linear(_HIDDEN, stages)]
    return Classifier(
        _AsImageNet(input_spec),
        body,
        nn.Sequential(net.avgpool, nn.Flatten()),
        nn.Sequential(*head),
    )


def load_trained(model: Classifier, path: Path, places: Sequence[int]) -> None:
    """Start from a saved model, whose stages have these `places` among the new ones."""
    last, state = f"head.{len(model.head) - 1}", model.state_dict()
    try:
        saved = load_file(path)
        for name in (f"{last}.weight", f"{last}.bias"):
            rows = saved[name].mean(0).expand_as(state[name]).clone()
            rows[list(places)] = saved[name]
            saved[name] = rows
        model.load_state_dict(saved)
    except (OSError, SafetensorError, RuntimeError, KeyError) as error:
        raise InputError(f"{path} is missing or damaged. Copy or train the model again.") from error


def load_imagenet(model: Classifier, weights: str) -> None:
    """Load ResNet18's body from a safetensors file, or from the Hugging Face hub by name."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    path = Path(weights)
    try:
        if not path.is_file():
            # The cache first, or every fold would ask the hub again.
            kept = try_to_load_from_cache(weights, "model.safetensors")
            path = Path(
                kept if isinstance(kept, str) else hf_hub_download(weights, "model.safetensors")
            )
    except Exception as error:  # the hub's client raises many kinds, of several libraries
        raise InputError(
            f"The ImageNet weights '{weights}' are no file and could not be downloaded, and "
            "training from nothing would give a poor model. Go online, or fetch model.safetensors "
            "of timm/resnet18.tv_in1k from huggingface.co and give it with --weights."
        ) from error
    try:
        tensors = load_file(path)
        for stage in model.body:
            wanted = stage.state_dict()
            stage.load_state_dict({name: tensors[name] for name in tensors if name in wanted})
    except (SafetensorError, RuntimeError) as error:
        raise InputError(
            f"{path} does not hold ResNet18's weights as safetensors. Give --weights such a file."
        ) from error
