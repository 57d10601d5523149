"""A folder of maps: what each is called, and which earlier one it takes the place of."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path

import numpy as np

from sequoia_proc.errors import InputError
from sequoia_proc.io.files import file_name
from sequoia_proc.io.flight_names import names_from
from sequoia_proc.io.raster import NOT_ALIGNED, RGB
from sequoia_proc.mapping.anchoring import UNASKED, Reference
from sequoia_proc.mapping.season import Earlier
from sequoia_proc.mapping.separate_fields import by_field
from sequoia_proc.mapping.stored import alignment_from_json
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import Output
from sequoia_proc.runs.records import Record, relocated
from sequoia_proc.sources.finding import MAPS, QUALITY
from sequoia_proc.sources.opening import Opened


@dataclass(frozen=True, eq=False)
class Field:
    """The frames of one map. `suffix` tells it from the other fields of its flight."""

    frames: Sequence[Opened]
    suffix: str
    is_whole_flight: bool

    @property
    def flight_id(self) -> str | None:
        timed, _, digest = (self.frames[0].layer.provenance.flight_id or "").rpartition("-")
        return f"{timed}{self.suffix}-{digest}" if digest else None

    @cached_property
    def identity(self) -> Record:
        """`kind` tells apart the products of one flight, and `frames` tells flights apart."""
        bands, known = self.frames[0].layer.bands, [f.layer.provenance for f in self.frames]
        kind = "rgb" if bands == RGB else "stack" if len(bands) > 1 else bands[0]
        simulated = f"-{known[0].height_m:g}m-{known[0].simulated}" if known[0].simulated else ""
        return {
            "source": str(self.frames[0].source.path.parent),
            "kind": kind + simulated,
            "frames": [
                f"{k.serial} {k.time or f.capture}" for k, f in zip(known, self.frames, strict=True)
            ],
        }


def fields_of(flights: Iterable[Sequence[Opened]], is_folder: bool) -> Iterator[Field]:
    """From the earliest, which becomes the reference of the others."""

    def start(flight: Sequence[Opened]) -> tuple[bool, str]:
        known = [frame.layer.provenance for frame in flight]
        return bool(known[0].simulated), min(frame.time or "9" for frame in known)

    for fields in map(by_field, sorted(flights, key=start)):
        for suffix, frames in fields.items():
            yield Field(frames, suffix, is_folder and len(fields) == 1)


def files_of(name: str) -> list[str]:
    """The map, its preview, footprints and page, and its quality and placement."""
    beside = [name + suffix for suffix in (".tif", ".png", ".geojson", ".html")]
    return [*beside, f"{QUALITY}/{name}.tif", f"{QUALITY}/{name}.json"]


class MapFolder:
    """As one field finds it. It takes the `name` of its earlier map, and leaves the `others`.

    `sources` are the folders of frames that this run maps.
    """

    def __init__(self, output: Output, lineage: Lineage, sources: set[Path], field: Field) -> None:
        self._folder, self._field, self._sources = output.folder, field, sources
        self._maps = _earlier_maps(output, lineage)
        self._replaced = [name for name, about in self._maps.items() if self._replaces(about)]
        self.others = {n: about for n, about in self._maps.items() if n not in self._replaced}
        self.name = next(iter(self._replaced), None) or self._free_name()

    @property
    def placements(self) -> list[Path]:
        """The files of the maps of this flight, with that of its own first."""
        frames = {*self._field.identity["frames"]}
        products = [name for name, about in self.others.items() if frames & {*about["frames"]}]
        return [self._folder / files_of(name)[-1] for name in [*self._replaced, *products]]

    @property
    def earlier(self) -> Earlier:
        paths = {name: self._folder / files_of(name)[0] for name in self._maps}
        alignments = {
            n: alignment_from_json(m["alignment"])
            for n, m in self._maps.items()
            if "alignment" in m
        }
        references = [
            Reference(
                paths[name],
                self._maps[name]["date"],
                np.array(self._maps[name]["outline"]),
                how.anchor,
            )
            for name, how in alignments.items()
            if how.status not in (NOT_ALIGNED, UNASKED) and paths[name].exists()
        ]
        references.sort(key=lambda reference: reference.day or "")
        if self._replaced and self.name not in alignments:
            with suppress(InputError):
                return Earlier(references, None, Reference.at(paths[self.name]))
        return Earlier(references, alignments.get(self.name))

    def _replaces(self, earlier: Record) -> bool:
        """A part of a flight, given from another folder, does not take the place of the whole."""
        source, new = Path(earlier["source"]), self._field.identity
        same_source = earlier["source"] == new["source"] or not source.exists()
        if earlier["kind"] != new["kind"] or (source in self._sources and not same_source):
            return False
        frames, earlier_frames = {*new["frames"]}, {*earlier["frames"]}
        return bool(frames & earlier_frames) and (same_source or frames >= earlier_frames)

    def _free_name(self) -> str:
        """The flight's name, with the kind of map or the flight's start if another map has that."""
        field, kind = self._field, self._field.identity["kind"]
        name = field.frames[0].flight + field.suffix
        names = [*names_from(name, field.flight_id or "")]
        if name in self.others and self.others[name]["kind"] != kind:
            names[1:] = [f"{longer}-{kind}" for longer in names]
        taken = {other.casefold() for other in self.others}
        candidates = map(file_name, chain(names, (f"{name}-{kind}-{n}" for n in count(2))))
        return next(candidate for candidate in candidates if candidate.casefold() not in taken)


def _earlier_maps(output: Output, lineage: Lineage) -> Record:
    """Their summaries, each with the folder that its frames are in now."""
    record = output.earlier or {}
    origins = {name: step.origins for step in output.earlier_steps for name in step.files}
    maps = {}
    for name, summary in record.get(MAPS, {}).items():
        known = origins.get(f"{name}.tif")
        source = (
            lineage.folder_of(known[0])
            if known
            else relocated(summary["source"], record, output.folder)
        )
        maps[name] = summary | {"source": str(source)}
    return maps
