"""A tree of results that mirrors a tree of sources, file for file.

Each folder gets a record of its own, so that the folders of earlier runs stay as they are.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sequoia_proc.errors import OutputError
from sequoia_proc.io.files import LABELS_NAME, file_called
from sequoia_proc.runs.fingerprints import fingerprint, step_key
from sequoia_proc.runs.lineage import Lineage, Results
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.runs.records import RECORD_NAME, Origin, relocated


@dataclass(frozen=True, eq=False)
class Copy:
    """A file that is still to be written, to its `staged` path."""

    output: Output
    name: str
    key: str
    origins: Sequence[Origin]
    size: int

    @property
    def staged(self) -> Path:
        return self.output.staged(self.name)

    def finish(self, lasting: bool = True) -> None:
        """One that is not `lasting` is made again by the next run."""
        self.output.add(self.key if lasting else "", [self.name], origins=self.origins)


class Copies:
    """The folders of one run, which stay locked for as long as they are `held`."""

    def __init__(
        self,
        held: ExitStack,
        lineage: Lineage,
        product: str,
        details: Mapping[str, object],
        command: str,
        force: bool,
    ) -> None:
        self._held, self._lineage, self._product = held, lineage, product
        self._details, self._command, self._force = details, command, force
        self._outputs: dict[Path, Output] = {}
        self._planned: dict[Path, dict[str, Copy | None]] = defaultdict(dict)
        self._origins: dict[Path, list[Origin]] = defaultdict(list)
        self._sources: dict[Path, Path] = {}
        self._notes: list[str] = []

    def plan(
        self, path: Path, sources: Sequence[Path], causes: object, size: int = 0
    ) -> Copy | None:
        """The file at `path`, unless it stands from an earlier run with these sources and
        causes."""
        output = self._output(path.parent, sources[0].parent)
        origins = self._lineage.origins(sources)
        key = step_key(causes, [origin.digests for origin in origins])
        copy = (
            None if output.finished(key, origins) else Copy(output, path.name, key, origins, size)
        )
        self._planned[path.parent][path.name] = copy
        self._origins[path.parent] += origins
        return copy

    def plan_labels(self, source: Path, roots: Iterable[Path]) -> list[tuple[Path, Copy]]:
        """The source's table of labels goes along, unless the user has put one there."""
        copies = []
        original = file_called(LABELS_NAME, source.resolve())
        for root in (root.resolve() for root in roots if original):
            there = file_called(LABELS_NAME, root)
            if original and there and not self._lineage.writer_of(there):
                if fingerprint(there).digest != fingerprint(original).digest:
                    self._notes.append(f"{there} differs from {original}. Remove it to get a copy.")
                    continue
                there.unlink()  # for an equal one that is on record, and so is kept up to date
            if original and (copy := self.plan(root / LABELS_NAME, [original], LABELS_NAME)):
                copies.append((original, copy))
        return copies

    def prepare(self, keep_others: bool) -> None:
        """`Output.prepare` for every folder. `keep_others` keeps the files that were not
        planned."""
        missing = {f: [copy for copy in plan.values() if copy] for f, plan in self._planned.items()}
        size = sum(copy.size for copies in missing.values() for copy in copies)
        for folder, output in self._outputs.items():
            if keep_others:
                output.keep(lambda name, folder=folder: name not in self._planned[folder])  # type: ignore[misc]
            output.prepare([copy.name for copy in missing[folder]], self._origins[folder], size)

    def commit(self) -> list[str]:
        """Commit every folder, and return the notes for the user."""
        for output in self._outputs.values():
            output.commit()
        return [*self._notes, *(note for output in self._outputs.values() for note in output.notes)]

    def withdraw_doubles(self, roots: Iterable[Path]) -> list[str]:
        """Remove earlier copies of folders that were renamed, and have now been copied again."""
        notes = []
        for root in roots:
            copied = {s for f, s in self._sources.items() if f.is_relative_to(root.resolve())}
            for folder in [path.parent.resolve() for path in root.rglob(RECORD_NAME)]:
                results = self._lineage.results_in(folder) if folder not in self._outputs else None
                if (
                    results
                    and results.record["product"] == self._product
                    and self._source_of(results) in copied
                ):
                    with open_output(folder, self._product, force=self._force) as output:
                        output.withdraw()
                    notes.append(f"The images in {folder} were replaced by those of this run.")
        return notes

    def _output(self, folder: Path, source: Path) -> Output:
        if folder not in self._outputs:
            if folder == source:
                raise OutputError(f"{folder} is the source itself. Choose another folder with -o.")
            results = self._lineage.results_in(folder)
            if (
                results
                and (earlier := self._source_of(results) or source) != source
                and earlier.exists()
            ):
                raise OutputError(
                    f"{folder} was made from {earlier}. Choose another folder with -o."
                )
            details = {**self._details, "source": source, "folder": folder}
            output = open_output(
                folder, self._product, details, command=self._command, force=self._force
            )
            self._outputs[folder], self._sources[folder] = self._held.enter_context(output), source
            self._lineage.remember(self._outputs[folder].earlier_steps)
        return self._outputs[folder]

    def _source_of(self, results: Results) -> Path | None:
        for origin in (origin for step in results.steps.values() for origin in step.origins):
            return self._lineage.folder_of(origin)
        source = results.record.get("source")
        return relocated(source, results.record, results.folder) if source else None
