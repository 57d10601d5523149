"""`run.json`: what a command put into a folder, and so what it may later replace there."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.files import PARTIAL, write_json, writing_to
from sequoia_proc.runs.resume import JOURNAL_NAME
from sequoia_proc.version import __version__

RECORD_NAME = "run.json"
FORMAT_VERSION = 1

type Record = dict[str, Any]


def read_record(folder: Path, name: str = RECORD_NAME) -> Record | None:
    """The folder's record, or None if no command of ours has written to it."""
    path = folder / name
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    if not isinstance(record, dict) or record.get("software") != "sequoia-proc":
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
    return record


@contextmanager
def locked(folder: Path, name: str = RECORD_NAME) -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock if this one is killed."""
    from filelock import FileLock, Timeout

    lock = FileLock(folder.resolve() / _lock_name(name), blocking=False, is_singleton=True)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is writing to {folder}. Wait for it to end, or choose another "
                "folder with -o."
            ) from None
    try:
        yield
    finally:
        lock.release()


def require_free(
    folder: Path, product: str, files: Iterable[str], name: str = RECORD_NAME
) -> Record | None:
    """Fail unless these files can be written without harm. Returns the earlier record."""
    earlier = read_record(folder, name)
    if earlier and earlier["product"] != product:
        raise OutputError(f"{folder} holds {earlier['product']}. Choose another folder with -o.")
    owned = {name, *earlier["files"]} if earlier else set()
    for own in (name, *files):
        if not (path := folder / own).exists():
            continue
        if own not in owned:
            raise OutputError(
                f"{path} was not written by this program and would be replaced. "
                "Move it, or choose another place with -o."
            )
        with writing_to(path):  # Excel's lock on it shows now, not after the work
            path.open("r+b").close()
    return earlier


@contextmanager
def recorded(
    folder: Path,
    product: str,
    files: Iterable[str],
    details: Mapping[str, object],
    keep: Collection[str] = (),
    name: str = RECORD_NAME,
) -> Iterator[Record]:
    """Claim `files` in a folder for the block, which may add to the record that it is given.

    The earlier run's files go, except those in `keep`. The record is written first, so that a run
    that dies leaves files that the next one knows to be its own, and is marked complete last.
    """
    planned = list(dict.fromkeys([*files, *sorted(keep)]))
    with locked(folder, name):
        earlier = require_free(folder, product, [own for own in planned if own not in keep], name)
        if earlier:
            write_json(folder / name, earlier | {"complete": False})
            _remove(folder, [own for own in earlier["files"] if own not in keep])
        record: Record = {
            "software": "sequoia-proc",
            "version": __version__,
            "format_version": FORMAT_VERSION,
            "product": product,
            "complete": False,
            **details,
            "files": planned,
        }
        write_json(folder / name, record)
        swept = planned if name == RECORD_NAME else []  # else other runs may share the folder
        _remove_partial(folder, swept)
        yield record
        _remove_partial(folder, swept)  # those of a cluster's worker that died
        written = [own for own in planned if (folder / own).exists()]
        write_json(folder / name, record | {"complete": True, "files": written})


def supersedes(own: Set[str], earlier: Set[str], same_source: bool) -> bool:
    """Whether a result of these captures takes the place of an earlier one.

    A part of a flight, given from elsewhere, must not take the place of the whole.
    """
    return bool(own & earlier) and (same_source or own >= earlier)


def withdraw(folder: Path) -> None:
    """Remove a run's results, and nothing else in its folder."""
    with locked(folder):
        if record := read_record(folder):
            write_json(folder / RECORD_NAME, record | {"complete": False})
            _remove(folder, [*record["files"], JOURNAL_NAME, RECORD_NAME])
    _remove(folder, [_lock_name(RECORD_NAME)])
    with suppress(OSError):  # the user's own files may be in it
        folder.rmdir()


def _lock_name(record_name: str) -> str:
    return f".{record_name.lstrip('.')}.lock"


def _remove_partial(folder: Path, names: Iterable[str]) -> None:
    for part in {name.rpartition("/")[0] for name in names}:
        _remove(folder / part, [path.name for path in (folder / part).glob(f".*{PARTIAL}")])


def _remove(folder: Path, names: Iterable[str]) -> None:
    root = folder.resolve()
    for name in names:
        path = root / name
        if path.parent.resolve().is_relative_to(root):  # an edited record reaches no further
            with writing_to(path):
                path.unlink(missing_ok=True)
