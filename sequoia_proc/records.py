"""`run.json`: what a command put into a folder, and so what it may later replace there."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.files import write_json
from sequoia_proc.version import __version__

RECORD_NAME = "run.json"
FORMAT_VERSION = 1

Record = dict[str, Any]


def read_record(folder: Path) -> Record | None:
    """The folder's record, or None if no command of ours has written to it."""
    path = folder / RECORD_NAME
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(record, dict) or record.get("software") != "sequoia-proc":
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
    return record


def require_free(folder: Path, product: str, files: Iterable[str]) -> Record | None:
    """Fail unless these files can be written without harm. Returns the earlier record."""
    earlier = read_record(folder)
    if earlier and earlier["product"] != product:
        raise OutputError(f"{folder} holds {earlier['product']}. Choose another folder with -o.")
    owned = {RECORD_NAME, *earlier["files"]} if earlier else set()
    for name in (RECORD_NAME, *files):
        if name not in owned and (folder / name).exists():
            raise OutputError(
                f"{folder / name} was not written by this program and would be replaced. "
                "Move it, or choose another folder with -o."
            )
    return earlier


@contextmanager
def recorded(
    folder: Path, product: str, files: Iterable[str], details: Mapping[str, object]
) -> Iterator[Record]:
    """Claim `files` in a folder for the block, which may add to the record that it is given.

    The record is written first, so that a run that dies leaves files that the next one knows
    to be its own, and is marked complete last.
    """
    planned = list(files)
    earlier = require_free(folder, product, planned)
    if earlier:
        write_json(folder / RECORD_NAME, earlier | {"complete": False})
        _remove(folder, earlier["files"])
    record: Record = {
        "software": "sequoia-proc",
        "version": __version__,
        "format_version": FORMAT_VERSION,
        "product": product,
        "complete": False,
        **details,
        "files": planned,
    }
    write_json(folder / RECORD_NAME, record)
    yield record
    written = [name for name in planned if (folder / name).exists()]
    write_json(folder / RECORD_NAME, record | {"complete": True, "files": written})


def _remove(folder: Path, names: Iterable[str]) -> None:
    root = folder.resolve()
    for name in names:
        path = root / name
        if not path.parent.resolve().is_relative_to(root):  # an edited record reaches no further
            continue
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise OutputError(
                f"{path} cannot be replaced: {error.strerror}. Close it in the program that has "
                "it open, and run again."
            ) from error
