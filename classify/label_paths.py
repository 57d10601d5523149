"""Which images and folders the paths in a labels table mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

_IMAGE_SUFFIX = re.compile(r"\.(tiff?|jpe?g|png)$")

Parts = tuple[str, ...]


def path_parts(path: str) -> Parts:
    """Without letter case or the image's suffix, so that labels outlast a conversion."""
    plain = _IMAGE_SUFFIX.sub("", normalize("NFC", path).casefold().replace("\\", "/"))
    return tuple(part for part in plain.split("/") if part not in ("", ".", ".."))


def places_named(
    given: Sequence[Parts], images: Iterable[Parts], root: Path
) -> Iterator[list[Parts]]:
    """For each given path, the images or folders under `root` that it fits.

    A path may start anywhere above its image, even on a computer where `root` had another name.
    """
    depth = len(path_parts(str(root)))
    targets = {parts[:end] for parts in images for end in range(max(depth, 1), len(parts) + 1)}
    by_ending = defaultdict(list)
    for target in targets:
        for start in range(len(target)):
            by_ending[target[start:]].append(target)
    by_relative = {target[depth:] or target[-1:]: target for target in targets}
    cuts = [next((n for n in range(len(own)) if own[n:] in by_relative), None) for own in given]
    others = _other_folders({own[n - 1] for own, n in zip(given, cuts, strict=True) if n}, root)
    for own, cut in zip(given, cuts, strict=True):
        if cut != 0 and own in by_ending:
            yield by_ending[own]
        elif cut is None or (cut and own[cut - 1] in others):
            yield []
        else:
            yield [by_relative[own[cut:]]]


def _other_folders(named: set[str], root: Path) -> set[str]:
    """Of the folders named in `root`'s place, those that are not it: cameras reuse file names.

    A simulated copy, such as `north-100m`, does go by the labels of `north`.
    """
    own = "".join(path_parts(root.name))
    beside = {"".join(path_parts(folder.name)) for folder in root.parent.glob("*/")}
    others = named if own in named else named & beside
    return {name for name in others if not re.fullmatch(rf"{re.escape(name)}(-[\d.]+m.*)?", own)}
