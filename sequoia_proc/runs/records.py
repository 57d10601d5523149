"""`run.json`: what a command put into a folder, from what, and how to make it again."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from sequoia_proc.errors import InputError
from sequoia_proc.io.files import quoted
from sequoia_proc.runs.fingerprints import Fingerprint

RECORD_NAME = "run.json"
FORMAT_VERSION = 2

type Record = dict[str, Any]


@dataclass(frozen=True)
class Origin:
    """The `files` of one `folder` that a step read.

    `flight_id` finds a flight's folder again after it is renamed. A step that took the `whole`
    flight is also out of date once the flight has more frames.
    """

    folder: Path
    files: Mapping[str, Fingerprint]
    flight_id: str | None = None
    whole: bool = False

    @property
    def digests(self) -> list[tuple[str, str]]:
        return [(name, known.digest) for name, known in self.files.items()]


@dataclass(frozen=True)
class Step:
    """A piece of work that is done whole or not at all, such as one capture or one map.

    `key` names all that decided it. A file's fingerprint is None where that is not known.
    """

    key: str
    files: Mapping[str, Fingerprint | None]
    result: Any = None
    origins: Sequence[Origin] = field(default_factory=tuple)

    def to_json(self, folder: Path) -> Record:
        """With its origins relative to `folder`, so that a project can be moved or copied."""
        origins = [vars(o) | {"folder": relative_path(o.folder, folder)} for o in self.origins]
        return vars(self) | {"origins": origins}

    @classmethod
    def from_json(cls, stored: Record, folder: Path) -> Self:
        def fingerprints(files: Record) -> dict[str, Any]:
            return {name: known and Fingerprint(*known) for name, known in files.items()}

        origins = [
            Origin(
                Path(os.path.normpath(folder / origin["folder"])),
                fingerprints(origin["files"]),
                origin["flight_id"],
                origin["whole"],
            )
            for origin in stored["origins"]
        ]
        return cls(stored["key"], fingerprints(stored["files"]), stored["result"], origins)


def read_record(folder: Path, name: str = RECORD_NAME) -> Record | None:
    """The folder's record in today's format, or None if no command of ours has written to it."""
    path = folder / name
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        return None
    if not isinstance(record, dict) or record.get("software") != "sequoia-proc":
        return None
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")
    return _from_version_1(record, path) if record["format_version"] == 1 else record


def _from_version_1(record: Record, path: Path) -> Record:
    """It had no fingerprints. But it was written last, so files that are older are untouched."""
    written_ns, steps = path.stat().st_mtime_ns, []
    for name in record["files"]:
        with suppress(OSError):
            state = (path.parent / name).stat()
            is_untouched = state.st_mtime_ns <= written_ns or not record["complete"]
            known = Fingerprint(state.st_size, state.st_mtime_ns, "") if is_untouched else None
            steps.append(Step("", {name: known}).to_json(path.parent))
    # Nor did it say where it lay. Patches are usually beside their source, if the two have moved.
    source = Path(record["source"] if record["product"] == "patches" else "")
    place = {} if source.exists() else {"folder": str(source.parent / path.parent.resolve().name)}
    return place | record | {"steps": steps}


def steps_of(record: Record | None, folder: Path) -> list[Step]:
    """`folder` is where the record lies now, resolved."""
    return [Step.from_json(stored, folder) for stored in (record or {}).get("steps", ())]


def relative_path(path: Path, start: Path) -> str:
    try:
        return path.relative_to(start, walk_up=True).as_posix()
    except ValueError:  # on another drive
        return path.as_posix()


def relocated(path: str | Path, record: Record, folder: Path) -> Path:
    """Where a path of a record's is now: moved along with the record's `folder`, or as it was."""
    then = Path(record.get("folder", folder.resolve()))
    moved = Path(os.path.normpath(folder.resolve() / relative_path(Path(path), then)))
    return moved if moved.exists() else Path(path)


def command_line(
    words: Iterable[object], options: Mapping[str, object], defaults: Mapping[str, object]
) -> str:
    """What to type for the same result: `words`, then the `options` that are not their default."""
    line = list(words)
    for name, given in options.items():
        value = given.tolist() if hasattr(given, "tolist") else given  # a NumPy number
        option = "--" + name.removesuffix("_height").replace("_", "-")
        if value in (None, (), [], defaults.get(name)):
            continue
        if isinstance(value, bool):
            line.append(option if value else f"--no{option[1:]}")
        elif isinstance(value, list | tuple) and not isinstance(value[0], int | float):
            line += [word for entry in value for word in (option, _typed(entry))]
        else:
            line += [option, _typed(value)]
    return " ".join(map(quoted, line))


def _typed(value: object) -> str:
    if isinstance(value, Mapping):
        return ",".join(f"{name}={_typed(entry)}" for name, entry in value.items())
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def mending(record: Record, folder: Path) -> str:
    """How to make a folder's results again, as the end of a message."""
    if not (command := record.get("command")):
        return "Run the command that made it again."
    place = Path(os.path.normpath(folder.resolve() / command["run_in"]))
    return f"{'Run' if place == Path.cwd().resolve() else f'In {place}, run'}: {command['line']}"
