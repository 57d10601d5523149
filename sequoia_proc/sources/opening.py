"""Opening the images that were found: each once, and each flight under a name of its own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import AS_TAGGED, Decoding
from sequoia_proc.io.files import significant
from sequoia_proc.io.flight_names import name_among, names_of, told_apart
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reading import open_raster
from sequoia_proc.runs.records import RECORD_NAME
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.photos import open_photo


@dataclass(frozen=True)
class Opened:
    """`flight` is a name that no other flight among the images opened with it has."""

    source: Source
    layer: Layer
    flight: str

    @property
    def capture(self) -> str:
        return self.layer.provenance.capture or self.source.path.stem

    def about_patches(self, size: int) -> dict[str, object]:
        """What its patches of `size` px have in common."""
        pixel_m = self.layer.pixel_m
        return vars(self.layer.provenance) | {
            "flight": self.flight,
            "capture": self.capture,
            "size_m": pixel_m and significant(pixel_m * size, 4),
            "source": str(self.source.path),
            "limits": ", ".join(self.layer.provenance.limits(self.layer.bands[0])),
        }


def open_source(source: Source, decoding: Decoding = AS_TAGGED) -> Opened:
    """Its flight is the tagged one, else the map itself or the folder that it is in."""
    layer = open_photo(source.path) if source.is_photo else open_raster(source.path, decoding)
    known, folder, relative = layer.provenance, source.path.parent.name, source.relative
    if known.flight_id and folder in names_of(known.flight_id):
        return Opened(source, layer, folder)
    if known.flight or layer.place:
        return Opened(source, layer, known.flight or relative.with_suffix("").as_posix())
    return Opened(source, layer, relative.parent.as_posix() if relative.parent.name else folder)


def open_all(
    sources: Sequence[Source], decoding: Decoding = AS_TAGGED
) -> tuple[list[Opened], list[str]]:
    """The sources that open, and what is wrong with the others.

    Raises `FrameError` if none opens, and `InputError` if one result is there twice.
    """
    opened, faults = [], []
    for source in sources:
        try:
            opened.append(open_source(source, decoding))
        except FrameError as error:
            faults.append(str(error))
    if not opened:
        raise FrameError(faults[0])
    _require_no_doubles(opened)
    return _named_apart(opened), faults


def by_flight(images: Sequence[Opened]) -> list[list[Opened]]:
    """The images of each flight and product."""
    flights = defaultdict(list)
    for image in images:
        flights[image.source.path.parent, image.flight, image.layer.bands].append(image)
    return list(flights.values())


def notes_on(images: Sequence[Opened]) -> list[str]:
    return [note for image in images for note in image.layer.notes]


def _require_no_doubles(images: Sequence[Opened]) -> None:
    """Frames that the user has put together in one folder of their own are taken as they are."""
    first: dict[object, Opened] = {}
    for image in (image for image in images if image.layer.provenance.calibration):
        layer, known = image.layer, image.layer.provenance
        moment = known.serial, known.time or (known.flight_id or image.flight, known.capture)
        look = layer.bands, known.simulated, known.simulated and known.height_m, known.shrink
        # Patches that were saved as files differ only in where they were cut.
        cut = (known.axis_col, known.axis_row, layer.place) if known.capture else None
        key = moment, look, bool(layer.place), cut
        twin, folder = first.setdefault(key, image), image.source.path.parent
        if twin is not image and (
            layer.place or twin.source.path.parent != folder or (folder / RECORD_NAME).exists()
        ):
            raise InputError(
                f"{twin.source.path} and {image.source.path} show the same "
                f"{'flight' if layer.place else 'capture'}, which would be counted twice. Move the "
                "copy elsewhere, or name the folder or file that you mean."
            )


def _named_apart(images: list[Opened]) -> list[Opened]:
    ids: dict[Source, str] = {}
    for frames in by_flight(images):
        fallback = _flight_id(frames)
        ids |= {i.source: i.layer.provenance.flight_id or fallback for i in frames}
    apart = told_apart(filter(None, ids.values()))
    return [replace(i, flight=name_among(i.flight, ids[i.source], apart)) for i in images]


def _flight_id(frames: Sequence[Opened]) -> str:
    """Rasters of format version 1 may have none, but their times tell flights apart as well."""
    known = frames[0].layer.provenance
    if not (known.flight and known.time and known.calibration):
        return ""
    start = min(frame.layer.provenance.time or known.time for frame in frames)
    return f"{known.flight}_{start[11:13]}{start[14:16]}-{known.serial}"
