"""`mosaic`: a georeferenced map of each flight."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.cog import write_cog
from sequoia_proc.io.files import file_name
from sequoia_proc.io.raster import Layer, Provenance, Window, windows
from sequoia_proc.mapping.blending import blended
from sequoia_proc.mapping.overlaps import disagreements
from sequoia_proc.mapping.placement import PHOTOGRAMMETRY, Placement, place
from sequoia_proc.mapping.separate_fields import by_field
from sequoia_proc.report.map import PREVIEW_SIDE, warnings_on, write_footprints, write_map_report
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.records import Record, locked, read_record, recorded, supersedes
from sequoia_proc.runs.resume import Journal, stamps, step_key
from sequoia_proc.sources.finding import MAPS, Opened, by_flight, find_sources, open_all

_SUFFIXES = (".tif", ".png", ".geojson", ".html")
_UNEVEN_PX = 3.5
_WINDOW = (1024, 1024)
_SHARED_TAGS = (
    "camera",
    "serial",
    "time",
    "date",
    "calibration",
    "scale",
    "sensor_model",
    "simulated",
)


@dataclass(frozen=True)
class MapResult:
    """`summary` is the map's entry in `run.json`; see docs/formats.md."""

    path: Path
    summary: Record


@dataclass(frozen=True)
class MosaicResult:
    output: Path
    maps: Sequence[MapResult]
    left_out: Sequence[str]
    notes: Sequence[str]


@dataclass(frozen=True)
class _Mapper:
    """`sources` are the folders of frames that this run maps."""

    folder: Path
    sources: set[Path]
    resolution: float | None
    compress: bool
    workers: int | None
    scheduler: str | None

    def map_of(self, frames: Sequence[Opened], flight: str) -> MapResult:
        """Make one flight's map, unless it is there. Other flights' maps stay as they are."""
        maps = (read_record(self.folder) or {}).get(MAPS, {})
        identity, journal = _identity(frames), Journal(self.folder)
        name = self._name(flight, identity, maps)
        files = _files([name])
        key = step_key(stamps(f.source.path for f in frames), self.resolution, self.compress)
        if key in journal.results and name in maps:
            # Recording it again mends what a killed run left.
            with recorded(self.folder, MAPS, [], {MAPS: maps}, _files(maps)):
                return MapResult(self.folder / files[0], maps[name])
        placement = place(frames, self.workers, self.scheduler)
        _require_flat(placement)
        pixel_m = self.resolution or float(
            f"{np.median([f.pixel_m for f in placement.frames]):.2g}"
        )
        if pixel_m > min(frames[0].layer.shape) * placement.frames[0].pixel_m / 4:
            raise InputError(f"--resolution {pixel_m:g} m is over a quarter of a frame. Give less.")
        layer = blended(placement, pixel_m, _provenance(placement, name))
        summary = _summary(placement, layer, self.workers) | identity
        others = {other: own for other, own in maps.items() if not self._replaces(identity, own)}
        with recorded(self.folder, MAPS, files, {MAPS: others}, _files(others)) as record:
            raster, picture, footprints, page = (self.folder / own for own in files)
            small = write_cog(raster, layer, self._pieces(layer), PREVIEW_SIDE, self.compress)
            write_footprints(footprints, placement)
            write_map_report(page, picture, small, placement, summary)
            record[MAPS] = others | {name: summary}
        journal.add(key, files, None)
        return MapResult(raster, summary)

    def _replaces(self, own: Record, earlier: Record) -> bool:
        source = Path(earlier["source"])
        same_source = earlier["source"] == own["source"] or not source.exists()
        if earlier["kind"] != own["kind"] or (source in self.sources and not same_source):
            return False
        return supersedes({*own["frames"]}, {*earlier["frames"]}, same_source)

    def _name(self, flight: str, own: Record, maps: Record) -> str:
        """That of the same frames' earlier map, or else a name that no other map has."""
        taken = {name.casefold() for name, other in maps.items() if not self._replaces(own, other)}
        longer = (f"{flight}-{own['kind']}" + f"-{n}" * (n > 1) for n in count(1))
        names = map(file_name, chain([flight], longer))
        return next(name for name in names if name.casefold() not in taken)

    def _pieces(self, layer: Layer) -> Iterator[tuple[Window, Array]]:
        parts = windows(layer.shape, _WINDOW)
        blocks = run_whole(layer.read, parts, "Blending", self.workers, self.scheduler)
        return zip(parts, blocks, strict=True)


def mosaic(
    source: PathLike = "ndvi",
    output: PathLike = MAPS,
    *,
    resolution: float | None = None,
    compress: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> MosaicResult:
    """Join the frames under `source` into `output/<flight>.tif`, at `resolution` metres a pixel."""
    source, folder = Path(source), Path(output)
    if resolution is not None and not 1e-4 <= resolution <= 100:
        raise InputError("--resolution is a pixel's size in metres, such as 0.1.")
    if folder.resolve() == source.resolve():
        raise OutputError(f"{folder} is the source itself. Choose another folder with -o.")
    images, faults = open_all(find_sources(source, skip=[folder]))
    frames = [image for image in images if not image.layer.place]
    if not frames:
        raise InputError(f"{source} holds maps already. Name a folder of frames, such as ndvi.")
    sources = {frame.source.path.parent for frame in frames}
    mapper = _Mapper(folder, sources, resolution, compress, workers, scheduler)
    maps, stopped = [], []
    with locked(folder):
        for name, own in _fields(frames):
            try:
                maps.append(mapper.map_of(own, name))
            except OutputError:
                raise
            except InputError as error:
                stopped.append(str(error))
    if not maps:
        raise InputError("\n".join(stopped))
    faults += [*stopped, *(why for own in maps for why in own.summary["left_out"])]
    notes = [f"{own.path.stem}: {text}" for own in maps for text in warnings_on(own.summary)]
    for name, about in (read_record(folder) or {})[MAPS].items():
        origin = Path(about["source"])
        if origin.is_relative_to(source.resolve()) and origin not in sources:
            notes.append(f"The map {name} was kept as it is, though {origin} has no frames now.")
    return MosaicResult(folder, maps, faults, notes)


def _fields(frames: Sequence[Opened]) -> Iterator[tuple[str, list[Opened]]]:
    for flight in by_flight(frames):
        for number, own in enumerate(by_field(flight), 1):
            yield own[0].flight + f"-field{number}" * (number > 1), own


def _files(names: Iterable[str]) -> list[str]:
    return [name + suffix for name in names for suffix in _SUFFIXES]


def _identity(frames: Sequence[Opened]) -> Record:
    """`kind` tells apart the products of one flight, and `frames` tells flights apart."""
    bands, known = frames[0].layer.bands, [frame.layer.provenance for frame in frames]
    kind = "stack" if len(bands) > 1 else bands[0]
    return {
        "source": str(frames[0].source.path.parent),
        "kind": kind
        + (f"-{known[0].height_m:g}m-{known[0].simulated}" if known[0].simulated else ""),
        "frames": [f"{own.serial} {own.time or own.capture}" for own in known],
    }


def _require_flat(placement: Placement) -> None:
    if (placement.plane_error_px or 0) > _UNEVEN_PX:
        raise InputError(
            f"{placement.frames[0].image.source.path.parent}: the ground is too uneven for a flat "
            f"map (its frames disagree by {placement.plane_error_px:.0f} px). {PHOTOGRAMMETRY}"
        )


def _provenance(placement: Placement, name: str) -> Provenance:
    first = placement.frames[0].image.layer.provenance
    heights = [
        frame.image.layer.provenance.height_m or frame.camera[2] for frame in placement.frames
    ]
    shared = {tag: getattr(first, tag) for tag in _SHARED_TAGS}
    return Provenance(flight=name, height_m=round(float(np.median(heights)), 1), **shared)


def _summary(placement: Placement, layer: Layer, workers: int | None) -> Record:
    errors, matched = placement.tie_errors_px, sum(frame.matched for frame in placement.frames)
    differences = disagreements(placement, workers)
    return {
        "flight": layer.provenance.flight,
        "crs": placement.crs,
        "resolution_m": layer.pixel_m,
        "width": layer.shape[1],
        "height": layer.shape[0],
        "matched": matched,
        "from_gps": len(placement.frames) - matched,
        "without_fix": [frame.image.capture for frame in placement.frames if not frame.fixed],
        "left_out": [f"{image.source.path}: {why}." for image, why in placement.left_out],
        "pairs": len(placement.pairs),
        "tie_error_px": float(np.median(errors)) if errors.size else None,
        "tie_error_p90_px": float(np.percentile(errors, 90)) if errors.size else None,
        "gps_error_m": placement.gps_error_m,
        "heading_from_gps": placement.heading_from_gps,
        "compass_error_deg": placement.compass_error_deg,
        "overlap_difference": dict(
            zip(layer.bands, np.median(differences, 0).tolist(), strict=True)
        )
        if differences.size
        else None,
    }
