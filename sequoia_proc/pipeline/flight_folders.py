"""Which folder a flight's results go to, and which earlier results they take the place of."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.flight.sorties import FLIGHT_NAME, Flight
from sequoia_proc.runs.records import Record, locked, read_record, supersedes, withdraw


@dataclass(frozen=True)
class FlightFolders:
    """Of one run into `output`, which reads the captures with these `ids` from `inputs`."""

    output: Path
    product: str
    inputs: list[Path]
    ids: set[str]
    notes: list[str] = field(default_factory=list)
    _done: dict[Path, set[str]] = field(default_factory=dict)

    @contextmanager
    def claimed(self, flight: Flight) -> Iterator[Path]:
        """The flight's folder, locked for the block."""
        self._require_no_part(flight)
        while True:
            with locked(folder := self._folder(flight)):
                if self._folder(flight) == folder:  # or another run was quicker
                    gone = _ids(read_record(folder) or {}) - self.ids
                    yield folder
                    break
        self._done[folder] = {capture.id for capture in (*flight.captures, *flight.panels)}
        if gone:
            self.notes.append(f"{len(gone)} capture(s) have left the card, and so left {folder}.")

    def withdraw_superseded(self) -> None:
        """Remove earlier results whose captures now belong to other flights, as when a card was
        first run half copied. Later commands would count them twice."""
        covered = set[str]().union(*self._done.values())
        for folder, record in self._earlier("*"):
            if self._gives_way(record) and covered >= self.ids & _ids(record):
                withdraw(folder)
                self.notes.append(f"The results in {folder} were replaced by those of this run.")

    def _earlier(self, pattern: str) -> Iterator[tuple[Path, Record]]:
        """A folder that the user has renamed or copied is the user's."""
        for folder in sorted(self.output.glob(f"{pattern}/")):
            is_ours = folder not in self._done and FLIGHT_NAME.fullmatch(folder.name)
            if is_ours and (record := read_record(folder)) and record["product"] == self.product:
                yield folder, record

    def _gives_way(self, record: Record) -> bool:
        earlier = map(Path, record.get("inputs", ()))
        read_again = all(any(map(path.is_relative_to, self.inputs)) for path in earlier)
        return supersedes(self.ids, _ids(record), read_again)

    def _require_no_part(self, flight: Flight) -> None:
        day = next(flight.names()).partition("_")[0]
        for folder, record in self._earlier(f"{day}*"):
            if _shares_captures(record, flight) and not self._gives_way(record):
                raise InputError(
                    f"some of its captures are part of a longer flight in {folder}, and would be "
                    "counted twice. Run the whole flight, remove that folder, or choose another -o."
                )

    def _folder(self, flight: Flight) -> Path:
        """That of this flight's earlier results, or else a name that nothing has yet."""
        raw = {capture.first.path.parent for capture in flight.captures}
        for folder in (self.output / name for name in flight.names()):
            if folder not in self._done and folder.resolve() not in raw:
                record = read_record(folder)
                if record is None or (_shares_captures(record, flight) and self._gives_way(record)):
                    break
        return folder


def _ids(record: Record) -> set[str]:
    return {*record.get("capture_ids", ())}


def _shares_captures(record: Record, flight: Flight) -> bool:
    same_camera = record.get("camera", {}).get("serial") == flight.camera.serial
    return same_camera and not _ids(record).isdisjoint(capture.id for capture in flight.captures)
