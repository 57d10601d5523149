"""The one way in which commands write: resumably, and with no loss of earlier or users' work.

A run is a number of steps. Each writes its files into a hidden folder and is then noted in a
journal there, which the next run reads if this one is killed. When all are done, the record says
what is about to be replaced, the files move into place, and the record is marked complete.
"""

import json
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from sequoia_proc.errors import OutputError, ProtectedError
from sequoia_proc.io.files import write_json, writing_to
from sequoia_proc.runs.fingerprints import Fingerprint, fingerprint, is_unchanged
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.records import (
    FORMAT_VERSION,
    RECORD_NAME,
    Origin,
    Record,
    Step,
    read_record,
    relative_path,
    steps_of,
)
from sequoia_proc.version import __version__

_JOURNAL_NAME = ".steps.jsonl"
_SET_ASIDE = ".replaced"
_REMEDY = "Move it, choose another place with -o, or give --force to replace it."


@contextmanager
def open_output(
    folder: Path,
    product: str,
    details: Mapping[str, object] | None = None,
    *,
    command: str | None = None,
    force: bool = False,
    name: str = RECORD_NAME,
) -> Iterator[Output]:
    """Lock a folder for a run. Nothing that is there changes unless the block commits.

    `details` go into the record called `name`, and `command` is what would make the results
    again. `force` lifts the protection of files that the user has changed or put there.
    """
    about = {"product": product, **(details or {})}
    if command:
        run_in = relative_path(Path.cwd().resolve(), folder.resolve())
        about["command"] = {"line": command, "run_in": run_in}
    with locked(folder, name):
        output = Output(folder, about, force, name)
        try:
            yield output
        finally:
            if not (output.staging / _JOURNAL_NAME).exists():  # nothing to go on from
                shutil.rmtree(output.staging, ignore_errors=True)


@contextmanager
def replacing(
    folder: Path,
    product: str,
    names: Collection[str],
    details: Mapping[str, object],
    made_from: Iterable[Path] = (),
    command: str | None = None,
    force: bool = False,
    name: str = RECORD_NAME,
) -> Iterator[Output]:
    """A run of a single step: the block writes some of these `names` to their staged paths."""
    with open_output(folder, product, details, command=command, force=force, name=name) as output:
        origins = Lineage().origins(made_from, output.earlier_steps)
        output.prepare(names, origins)
        yield output
        output.add("", names, origins=origins)
        output.commit()


def require_writable(folder: Path, product: str, names: Collection[str], force: bool) -> None:
    """Fail before long work if `replacing` would refuse these files after it."""
    with open_output(folder, product, force=force) as output:
        output.keep(lambda _: True)
        output.prepare(names)


class Output:
    """A folder that a run writes to, with the record of the `earlier` run if there was one.

    A run asks which steps are `finished` or to `keep`, calls `prepare`, writes the other steps to
    their `staged` paths, `add`s each, and calls `commit`. `notes` are for the user.
    """

    def __init__(self, folder: Path, about: Record, force: bool, name: str) -> None:
        self.folder, self._root = folder, folder.resolve()
        self.staging = self._root / f".{name.lstrip('.').removesuffix('.json')}.next"
        self._about, self._force, self._name = about, force, name
        self.notes: list[str] = []
        self.earlier = read_record(folder, name)
        self._has_foreign_record = not self.earlier and (self._root / name).exists()
        if self.earlier and self.earlier["product"] != about["product"]:
            raise OutputError(
                f"{folder} holds {self.earlier['product']}. Choose another folder with -o."
            )
        if self.earlier and "replacing" in self.earlier:  # a commit was cut short
            self.earlier = self._move_into_place(self.earlier)
        self.earlier_steps = steps_of(self.earlier, self._root)
        self._by_key = {step.key: step for step in self.earlier_steps if step.key}
        self._journal = {step.key: step for step in self._read_journal()}
        self._steps: list[Step] = []
        # With no whole result to keep meanwhile, each step's files appear as soon as it is done.
        self._is_first = not (self.earlier and self.earlier["complete"])
        self._ours: dict[str, list[Fingerprint | None]] = defaultdict(list)
        for step in [*self.earlier_steps, *(self._read_journal() if self._is_first else ())]:
            for file, known in step.files.items():
                self._ours[file].append(known)

    def finished(self, key: str, origins: Sequence[Origin] = ()) -> Step | None:
        """The step of an earlier run with this key, which becomes part of this run.

        What the user has changed in it since then stays, unless the run is forced.
        """
        step = self._by_key.get(key)
        if step and all((self._root / name).exists() for name in step.files):
            changed = [name for name in step.files if self._is_changed(name)]
            if changed and self._force:
                return None
            self.notes += [f"{self.folder / name} is kept as you changed it." for name in changed]
        elif not ((step := self._journal.get(key)) and self._is_intact(step)):
            return None
        self._steps.append(replace(step, origins=origins))
        return step

    def keep(self, is_kept: Callable[[str], bool]) -> None:
        """Leave alone the earlier steps that wrote a file whose name `is_kept`."""
        self._steps += [step for step in self.earlier_steps if any(map(is_kept, step.files))]

    def prepare(
        self, names: Collection[str], origins: Sequence[Origin] = (), size: int = 0, less: str = ""
    ) -> None:
        """Fail now, before the work, unless files with these `names` can take the place of all
        that is neither finished nor kept.

        `origins` are what the run reads, `size` is how many bytes it will write, and `less` says
        how to make that less.
        """
        staying = {name for step in self._steps for name in step.files}
        going = [step for step in self.earlier_steps if staying.isdisjoint(step.files)]
        if self._has_foreign_record and not self._force:
            raise ProtectedError(f"{self.folder / self._name} is another program's. {_REMEDY}")
        for name in dict.fromkeys([*names, *(name for step in going for name in step.files)]):
            self._require_replaceable(name)
        self._require_remakeable(going, origins)
        if size > (free := shutil.disk_usage(self._root).free):
            raise OutputError(
                f"{self.folder} would need {size / 1e9:,.1f} GB, and its disk has "
                f"{free / 1e9:,.1f} "
                f"GB free. {less or 'Make room'}, or choose another place with -o."
            )

    def staged(self, name: str) -> Path:
        """Where to write the file that is to be called `name`."""
        return self.staging / name

    def path_of(self, step: Step, name: str) -> Path:
        """Where a finished step's file is until the commit."""
        known = step.files[name]
        is_staged = known and is_unchanged(self.staged(name), known)
        return self.staged(name) if is_staged else self._root / name

    def add(
        self, key: str, names: Iterable[str], result: object = None, origins: Sequence[Origin] = ()
    ) -> Step:
        """Note a step that has written those of these `names` that are staged now."""
        written = {
            name: fingerprint(path) for name in names if (path := self.staged(name)).exists()
        }
        self._steps.append(step := Step(key, written, result, origins))
        if self._is_first and not (self._root / self._name).exists():
            self._write_record({"complete": False, "files": [], "steps": []})
        with writing_to(self.folder):
            self.staging.mkdir(exist_ok=True)
            with (self.staging / _JOURNAL_NAME).open("a", encoding="ascii") as journal:
                # On a line of its own, even if a kill has cut the last one short.
                journal.write("\n" + json.dumps(step.to_json(self._root)))
        for name, known in written.items() if self._is_first else ():
            self._put(name, known, self._ours[name])
            self._ours[name].append(known)
        return step

    def commit(self, details: Mapping[str, object] | None = None) -> Record:
        """Make this run's steps the folder's results, in place of the earlier ones."""
        steps = [step.to_json(self._root) for step in self._steps]
        files = [name for step in self._steps for name in step.files]
        state = {"complete": False, "files": files, "steps": steps, "replacing": self._ours}
        return self._move_into_place(self._write_record({**(details or {}), **state}))

    def withdraw(self) -> None:
        """Remove the earlier results and their record, and nothing else."""
        self.prepare(())
        self.commit()
        (self._root / self._name).unlink()

    def _write_record(self, entries: Record) -> Record:
        header = {"software": "sequoia-proc", "version": __version__}
        record = header | {"format_version": FORMAT_VERSION} | self._about | entries
        write_json(self.folder / self._name, record)
        return record

    def _read_journal(self) -> Iterator[Step]:
        with suppress(FileNotFoundError):
            for line in (self.staging / _JOURNAL_NAME).read_bytes().splitlines():
                with suppress(ValueError):
                    yield Step.from_json(json.loads(line), self._root)

    def _is_intact(self, step: Step) -> bool:
        return all(
            known and is_unchanged(self.path_of(step, name), known)
            for name, known in step.files.items()
        )

    def _is_changed(self, name: str) -> bool:
        return all(
            known and not is_unchanged(self._root / name, known) for known in self._ours[name]
        )

    def _require_replaceable(self, name: str) -> None:
        if not (path := self.folder / name).exists():
            return
        if self._is_changed(name) and not self._force:
            cause = "has been changed since it was" if self._ours[name] else "was not"
            raise ProtectedError(f"{path} {cause} written by this program. {_REMEDY}")
        with writing_to(path):  # Excel's lock on it shows now, not after the work
            path.open("r+b").close()

    def _require_remakeable(self, steps: Sequence[Step], origins: Sequence[Origin]) -> None:
        lineage = Lineage()
        at_hand = {known.digest for origin in origins for known in origin.files.values()}
        for step in steps if not self._force else ():
            lost = (entry for origin in step.origins for entry in lineage.lost(origin).items())
            gone = next((path for path, known in lost if known.digest not in at_hand), None)
            if gone and (kept := [name for name in step.files if (self._root / name).exists()]):
                raise ProtectedError(
                    f"{self.folder / kept[0]} could not be made again, since {gone} is gone. "
                    f"{_REMEDY}"
                )

    def _move_into_place(self, record: Record) -> Record:
        """The second half of a commit. It can be done again, should it be cut short."""
        replacing = {
            name: [known and Fingerprint(*known) for known in earlier]
            for name, earlier in record["replacing"].items()
        }
        wanted = {
            n: known for step in steps_of(record, self._root) for n, known in step.files.items()
        }
        for name in replacing.keys() - wanted.keys():
            self._clear(name, replacing[name])
        for name, known in wanted.items():
            if known and is_unchanged(self.staged(name), known):
                self._put(name, known, replacing.get(name, []))
        record = {key: value for key, value in record.items() if key != "replacing"}
        write_json(self.folder / self._name, record := record | {"complete": True})
        shutil.rmtree(self.staging, ignore_errors=True)
        return record

    def _put(self, name: str, known: Fingerprint, earlier: Sequence[Fingerprint | None]) -> None:
        self._clear(name, [*earlier, known])
        with writing_to(self.folder / name):
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            self.staged(name).replace(self._root / name)

    def _clear(self, name: str, ours: Sequence[Fingerprint | None]) -> None:
        """Remove a file if it is known to be as we wrote it. Any other is only moved aside."""
        path = self._root / name
        # An edited record reaches no further than its folder.
        if not (path.exists() and path.parent.resolve().is_relative_to(self._root)):
            return
        with writing_to(self.folder / name):
            if self._force or any(known and is_unchanged(path, known) for known in ours):
                path.unlink()
                return
            places = (self.folder / _SET_ASIDE / str(number) / name for number in count(1))
            aside = next(place for place in places if not place.exists())
            aside.parent.mkdir(parents=True, exist_ok=True)
            path.replace(aside)
        self.notes.append(
            f"Files that may hold your changes were moved to {self.folder / _SET_ASIDE}."
        )
