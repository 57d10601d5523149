"""Writing files so that each appears whole or not at all."""

import csv
import io
import json
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO
from uuid import uuid4

from sequoia_proc.constants import Paths
from sequoia_proc.errors import InputError, OutputError

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
FORMULA_GUARD = r"^'(?=[=+@-])"  # what reading a table takes off again
TIFF_SUFFIXES = (".tif", ".tiff")
HEIC_SUFFIXES = (".heic", ".heif")
PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", *HEIC_SUFFIXES)
OTHER_IMAGE_SUFFIXES = (
    *(".avif", ".webp", ".jxl", ".jp2", ".jfif", ".bmp", ".gif", ".dng"),
    *(".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2", ".raw", ".img", ".ecw", ".vrt"),
)
IMAGE_SUFFIXES = TIFF_SUFFIXES + PHOTO_SUFFIXES + OTHER_IMAGE_SUFFIXES
LABELS_NAME = "labels.csv"
SIMULATED_SUFFIX = r"-[\d.]+m(-optical)?"
# From the start of one to the start of the next.
_PATH_START = r"""(?<![^\s'"(])(?:[A-Za-z]:)?[/\\]"""
_ABSOLUTE_PATH = re.compile(f"{_PATH_START}(?:(?!{_PATH_START}).){{0,4000}}")
_SYSTEM_FOLDERS = ("$recycle.bin", "system volume information", "lost+found", "__macosx")


def as_paths(paths: Paths) -> list[Path]:
    """One path or several, as a list."""
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(p) for p in paths]


def quoted(path: object) -> str:
    """A path as it must be typed in this system's shell."""
    return subprocess.list2cmdline([str(path)]) if os.name == "nt" else shlex.quote(str(path))


def without_folders(text: str) -> str:
    """A message for others to read: its absolute paths lose the folders above their last part."""

    def shortened(found: re.Match[str]) -> str:
        # Only the file system can tell where a path with spaces in it ends.
        ends = [separator.end() for separator in re.finditer(r"[/\\]", found[0])]
        folders = [end for end in ends[1:] if os.path.isdir(found[0][:end])]  # noqa: PTH112
        return found[0][max(folders, default=0) :]

    return _ABSOLUTE_PATH.sub(shortened, text)


def significant(value: float, digits: int = 7) -> float:
    """Rounded for a table. Seven figures are what a float32 pixel holds."""
    return float(f"{value:.{digits}g}")


def file_name(text: str) -> str:
    """Users' text as one part of a path, on any system."""
    return re.sub(r'[<>:"|?*\\/\x00-\x1f]|^\.+|[. ]+$', "_", text)[:150] or "_"


def visible_files(folder: Path, suffixes: Iterable[str]) -> Iterator[Path]:
    """Files at any depth, in name order. Hidden names hold thumbnails and macOS side files."""

    def refuse(error: OSError) -> None:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check your permissions, or name "
            "the folders beside it one by one."
        ) from error

    endings, seen = tuple(suffixes), {folder.resolve()}
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        # A link may lead to a folder that is walked already.
        inside = {Path(parent, name).resolve(): name for name in folders if not _is_hidden(name)}
        folders[:] = sorted(name for real, name in inside.items() if real not in seen)
        seen.update(inside)
        for name in sorted(names):
            if not _is_hidden(name) and name.lower().endswith(endings):
                yield Path(parent, name)


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS


def file_called(name: str, folder: Path) -> Path | None:
    """In any letter case."""
    any_case = re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", name)
    return min(filter(Path.is_file, folder.glob(any_case)), default=None)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """Turn a full disk or a locked file into a message that names `path`."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written: {error.strerror or error}. Close it if it is open in "
            "another program, check the free space and your permissions, and run again."
        ) from error


@contextmanager
def scratch_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, for the block only."""
    partial = path.with_name(f".{uuid4().hex}.partial")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield partial
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` if the block ends well."""
    with scratch_file(path) as partial:
        yield partial
        partial.replace(path)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1, default=str) + "\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table in which no text can be run as a formula by a spreadsheet."""
    with csv_file(path, columns) as file:
        cells = ([inert(row.get(column)) for column in columns] for row in rows)
        csv.writer(file, lineterminator="\n").writerows(cells)


@contextmanager
def csv_file(path: Path, columns: Sequence[str]) -> Iterator[TextIO]:
    """A table with its header written, for lines that are put together from `csv_cells`."""
    with (
        whole_file(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="replace") as file,
    ):
        file.write(csv_cells(columns) + "\n")
        yield file


def csv_cells(cells: Iterable[object]) -> str:
    """Part of a line. Cells that many lines share need to be formatted only once."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(inert, cells))
    return text.getvalue()[:-1]


def inert(cell: object) -> object:
    """A cell that a spreadsheet will not run as a formula."""
    is_risky = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_risky and not re.fullmatch(r"-\d+\.?\d*", str(cell)) else cell
