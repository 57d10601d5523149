"""Random changes to one training sample of (row, column, band), named by recipes."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from sequoia_proc.altitude import resized, seen_from_higher
from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import RGB, Layer, Raster
from sequoia_proc.io.writing import to_bytes

type Augmentation = Callable[[Array, np.random.Generator], Array]


def mirror(image: Array, rng: np.random.Generator) -> Array:
    return image[:, ::-1] if rng.random() < 0.5 else image


def lean(image: Array, rng: np.random.Generator) -> Array:
    """Up to 15° either way with black corners, as torchvision's RandomRotation does it."""
    side = image.shape[0]
    turn = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, rng.uniform(-15, 15), 1)
    return cv2.warpAffine(image, turn, (side, side), flags=cv2.INTER_NEAREST)


def turn(image: Array, rng: np.random.Generator) -> Array:
    return np.rot90(image, int(rng.integers(4)))


def shift_level(image: Array, rng: np.random.Generator) -> Array:
    """Another exposure, white balance and contrast; for an index, another calibration."""
    if image.dtype != np.uint8 and image.shape[-1] == 1:
        error = np.float32(rng.normal(0, 0.02))  # what a gain on one band does to NDVI
        return np.asarray((image + error) / (1 + error * image.clip(-1, 1)))
    gain = np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.02, image.shape[-1]))
    contrast, mean = np.exp(rng.normal(0, 0.15)), image.mean((0, 1))
    changed = (image * np.float32(contrast) + np.float32((1 - contrast) * mean)) * np.float32(gain)
    return np.asarray(changed.clip(0, 255) if image.dtype == np.uint8 else changed, image.dtype)


def soften(image: Array, rng: np.random.Generator) -> Array:
    """Half of the time, the same ground from higher up, at the same size."""
    if rng.random() < 0.5:
        return image
    is_photo, side = image.dtype == np.uint8, image.shape[0]
    pixels = np.moveaxis(image / np.float32(255) if is_photo else image, -1, 0)
    layer = Layer.of(
        Raster(np.ascontiguousarray(pixels), RGB if is_photo else ("band",) * len(pixels))
    )
    higher = seen_from_higher(
        layer, (2.5 if is_photo else 4) ** -rng.uniform(0.1, 1), seed=str(rng.random())
    )
    if is_photo:
        higher = Layer.of(Raster(_colours_blurred(higher.load().pixels, rng.uniform(1, 4)), RGB))
    seen = np.moveaxis(resized(higher, (side, side)).load().pixels, 0, -1)
    return to_bytes(seen) if is_photo else seen


def _colours_blurred(pixels: Array, sigma_px: float) -> Array:
    """Cameras and JPEG keep far less detail in colour than in brightness, so that small yellow
    ears turn pale from higher up."""
    grey = np.tensordot(np.array([0.299, 0.587, 0.114], np.float32), pixels, 1)
    return np.array(
        [grey + cv2.GaussianBlur(channel - grey, (0, 0), sigma_px) for channel in pixels]
    )


def haze(image: Array, rng: np.random.Generator) -> Array:
    """Photos from higher up are duller, flatter and often darker."""
    if image.dtype != np.uint8:
        return image
    colour, contrast, gain = rng.uniform((0.65, 0.6, 0.7), (1.1, 1.1, 1.2))
    dull = colour * np.eye(3) + (1 - colour) / 3
    offsets = (1 - contrast) * dull @ cv2.mean(image)[:3]
    return np.asarray(cv2.transform(image, gain * np.column_stack([contrast * dull, offsets])))


def other_water(ndvi: Array, rng: np.random.Generator) -> Array:
    """How far below zero NDVI goes tells of mud, depth and glint, and nothing of the crop."""
    return np.where(ndvi < 0, ndvi * np.float32(rng.uniform(0, 1.5)), ndvi)


def grain(ndvi: Array, rng: np.random.Generator) -> Array:
    """Noise in the bands. It differs between flights, and a network would learn it as a stage."""
    noise = rng.standard_normal(ndvi.shape, np.float32) * np.float32(rng.uniform(0, 0.25))
    return np.asarray(ndvi + noise * (1 - ndvi * ndvi))


AUGMENTATIONS: dict[str, Augmentation] = {
    change.__name__: change
    for change in (mirror, lean, turn, shift_level, soften, haze, other_water, grain)
}


def augmented(batch: Array, names: Sequence[str], rng: np.random.Generator) -> Array:
    """Change a batch of (sample, band, row, column) in place."""
    for sample in np.moveaxis(batch, 1, -1) if names else ():
        image = sample.copy()
        for name in names:
            image = AUGMENTATIONS[name](np.ascontiguousarray(image), rng).reshape(sample.shape)
        sample[:] = image
    return batch
