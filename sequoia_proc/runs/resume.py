"""Which steps of a job are done already, so that running it again does only what is missing."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from glob import escape
from hashlib import sha256
from pathlib import Path
from typing import Any

from sequoia_proc.constants import PathLike
from sequoia_proc.io.files import visible_files, write_text, writing_to
from sequoia_proc.version import __version__

JOURNAL_NAME = ".done.jsonl"


def step_key(*causes: object) -> str:
    """A name for a step, from everything that decides its result."""
    text = json.dumps([__version__, *causes], default=lambda v: getattr(v, "tolist", v.__str__)())
    return sha256(text.encode()).hexdigest()[:32]


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """What tells, without reading them, whether files have changed. Missing ones are left out."""
    found = []
    for path in paths:
        with suppress(OSError):
            state = path.stat()
            found.append((str(path), state.st_size, state.st_mtime_ns))
    return found


def stamps_under(*paths: PathLike | None) -> list[tuple[str, int, int]]:
    """Of the files in folders, and of files with those that go with them, as in a Shapefile."""
    found: list[Path] = []
    for path in (Path(own).resolve() for own in paths if own):
        parts = (
            path.parent.glob(f"{escape(path.stem)}.*") if path.suffix.lower() == ".shp" else [path]
        )
        found += visible_files(path, [""]) if path.is_dir() else sorted(parts)
    return stamps(found)


class Journal:
    """A line for each finished step of a folder. It counts only while its files are untouched."""

    def __init__(self, folder: Path, only: str = "") -> None:
        """`only` is the one key of interest, to spare looking at the other steps' files."""
        self._folder, self._lines = folder, dict[str, str]()
        self.results: dict[str, Any] = {}
        self.files: dict[str, list[str]] = {}
        with suppress(OSError, ValueError):
            for line in (folder / JOURNAL_NAME).read_text(encoding="ascii").splitlines(True):
                with suppress(
                    ValueError, TypeError, AttributeError
                ):  # a kill can cut the last line short
                    key, files, seal, result = json.loads(line)
                    if key.startswith(only) and line.endswith("\n") and seal == self._seal(files):
                        self._lines[key], self.files[key], self.results[key] = line, files, result

    def keep_only(self, keys: Iterable[str]) -> set[str]:
        """Forget all other steps, and return the files of those that are done."""
        self.results = {key: self.results[key] for key in keys if key in self.results}
        write_text(self._folder / JOURNAL_NAME, "".join(map(self._lines.__getitem__, self.results)))
        return {name for key in self.results for name in self.files[key]}

    def add(self, key: str, files: Sequence[str], result: object) -> None:
        path = self._folder / JOURNAL_NAME
        with writing_to(path), path.open("a", encoding="ascii") as file:
            file.write(json.dumps([key, files, self._seal(files), result]) + "\n")

    def _seal(self, files: Sequence[str]) -> str:
        return step_key([stamp[1:] for stamp in stamps(self._folder / name for name in files)])
