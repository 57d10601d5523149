"""Which of a source's rasters to use: `--exclude` and `--sample`."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.sources import Opened


def without(images: list[Opened], exclude: Sequence[str], source: Path) -> list[Opened]:
    for pattern in [exclude] if isinstance(exclude, str) else exclude:
        wanted = pattern.casefold().replace("\\", "/").removesuffix(".tif")
        kept = [
            image
            for image in images
            if not any(
                name.casefold() == wanted or fnmatchcase(name.casefold(), wanted)
                for name in (image.capture, image.flight, f"{image.flight}/{image.capture}")
            )
        ]
        if len(kept) == len(images):
            raise InputError(f"--exclude {pattern} matches no capture or flight left in {source}.")
        images = kept
    return images


def sampled(images: list[Opened], count: int | None, seed: int) -> list[Opened]:
    """Chosen by name, so that the same seed takes the same frames of a simulated copy."""
    if count is None:
        return images
    by_flight: dict[str, list[Opened]] = defaultdict(list)
    for image in sorted(images, key=lambda i: sha256(ascii((seed, i.capture)).encode()).digest()):
        by_flight[image.flight].append(image)
    chosen = {image.source for own in by_flight.values() for image in own[:count]}
    return [image for image in images if image.source in chosen]
