"""Random changes to one training sample of (row, column, band), named by recipes."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sequoia_proc.arrays import Array

Augmentation = Callable[[Array, np.random.Generator], Array]


def mirror(image: Array, rng: np.random.Generator) -> Array:
    return image[:, ::-1] if rng.random() < 0.5 else image


def lean(image: Array, rng: np.random.Generator) -> Array:
    """Up to 15° either way with black corners, as torchvision's RandomRotation does it."""
    side = image.shape[0]
    turn = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, rng.uniform(-15, 15), 1)
    return cv2.warpAffine(image, turn, (side, side), flags=cv2.INTER_NEAREST)


AUGMENTATIONS: dict[str, Augmentation] = {change.__name__: change for change in (mirror, lean)}


def augmented(batch: Array, names: Sequence[str], rng: np.random.Generator) -> Array:
    """Change a batch of (sample, band, row, column) in place."""
    for sample in np.moveaxis(batch, 1, -1) if names else ():
        image = sample.copy()
        for name in names:
            image = AUGMENTATIONS[name](np.ascontiguousarray(image), rng).reshape(sample.shape)
        sample[:] = image
    return batch
