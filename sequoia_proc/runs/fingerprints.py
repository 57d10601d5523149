"""Telling whether a file, or anything else that decides a result, has changed."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from glob import escape
from pathlib import Path
from typing import NamedTuple

import xxhash

from sequoia_proc.constants import PathLike
from sequoia_proc.io.files import visible_files
from sequoia_proc.version import __version__


class Fingerprint(NamedTuple):
    """`digest` is of the content, or empty if unknown. The rest spares reading the file again."""

    size: int
    changed_ns: int
    digest: str


def fingerprint(path: Path, known: Fingerprint | None = None) -> Fingerprint:
    """That of a file as it is now. `known` stands if the file's size and time are still its own."""
    state = path.stat()
    if known and known.digest and known[:2] == (state.st_size, state.st_mtime_ns):
        return known
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()
    return Fingerprint(state.st_size, state.st_mtime_ns, digest)


def is_unchanged(path: Path, known: Fingerprint) -> bool:
    """Whether the file is there with the same content, though it may have been copied."""
    try:
        state = path.stat()
    except FileNotFoundError:
        return False
    return state.st_size == known.size and (
        state.st_mtime_ns == known.changed_ns or fingerprint(path).digest == known.digest
    )


def digest_of(*causes: object) -> str:
    """A short name for any values that JSON, `tolist` or `str` can spell."""
    text = json.dumps(causes, default=lambda value: getattr(value, "tolist", value.__str__)())
    return xxhash.xxh3_128_hexdigest(text.encode())


def step_key(*causes: object) -> str:
    """A name for a step, from everything that decides its result."""
    return digest_of(__version__, *causes)


def stamps(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """The name, size and time of files that are too many to read. Missing ones are left out."""
    found = []
    for path in paths:
        with suppress(OSError):
            state = path.stat()
            found.append((str(path), state.st_size, state.st_mtime_ns))
    return found


def stamps_under(*paths: PathLike | None) -> list[tuple[str, int, int]]:
    """Of the files in folders, and of files with those that go with them, as in a Shapefile."""
    found: list[Path] = []
    for path in (Path(given).resolve() for given in paths if given):
        if path.is_dir():
            found += visible_files(path, [""])
        elif path.suffix.lower() == ".shp":
            found += sorted(path.parent.glob(f"{escape(path.stem)}.*"))
        else:
            found.append(path)
    return stamps(found)
