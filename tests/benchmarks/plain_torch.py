"""What a plain PyTorch script of the same model does: the yardstick for `classify`.

plain_torch.py patches|photos|train|train_patches DATA MODEL
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms

NORMALISED = [
    transforms.ToTensor(),
    transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
]


def resnet(stages):
    net = models.resnet18()
    net.fc = nn.Sequential(nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, stages))
    return net


def loader(folder, *augmentations):
    steps = transforms.Compose([transforms.Resize((224, 224)), *augmentations, *NORMALISED])
    return DataLoader(datasets.ImageFolder(folder, steps), 32, bool(augmentations), num_workers=2)


def cnn():
    def block(inputs, filters):
        convolutions = nn.Conv2d(inputs, filters, 3), nn.Conv2d(filters, filters, 3)
        return [convolutions[0], nn.ReLU(), convolutions[1], nn.ReLU(), nn.MaxPool2d(2)]

    head = [nn.Flatten(), nn.Linear(5184, 256), nn.ReLU(), nn.Linear(256, 5)]
    return nn.Sequential(*block(1, 32), *block(32, 64), *head)


def train_patches(data, model):
    """One epoch on four fifths of the patches. Its labels do not matter to the time."""
    net, pixels = cnn(), torch.from_numpy(np.nan_to_num(np.load(data / "patches.npy")))
    optimiser = torch.optim.Adadelta(net.parameters())
    for batch in pixels[: len(pixels) * 4 // 5].split(32):
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(batch), torch.arange(len(batch)) % 5).backward()
        optimiser.step()


def patches(data, model):
    net = cnn().eval()
    saved = load_file(model / "weights.safetensors")
    net.load_state_dict(
        dict(zip(net.state_dict(), map(saved.get, sorted(saved, key=layer_order)), strict=True))
    )
    with torch.no_grad():
        batches = torch.from_numpy(np.nan_to_num(np.load(data / "patches.npy"))).split(64)
        np.savetxt(model / "plain.csv", torch.cat([net(batch).softmax(1) for batch in batches]))


def layer_order(name):
    return name.rpartition(".")[0], name.endswith("bias")


def photos(data, model):
    net = resnet(2).eval()
    with torch.no_grad():
        np.savetxt(model / "plain.csv", torch.cat([net(x).softmax(1) for x, _ in loader(data)]))


def train(data, model):
    net = resnet(2).train()
    batches = loader(data, transforms.RandomHorizontalFlip(), transforms.RandomRotation(15))
    for epochs, rate, part in ((7, 1e-3, net.fc), (3, 1e-4, net)):
        net.requires_grad_(False)
        optimiser = torch.optim.AdamW(part.requires_grad_().parameters(), rate, weight_decay=1e-4)
        for _ in range(epochs):
            for x, y in batches:
                optimiser.zero_grad()
                nn.functional.cross_entropy(net(x), y).backward()
                optimiser.step()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
