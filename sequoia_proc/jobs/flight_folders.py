"""Which folder a flight's results go to, and which earlier results they take the place of."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.flight.outings import Flight
from sequoia_proc.records import RECORD_NAME, Record, locked, read_record, withdraw


@dataclass(frozen=True)
class FlightFolders:
    """Of one run into `output`, which reads the captures with these `ids` from `inputs`."""

    output: Path
    product: str
    inputs: list[str]
    ids: set[str]
    _done: dict[Path, set[str]] = field(default_factory=dict)

    @contextmanager
    def claimed(self, flight: Flight) -> Iterator[Path]:
        """The flight's folder, locked for the block."""
        self._require_no_part(flight)
        while True:
            with locked(folder := self._folder(flight)):
                if self._folder(flight) == folder:  # or another run was quicker
                    yield folder
                    self._done[folder] = {c.id for c in (*flight.captures, *flight.panels)}
                    return

    def withdraw_superseded(self) -> None:
        """Remove earlier results whose captures now belong to other flights, as when a card was
        first run half copied. Later commands would count them twice."""
        covered = set[str]().union(*self._done.values())
        for folder, record in self._earlier("*"):
            if self._gives_way(record) and covered >= self.ids & {*record["capture_ids"]}:
                withdraw(folder)

    def _earlier(self, pattern: str) -> Iterator[tuple[Path, Record]]:
        for path in sorted(self.output.glob(f"{pattern}/{RECORD_NAME}")):
            record = path.parent not in self._done and read_record(path.parent)
            if record and record["product"] == self.product:
                yield path.parent, record

    def _gives_way(self, record: Record) -> bool:
        """A part of a flight, run from elsewhere, must not take the place of the whole."""
        earlier = {*record.get("capture_ids", ())}
        least = 0 if record.get("inputs") == self.inputs else len(earlier) / 2
        return len(earlier & self.ids) > least

    def _require_no_part(self, flight: Flight) -> None:
        day = next(flight.names()).partition("_")[0]
        for folder, record in self._earlier(f"{day}*"):
            if _shares_captures(record, flight) and not self._gives_way(record):
                raise InputError(
                    f"some of its captures are part of a longer flight in {folder}, and would be "
                    "counted twice. Run the whole flight again, or choose another folder with -o."
                )

    def _folder(self, flight: Flight) -> Path:
        """That of this flight's earlier results, or else a name that nothing has yet."""
        for name in flight.names():
            if (folder := self.output / name) not in self._done:
                record = read_record(folder)
                if record is None or (_shares_captures(record, flight) and self._gives_way(record)):
                    break
        return folder


def _shares_captures(record: Record, flight: Flight) -> bool:
    earlier = {*record.get("capture_ids", ())}
    same_camera = record.get("camera", {}).get("serial") == flight.camera.serial
    return same_camera and any(capture.id in earlier for capture in flight.captures)
