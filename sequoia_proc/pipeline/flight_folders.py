"""Which folder a flight's results go to, and which earlier results they take the place of."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from sequoia_proc.errors import OutputError, ProtectedError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.io.files import writing_to
from sequoia_proc.io.flight_names import names_from, names_of, told_apart
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.output import open_output
from sequoia_proc.runs.records import Record, read_record


def flight_records(output: Path) -> dict[Path, Record]:
    """The record of each flight's folder in `output`, whatever the folder is called."""
    records = {folder: read_record(folder) for folder in sorted(output.glob("*/"))}
    return {
        folder: record for folder, record in records.items() if record and "capture_ids" in record
    }


class FlightFolders:
    """For one run of `flights` into `output`. `at_hand` are the ids of all captures that it read.

    A flight's earlier results are known by their captures, so their folder may be renamed.
    """

    def __init__(
        self, output: Path, product: str, flights: Sequence[Flight], at_hand: set[str], force: bool
    ) -> None:
        self._output, self._product, self._at_hand, self._force = output, product, at_hand, force
        self._earlier = flight_records(output)
        self._raw = {c.first.path.parent for flight in flights for c in flight.sortie}
        self._superseded: set[Path] = set()
        self._done: set[str] = set()
        self.notes: list[str] = []
        renewed = {folder for flight in flights for folder in self._holding(flight)}
        for folder in renewed:
            if (other := self._earlier[folder]["product"]) != product:
                raise OutputError(f"{folder} holds {other}. Choose another folder with -o.")
        staying = [r.get("flight_id") for f, r in self._earlier.items() if f not in renewed]
        self._names = told_apart([*(flight.id for flight in flights), *filter(None, staying)])

    def folder_for(self, flight: Flight) -> Path:
        """That of its earlier results, or a new one.

        Raises `ProtectedError` if those results came from captures that are no longer at hand.
        """
        holding = self._holding(flight)
        # Beside a folder that we named, one that the user named is a copy, and theirs.
        holding = [folder for folder in holding if self._is_named_by_us(folder)] or holding[:1]
        for folder in holding if not self._force else ():
            record = self._earlier[folder]
            if gone := {*record["capture_ids"], *record.get("panel_ids", ())} - self._at_hand:
                raise ProtectedError(
                    f"{folder} was made with {len(gone)} capture(s) that are not among these "
                    "frames, so it is kept as it is. Give the whole flight, choose another -o, or "
                    "give --force to replace it."
                )
        self._make_way_for(flight, holding)
        self._superseded |= set(holding[1:])
        self._superseded -= set(holding[:1])
        if not holding:
            return self._free_folder(flight.id, None)
        is_ours = self._is_named_by_us(holding[0])
        del self._earlier[holding[0]]
        return self._renamed(holding[0], flight.id) if is_ours else holding[0]

    def finished(self, flight: Flight) -> None:
        self._done |= {capture.id for capture in flight.sortie if capture.is_panel}
        self._done |= {capture.id for capture in flight.captures}

    def withdraw_superseded(self) -> None:
        """Remove earlier results whose captures now belong to other folders, as when a card was
        first run half copied. Later commands would count them twice."""
        for folder in sorted(self._superseded):
            if self._done >= self._at_hand & {*self._earlier[folder]["capture_ids"]}:
                with open_output(folder, self._product, force=self._force) as output:
                    output.withdraw()
                self.notes.append(f"The results in {folder} were replaced by those of this run.")

    def _holding(self, flight: Flight) -> list[Path]:
        ids = {capture.id for capture in flight.captures}
        return [
            folder
            for folder, record in self._earlier.items()
            if record["camera"]["serial"] == flight.camera.serial
            and not ids.isdisjoint(record["capture_ids"])
        ]

    def _is_named_by_us(self, folder: Path) -> bool:
        if flight_id := self._earlier[folder].get("flight_id"):
            return folder.name in names_of(flight_id)
        return folder.name == Path(self._earlier[folder]["folder"]).name  # format version 1

    def _make_way_for(self, flight: Flight, renewed: Iterable[Path]) -> None:
        """A name that two flights could have goes to neither, whichever of them came first."""
        for folder in self._earlier.keys() - {*renewed}:
            flight_id = self._earlier[folder].get("flight_id")
            is_contested = folder.name in names_of(flight.id) and flight_id in self._names
            if flight_id and is_contested and self._is_named_by_us(folder):
                self._earlier[self._renamed(folder, flight_id)] = self._earlier.pop(folder)

    def _renamed(self, folder: Path, flight_id: str) -> Path:
        if (target := self._free_folder(flight_id, folder)) != folder:
            with locked(folder):
                pass  # which shows that no other run is at work in it
            with writing_to(folder):
                folder.rename(target)
            self.notes.append(
                f"{folder} is now called {target}, which tells it from other flights."
            )
        return target

    def _free_folder(self, flight_id: str, present: Path | None) -> Path:
        """Under the plainest name that tells it from the other flights, and is not taken."""
        for folder in (self._output / n for n in names_from(self._names[flight_id], flight_id)):
            record = read_record(folder)
            is_taken = (
                record and record["product"] == self._product
            ) or folder.resolve() in self._raw
            if folder == present or not (is_taken or (present and folder.exists())):
                break
        return folder
