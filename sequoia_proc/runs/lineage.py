"""What results were made from, and whether they still belong together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.io.files import TIFF_SUFFIXES
from sequoia_proc.runs.fingerprints import Fingerprint, fingerprint, is_unchanged
from sequoia_proc.runs.records import Origin, Record, Step, mending, read_record, steps_of


@dataclass(frozen=True, eq=False)
class Results:
    """A folder that one of our commands has written to."""

    folder: Path
    record: Record

    @cached_property
    def steps(self) -> dict[str, Step]:
        """By the name of each file that they wrote."""
        return {name: step for step in steps_of(self.record, self.folder) for name in step.files}


class Lineage:
    """One command's view of earlier results. It reads each record once. Paths are resolved."""

    def __init__(self) -> None:
        self.results_in = cache(_results_in)
        self._known: dict[Path, Fingerprint] = {}
        self._checked: set[int] = set()
        self._flights: dict[Path, Record] = {}

    def writer_of(self, path: Path) -> tuple[Results, str] | None:
        """The results that a file is among, and its name there."""
        for folder in path.parents:
            results = self.results_in(folder)
            if results and (name := path.relative_to(folder).as_posix()) in results.steps:
                return results, name
        return None

    def remember(self, steps: Iterable[Step]) -> None:
        """Take note of the fingerprints of what these steps read."""
        for origin in (origin for step in steps for origin in step.origins):
            self._known |= {origin.folder / name: known for name, known in origin.files.items()}

    def origins(
        self, paths: Iterable[Path], earlier: Iterable[Step] = (), *, whole: bool = False
    ) -> list[Origin]:
        """These files as they are now. The `earlier` steps' fingerprints spare reading them."""
        self.remember(earlier)
        by_folder: dict[Path, dict[str, Fingerprint]] = defaultdict(dict)
        for path in paths:
            by_folder[path.parent][path.name] = self._fingerprint(path)
        flight_ids = {folder: self._flight_id(folder) for folder in by_folder}
        return [
            Origin(folder, files, flight_ids[folder], whole and bool(flight_ids[folder]))
            for folder, files in by_folder.items()
        ]

    def folder_of(self, origin: Origin) -> Path:
        """Where its files are now. A flight's folder may have been renamed."""
        if origin.flight_id and not origin.folder.exists():
            beside = sorted(origin.folder.parent.glob("*/"))
            return next(
                (f for f in beside if self._flight_id(f) == origin.flight_id), origin.folder
            )
        return origin.folder

    def lost(self, origin: Origin) -> dict[Path, Fingerprint]:
        """Its files that are gone, unless the command that made them has dropped them itself."""
        folder = self.folder_of(origin)
        return {
            folder / name: known
            for name, known in origin.files.items()
            if not (folder / name).exists() and not self._was_dropped(folder, name)
        }

    def require_current(self, paths: Iterable[Path]) -> None:
        """Raise `InputError` if these files, or any that they were made from, are out of date.

        That is so if their run did not finish, if what they were made from has changed, or if a
        run that was to renew them together stopped halfway. What is simply gone is no objection.
        """
        for path in paths:
            self._check(path)
        _require_renewed_together(self._flights)

    def _check(self, path: Path) -> None:
        written = self.writer_of(path)
        results = written[0] if written else self.results_in(path.parent)
        if results and not results.record["complete"]:
            raise InputError(
                f"The run that wrote {results.folder} did not finish. "
                f"{mending(results.record, results.folder)}"
            )
        if not (written and results) or id(step := results.steps[written[1]]) in self._checked:
            return
        self._checked.add(id(step))
        if "capture_ids" in results.record:
            self._flights[results.folder] = results.record
        for origin in step.origins:
            folder = self.folder_of(origin)
            for source in filter(Path.exists, map(folder.joinpath, origin.files)):
                self._check(source)
            if changed := self._changed(origin, folder):
                raise InputError(
                    f"{path} is out of date: {folder / changed[0]} has changed since it was made. "
                    f"{mending(results.record, results.folder)}"
                )

    def _changed(self, origin: Origin, folder: Path) -> Sequence[str]:
        changed = [
            name
            for name, known in origin.files.items()
            if (
                not is_unchanged(folder / name, known)
                if (folder / name).exists()
                else self._was_dropped(folder, name)
            )
        ]
        if origin.whole and (results := self.results_in(folder)):
            frames = [name for name in results.steps if name.endswith(TIFF_SUFFIXES)]
            changed += [n for n in frames if n not in origin.files and (folder / n).exists()]
        return changed

    def _was_dropped(self, folder: Path, name: str) -> bool:
        results = self.results_in(folder)
        return bool(results and name not in results.steps)

    def _flight_id(self, folder: Path) -> str | None:
        results = self.results_in(folder)
        return results.record.get("flight_id") if results else None

    def _fingerprint(self, path: Path) -> Fingerprint:
        written = self.writer_of(path)
        recorded = written[0].steps[written[1]].files[written[1]] if written else None
        self._known[path] = fingerprint(path, recorded or self._known.get(path))
        return self._known[path]


def _results_in(folder: Path) -> Results | None:
    record = read_record(folder)
    return Results(folder, record) if record else None


def _require_renewed_together(flights: dict[Path, Record]) -> None:
    """A flight's record names the settings that its run meant to give the run's other flights."""
    by_capture = {record["capture_ids"][0]: folder for folder, record in flights.items()}
    for folder, record in flights.items():
        run = record.get("run", {})
        for first_capture, wanted in run.get("flights", {}).items():
            other = by_capture.get(first_capture, folder)
            earlier = flights[other].get("run", {})
            if (
                other.parent == folder.parent
                and earlier.get("started_ns", 0) < run["started_ns"]
                and earlier.get("flights", {}).get(first_capture) != wanted
            ):
                raise InputError(
                    f"{folder} was made again with other settings, but {other} was not, so the two "
                    f"do not belong together. Move one away, or finish that run. "
                    f"{mending(record, folder)}"
                )
