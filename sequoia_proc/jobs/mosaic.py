"""`mosaic`: a georeferenced map of each flight."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.cog import cog_size, write_cog
from sequoia_proc.io.files import file_name, significant
from sequoia_proc.io.flight_names import names_from
from sequoia_proc.io.raster import Layer, Provenance, Window, windows
from sequoia_proc.mapping.blending import blended
from sequoia_proc.mapping.overlaps import disagreements
from sequoia_proc.mapping.placement import PHOTOGRAMMETRY, Placement, place
from sequoia_proc.mapping.separate_fields import by_field
from sequoia_proc.report.map import PREVIEW_SIDE, warnings_on, write_footprints, write_map_report
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.runs.records import Record, command_line, read_record, relocated
from sequoia_proc.sources.finding import MAPS, find_sources
from sequoia_proc.sources.opening import Opened, by_flight, open_all

_SUFFIXES = (".tif", ".png", ".geojson", ".html")
_UNEVEN_PX = 3.5
_MOST_ENLARGED = 8
_WINDOW = (1024, 1024)
_SHARED_TAGS = (
    "camera",
    "serial",
    "time",
    "date",
    "calibration",
    "scale",
    "sensor_model",
    "altered",
    "steps",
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
class _Field:
    """The frames of one map. `suffix` tells it from the other fields of its flight."""

    frames: Sequence[Opened]
    suffix: str
    is_whole_flight: bool

    @property
    def flight_id(self) -> str | None:
        timed, _, digest = (self.frames[0].layer.provenance.flight_id or "").rpartition("-")
        return f"{timed}{self.suffix}-{digest}" if digest else None


@dataclass(frozen=True)
class _Mapper:
    """`sources` are the folders of frames that this run maps."""

    sources: set[Path]
    lineage: Lineage
    resolution: float | None
    compress: bool
    workers: int | None
    scheduler: str | None

    def map_of(self, output: Output, field: _Field) -> MapResult:
        """Make one field's map, unless it is there. The other maps stay as they are."""
        frames, maps = field.frames, _earlier_maps(output, self.lineage)
        identity = _identity(frames)
        replaced = [name for name, earlier in maps.items() if self._replaces(identity, earlier)]
        others = {name: summary for name, summary in maps.items() if name not in replaced}
        name = next(iter(replaced), None) or _free_name(field, identity["kind"], others)
        files, paths = _files([name]), [frame.source.path for frame in frames]
        origins = self.lineage.origins(paths, output.earlier_steps, whole=field.is_whole_flight)
        key = step_key([origin.digests for origin in origins], name, self.resolution, self.compress)
        output.keep(set(_files(others)).__contains__)
        if step := output.finished(key, origins):
            summary = step.result
        else:
            output.prepare(files, origins)
            placement = place(frames, self.workers, self.scheduler)
            _require_flat(placement)
            layer = blended(placement, self._pixel_m(placement), _provenance(placement, field))
            output.prepare(files, origins, cog_size(layer), "Give a coarser --resolution")
            summary = _summary(placement, layer, self.workers) | {"flight": name}
            raster, picture, footprints, page = map(output.staged, files)
            small = write_cog(raster, layer, self._pieces(layer), PREVIEW_SIDE, self.compress)
            write_footprints(footprints, placement)
            write_map_report(page, picture, small, placement, summary)
            output.add(key, files, summary, origins)
        output.commit({MAPS: others | {name: summary | identity}})
        return MapResult(output.folder / files[0], summary | identity)

    def _pixel_m(self, placement: Placement) -> float:
        native_m = float(np.median([frame.pixel_m for frame in placement.frames]))
        least_m = native_m / _MOST_ENLARGED
        most_m = native_m * min(placement.frames[0].image.layer.shape) / 4
        if self.resolution and not least_m <= self.resolution <= most_m:
            raise InputError(
                f"--resolution {self.resolution:g} m does not suit frames with pixels of "
                f"{native_m:.2g} m. Give from {least_m:.2g} to {most_m:.2g}."
            )
        return self.resolution or significant(native_m, 2)

    def _replaces(self, new: Record, earlier: Record) -> bool:
        """A part of a flight, given from another folder, does not take the place of the whole."""
        source = Path(earlier["source"])
        same_source = earlier["source"] == new["source"] or not source.exists()
        if earlier["kind"] != new["kind"] or (source in self.sources and not same_source):
            return False
        frames, earlier_frames = {*new["frames"]}, {*earlier["frames"]}
        return bool(frames & earlier_frames) and (same_source or frames >= earlier_frames)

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
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> MosaicResult:
    """Join frames into a georeferenced map of each flight.

    Args:
        source: A folder of frames from `ndvi`, `index` or `reflectance`.
        output: The folder that gets `<flight>.tif`, a preview and a report.
        resolution: A pixel's side in metres. By default, that of the frames.
        compress: Pack the maps.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many images to work on at a time. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        Each map's path and figures, and the frames that were left out.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    source, folder = Path(source), Path(output)
    if resolution is not None and not 1e-4 <= resolution <= 100:
        raise InputError("--resolution is a pixel's size in metres, such as 0.1.")
    if folder.resolve() == source.resolve():
        raise OutputError(f"{folder} is the source itself. Choose another folder with -o.")
    lineage = Lineage()
    found = find_sources(source, lineage, skip=[folder])
    images, faults = open_all(found.sources)
    frames = [image for image in images if not image.layer.place]
    if not frames:
        raise InputError(f"{source} holds maps already. Name a folder of frames, such as ndvi.")
    sources = {frame.source.path.parent for frame in frames}
    mapper = _Mapper(sources, lineage, resolution, compress, workers, scheduler)
    options = {"resolution": resolution, "compress": compress}
    words = ["sequoia-proc", "mosaic", source, "-o", folder]
    command, details = (
        command_line(words, options, {"compress": False}),
        {"folder": folder.resolve()},
    )
    maps, stopped, notes = [], list[InputError](), list(found.notes)
    if len(frames) < len(images):
        notes.append(f"{len(images) - len(frames)} raster(s) are maps already, and were not used.")
    with locked(folder):
        for field in _fields(frames, source.is_dir()):
            try:
                with open_output(folder, MAPS, details, command=command, force=force) as out:
                    maps.append(mapper.map_of(out, field))
                notes += out.notes
            except InputError as error:
                if type(error) is OutputError:  # the next map would fare no better
                    raise
                stopped.append(error)
    if not maps:
        raise type(stopped[0])("\n".join(map(str, stopped)))
    faults += [*found.left_out, *map(str, stopped)]
    faults += [why for made in maps for why in made.summary["left_out"]]
    notes += [f"{made.path.stem}: {text}" for made in maps for text in warnings_on(made.summary)]
    for name, about in (read_record(folder) or {})[MAPS].items():
        origin = Path(about["source"])
        if origin.is_relative_to(source.resolve()) and origin not in sources:
            notes.append(f"The map {name} was kept as it is, though {origin} has no frames now.")
    return MosaicResult(folder, maps, faults, notes)


def _fields(frames: Sequence[Opened], is_folder: bool) -> Iterator[_Field]:
    for flight in by_flight(frames):
        fields = by_field(flight)
        for number, part in enumerate(fields, 1):
            yield _Field(part, f"-field{number}" * (number > 1), is_folder and len(fields) == 1)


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


def _free_name(field: _Field, kind: str, others: Record) -> str:
    """The flight's name, with the kind of map or the flight's start if another map has that."""
    name, flight_id = field.frames[0].flight + field.suffix, field.flight_id or ""
    names = [*names_from(name, flight_id)]
    if any(other["kind"] != kind for other_name, other in others.items() if other_name == name):
        names[1:] = [f"{longer}-{kind}" for longer in names]
    taken = {other.casefold() for other in others}
    candidates = map(file_name, chain(names, (f"{name}-{kind}-{n}" for n in count(2))))
    return next(candidate for candidate in candidates if candidate.casefold() not in taken)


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
        "frames": [f"{frame.serial} {frame.time or frame.capture}" for frame in known],
    }


def _require_flat(placement: Placement) -> None:
    if (placement.plane_error_px or 0) > _UNEVEN_PX:
        raise InputError(
            f"{placement.frames[0].image.source.path.parent}: the ground is too uneven for a flat "
            f"map (its frames disagree by {placement.plane_error_px:.0f} px). {PHOTOGRAMMETRY}"
        )


def _provenance(placement: Placement, field: _Field) -> Provenance:
    first = placement.frames[0].image.layer.provenance
    heights = [
        frame.image.layer.provenance.height_m or frame.camera[2] for frame in placement.frames
    ]
    shared = {tag: getattr(first, tag) for tag in _SHARED_TAGS}
    name = (first.flight or field.frames[0].flight) + field.suffix
    return Provenance(
        flight=name,
        flight_id=field.flight_id,
        height_m=round(float(np.median(heights)), 1),
        **shared,
    )


def _summary(placement: Placement, layer: Layer, workers: int | None) -> Record:
    errors, matched = placement.tie_errors_px, sum(frame.matched for frame in placement.frames)
    differences = disagreements(placement, workers)
    return {
        "limits": layer.provenance.limits(layer.bands[0]),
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
