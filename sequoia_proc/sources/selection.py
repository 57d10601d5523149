"""Which of a source's rasters to use: `--flown-at`, `--exclude` and `--sample`."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from hashlib import sha256
from pathlib import Path
from statistics import median

from sequoia_proc.errors import InputError
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened, by_flight

_SAME_LEVEL = 1.25


def flown_near(images: list[Opened], height_m: float | None, source: Path) -> list[Opened]:
    """Whole flights, by the median height from which their frames were really taken."""
    if height_m is None:
        return images
    kept, levels = set[Source](), set[int]()
    for frames in by_flight(images):
        known = [frame.layer.provenance for frame in frames]
        if heights := [
            *filter(None, (frame.simulated_from_m or frame.height_m for frame in known))
        ]:
            levels.add(round(level := median(heights)))
            if height_m / _SAME_LEVEL <= level <= height_m * _SAME_LEVEL:
                kept |= {frame.source for frame in frames}
    if not kept:
        there = ", ".join(f"{level} m" for level in sorted(levels)) or "none that is tagged"
        raise InputError(f"{source} has no flight at {height_m:g} m. Its heights: {there}.")
    return [image for image in images if image.source in kept]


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
    if count < 1:
        raise InputError("--sample is the number of frames to take from each flight, at least 1.")
    flights: dict[str, list[Opened]] = defaultdict(list)
    for image in sorted(images, key=lambda i: sha256(ascii((seed, i.capture)).encode()).digest()):
        flights[image.flight].append(image)
    chosen = {image.source for frames in flights.values() for image in frames[:count]}
    return [image for image in images if image.source in chosen]
