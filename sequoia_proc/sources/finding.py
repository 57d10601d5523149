"""Finding the finished rasters and photos under a path, ours and other programs'."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from sequoia_proc.cameras.photo import open_photo
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.files import PHOTO_SUFFIXES, TIFF_SUFFIXES, visible_files
from sequoia_proc.io.foreign import Decoding
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reading import AS_TAGGED, open_raster
from sequoia_proc.runs.records import read_record

MAPS = "maps"


@dataclass(frozen=True)
class Source:
    """`relative` is its place under the path that was given."""

    path: Path
    relative: Path

    @property
    def is_photo(self) -> bool:
        return self.path.suffix.lower() in PHOTO_SUFFIXES

    @property
    def files(self) -> list[Path]:
        """Its own, and those that may lie beside it to place it on the ground."""
        endings = (".tfw", ".prj", f"{self.path.suffix}.aux.xml")
        return [self.path, *map(self.path.with_suffix, endings)]

    def open(self, decoding: Decoding = AS_TAGGED) -> Layer:
        return open_photo(self.path) if self.is_photo else open_raster(self.path, decoding)


@dataclass(frozen=True)
class Opened:
    source: Source
    layer: Layer

    @property
    def flight(self) -> str:
        """Its tagged flight, else the map itself or the folder that it is in."""
        relative = self.source.relative
        if tagged := self.layer.provenance.flight:
            return tagged
        if self.layer.place:
            return relative.with_suffix("").as_posix()
        return relative.parent.as_posix() if relative.parent.name else self.source.path.parent.name

    @property
    def capture(self) -> str:
        return self.layer.provenance.capture or self.source.path.stem


def open_all(
    sources: Sequence[Source], decoding: Decoding = AS_TAGGED
) -> tuple[list[Opened], list[str]]:
    """The sources that open, and what is wrong with the others. Fails if none opens."""
    opened, faults = [], []
    for source in sources:
        try:
            opened.append(Opened(source, source.open(decoding)))
        except FrameError as error:
            faults.append(str(error))
    if not opened:
        raise InputError(faults[0])
    return opened, faults


def by_flight(images: Sequence[Opened]) -> list[list[Opened]]:
    """Images that belong together: two folders can each hold a flight of one name."""
    flights = defaultdict(list)
    for image in images:
        flights[image.source.path.parent, image.flight, image.layer.bands].append(image)
    return list(flights.values())


def find_sources(
    source: Path,
    suffixes: Sequence[str] = TIFF_SUFFIXES,
    *,
    skip: Sequence[Path] = (),
    stage_maps: bool = False,
) -> list[Source]:
    """The images at or under `source`. In our own folders, only those of a finished run count."""
    if not source.exists():
        hint = "Run `sequoia-proc ndvi FLIGHT` first, or name" if source.name == "ndvi" else "Name"
        raise InputError(f"{source} does not exist. {hint} a folder of images or a single one.")
    root = source.resolve()
    if root.is_file():
        return [Source(root, Path(root.name))]
    skipped = [path.resolve() for path in skip if root in path.resolve().parents]

    @cache
    def wanted_in(folder: Path) -> Callable[[str], bool]:
        above = (read_record(up) or {} for up in folder.parents if up.is_relative_to(root))
        pictures = not stage_maps and any(own.get("product") == "predictions" for own in above)
        if pictures or any(folder.is_relative_to(place) for place in skipped):
            return lambda _: False
        record = read_record(folder)
        if record and not record["complete"]:
            raise InputError(f"The run that wrote {folder} did not finish. Run it again first.")
        if record and record["product"] == MAPS:  # not their previews, but maps that users add
            return lambda name: name.lower().endswith(TIFF_SUFFIXES)
        return set(record["files"]).__contains__ if record else lambda _: True

    found = [
        Source(path, path.relative_to(root))
        for path in visible_files(root, suffixes)
        if wanted_in(path.parent)(path.name)
    ]
    if not found:
        raise InputError(
            f"{source} holds no {', '.join(suffixes)} images. Name a folder that does."
        )
    return found
