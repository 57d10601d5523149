"""Which images and folders the paths in a labels table mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from unicodedata import normalize

from sequoia_proc.io.files import SIMULATED_SUFFIX

_IMAGE_SUFFIX = re.compile(r"\.(tiff?|jpe?g|png)$")

type Parts = tuple[str, ...]


def path_parts(path: str) -> Parts:
    """Without letter case or the image's suffix, so that labels outlast a conversion."""
    plain = _IMAGE_SUFFIX.sub("", normalize("NFC", path).casefold().replace("\\", "/"))
    return tuple(part for part in plain.split("/") if part not in ("", ".", ".."))


class Places:
    """The images under `root` and their folders, as the `given` paths of one table name them.

    A path may start anywhere above its image, even on a computer where `root` had another name.
    But cameras reuse their file names, so it must not lead through another folder. A table that
    lies `within` the root is taken to be about it, wherever the two were copied from.
    """

    def __init__(
        self, root: Path, images: Iterable[Parts], given: Sequence[Parts], within: bool
    ) -> None:
        self._root = path_parts(str(root))
        depth = len(self._root)
        places = {parts[:end] for parts in images for end in range(max(depth, 1), len(parts) + 1)}
        self._by_relative = {place[depth:] or place[-1:]: place for place in places}
        self._by_ending = defaultdict(list)
        for place in places:
            for start in range(len(place)):
                self._by_ending[place[start:]].append(place)
        self._most_shared = max((self._shared(self._split(path)[0]) for path in given), default=0)
        self._above, self._within = root.parents, within
        self._folders_in = cache(_folders_in)

    def named_by(self, path: Parts) -> list[Parts]:
        if path in self._by_relative:
            return [self._by_relative[path]]
        if path in self._by_ending:
            return self._by_ending[path]
        above, place = self._split(path)
        return [place] if place and not self._is_elsewhere(above) else []

    def _split(self, path: Parts) -> tuple[Parts, Parts | None]:
        """The folders that stand for the root in a path, and the place that the rest names."""
        for start in range(len(path)):
            if place := self._by_relative.get(path[start:]):
                return path[: start + (place == self._root)], place
        return (), None

    def _shared(self, above: Parts) -> int:
        """How many of the last folders are the root's. `north` is also `north-100m`'s."""
        pairs = zip(reversed(above), reversed(self._root), strict=False)
        same = (
            re.fullmatch(f"{re.escape(name)}({SIMULATED_SUFFIX})?", folder)
            for name, folder in pairs
        )
        return len([*takewhile(bool, same)])

    def _is_elsewhere(self, above: Parts) -> bool:
        """Whether it leaves the root's path for a neighbour, or where other rows keep to it."""
        shared = self._shared(above)
        if shared >= min(len(above), len(self._above)):
            return False
        if shared < self._most_shared:
            return True
        return not self._within and (above[-1 - shared],) in self._folders_in(self._above[shared])


def _folders_in(folder: Path) -> set[Parts]:
    return {path_parts(inner.name) for inner in folder.glob("*/")}
