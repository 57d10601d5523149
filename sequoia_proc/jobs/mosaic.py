"""`mosaic`: a georeferenced map of each flight."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np

from sequoia_proc.constants import Blend, PathLike
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.cog import cog_size, write_cog
from sequoia_proc.io.crs import crs_name
from sequoia_proc.io.files import write_text, writing_to
from sequoia_proc.io.raster import NOT_ALIGNED, Layer, Provenance, Raster
from sequoia_proc.io.reading import MAX_PIXELS, MAX_SIDE
from sequoia_proc.io.writing import write_raster
from sequoia_proc.mapping.anchoring import Anchor, in_two_rounds, outline_of
from sequoia_proc.mapping.blending import Mosaic
from sequoia_proc.mapping.levelling import level
from sequoia_proc.mapping.map_folder import Field, MapFolder, fields_of, files_of
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.mapping.season import Aligner
from sequoia_proc.mapping.stored import Stored, flight_files, keep_with_flight, placement_for
from sequoia_proc.report.map import PREVIEW_SIDE, warnings_on, write_footprints, write_map_report
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.locks import locked
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.runs.records import Record, command_line, read_record
from sequoia_proc.sources.finding import MAPS
from sequoia_proc.sources.flights import find_flights

_MOST_ENLARGED = 8
_SHARED_TAGS = ("camera", "serial", "time", "date", "calibration", "scale", "sensor_model")
_SHARED_STEPS = ("altered", "steps", "simulated", "formula")


@dataclass(frozen=True)
class MapResult:
    """`summary` is the map's entry in `run.json`; see docs/formats.md. One that is not new stood
    already."""

    path: Path
    summary: Record
    is_new: bool


@dataclass(frozen=True)
class MosaicResult:
    output: Path
    maps: Sequence[MapResult]
    left_out: Sequence[str]
    notes: Sequence[str]


def mosaic(
    source: PathLike = "ndvi",
    output: PathLike = MAPS,
    *,
    resolution: float | None = None,
    align_to: PathLike | None = None,
    control: PathLike | None = None,
    blend: Blend = "mean",
    photos: bool = False,
    compress: bool = False,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> MosaicResult:
    """Join frames or photos into a georeferenced map of each flight, with all dates lined up.

    Args:
        source: A folder of frames from `ndvi`, `index` or `reflectance`, or of RGB photos.
        output: The folder that gets `<flight>.tif`, a preview and a report.
        resolution: A pixel's side in metres. By default, the reference's, or that of the frames.
        align_to: The map to bring all flights onto, or `none` to leave each where its GPS puts it.
            By default, the maps that are in `output` already, or else the earliest flight.
        control: Surveyed points: OpenDroneMap's `gcp_list.txt`, or a CSV file with `map_x`,
            `map_y`, `true_x` and `true_y`.
        blend: `mean` takes each pixel's level from all frames that show it; `nearest` from one.
        photos: Map the folder's RGB photos, though it holds TIFFs too.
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
    if blend not in get_args(Blend):
        raise InputError(f"blend must be one of {', '.join(get_args(Blend))}.")
    if folder.resolve() == source.resolve():
        raise OutputError(f"{folder} is the source itself. Choose another folder with -o.")
    lineage, aligner = Lineage(), Aligner.of(align_to, control, workers)
    flights, faults, notes = find_flights(source, lineage, folder, photos)
    fields = [*fields_of(flights, source.is_dir())]
    sources = {frame.source.path.parent for flight in flights for frame in flight}
    mapper = _Mapper(sources, lineage, aligner, resolution, blend, compress, workers, scheduler)
    options = {"resolution": resolution, "align_to": align_to, "control": control}
    options |= {"blend": blend, "photos": photos, "compress": compress}
    words = ["sequoia-proc", "mosaic", source, "-o", folder]
    command = command_line(words, options, mosaic.__kwdefaults__ or {})
    made, stopped = dict[Field, MapResult](), list[InputError]()

    def attempt(field: Field, is_last: bool) -> bool:
        try:
            with open_output(
                folder, MAPS, {"folder": folder.resolve()}, command=command, force=force
            ) as out:
                if not (result := mapper.map_of(out, field, is_last)):
                    return False
            made[field] = result
            notes.extend(out.notes)
        except InputError as error:
            if type(error) is OutputError:  # the next map would fare no better
                raise
            stopped.append(error)
        return True

    with locked(folder):
        in_two_rounds(fields, attempt)
    if not (maps := [made[field] for field in fields if field in made]):
        raise type(stopped[0])("\n".join(dict.fromkeys(map(str, stopped))))
    faults += [*map(str, stopped), *(why for result in maps for why in result.summary["left_out"])]
    notes += [
        f"{result.path.stem}: {text}" for result in maps for text in warnings_on(result.summary)
    ]
    for name, about in (read_record(folder) or {})[MAPS].items():
        origin = Path(about["source"])
        if origin.is_relative_to(source.resolve()) and origin not in sources:
            notes.append(f"The map {name} was kept as it is, though {origin} has no frames now.")
    return MosaicResult(folder, maps, faults, notes)


@dataclass(frozen=True)
class _Mapper:
    sources: set[Path]
    lineage: Lineage
    aligner: Aligner
    resolution: float | None
    blend: Blend
    compress: bool
    workers: int | None
    scheduler: str | None
    waiting: dict[Field, Stored] = field(default_factory=dict)

    def map_of(self, output: Output, field: Field, is_last: bool) -> MapResult | None:
        """Make one field's map, unless it is there. The other maps stay as they are.

        None if it cannot be aligned yet, unless this `is_last` chance.
        """
        folder, frames = MapFolder(output, self.lineage, self.sources, field), field.frames
        files, paths = files_of(folder.name), [frame.source.path for frame in frames]
        origins = self.lineage.origins(paths, output.earlier_steps, whole=field.is_whole_flight)
        output.keep({file for name in folder.others for file in files_of(name)}.__contains__)
        stored = self.waiting.pop(field, None) or placement_for(
            frames, [*folder.placements, *flight_files(frames)], self.workers, self.scheduler
        )
        anchored = self.aligner.anchored(stored, frames, folder.earlier)
        assert anchored.alignment
        if anchored.alignment.status == NOT_ALIGNED and not is_last:
            self.waiting[field] = stored
            return None
        self.aligner.require_control_met(anchored.alignment, folder.earlier, frames[0].flight)
        settings = folder.name, self.resolution, self.blend, self.compress
        key = step_key([origin.digests for origin in origins], settings, anchored.text)
        if step := output.finished(key, origins):
            summary = step.result
        else:
            mosaic = self._mosaic(anchored.placement.placed(frames), anchored.alignment.anchor)
            layer = mosaic.layer(anchored.alignment.tagged(_provenance(mosaic.frames, field)))
            output.prepare(files, origins, cog_size(layer), "Give a coarser --resolution")
            summary = {"flight": folder.name} | _summary(anchored, field, layer)
            summary = self._write(output, files, mosaic, layer, anchored, summary)
            output.add(key, files, summary, origins)
        output.commit({MAPS: folder.others | {folder.name: summary | field.identity}})
        keep_with_flight(anchored, frames, field.suffix)
        return MapResult(output.folder / files[0], summary | field.identity, is_new=not step)

    def _mosaic(self, frames: Sequence[Placed], anchor: Anchor) -> Mosaic:
        native_m = float(np.median([frame.pixel_m for frame in frames]))
        least_m, most_m = native_m / _MOST_ENLARGED, native_m * min(frames[0].image.layer.shape) / 4
        if self.resolution and not least_m <= self.resolution <= most_m:
            raise InputError(
                f"--resolution {self.resolution:g} m does not suit frames with pixels of "
                f"{native_m:.2g} m. Give from {least_m:.2g} to {most_m:.2g}."
            )
        pixel_m = self.resolution or anchor.pixel_for(native_m)
        mosaic = Mosaic.on_grid(frames, anchor.crs, pixel_m, anchor.corner)
        if max(shape := mosaic.shape) > MAX_SIDE or math.prod(shape) > MAX_PIXELS:
            raise InputError(
                f"The map of {frames[0].image.flight} would be {shape[1]:,} × {shape[0]:,} px. "
                "Give "
                f"a --resolution coarser than {pixel_m:g} m."
            )
        return mosaic

    def _write(
        self,
        output: Output,
        files: Sequence[str],
        mosaic: Mosaic,
        layer: Layer,
        stored: Stored,
        summary: Record,
    ) -> Record:
        raster, picture, footprints, page, quality_path, placement = map(output.staged, files)
        write_text(placement, stored.text)
        is_mean, pool = self.blend == "mean", (self.workers, self.scheduler)
        with writing_to(output.folder), TemporaryDirectory(dir=output.staging) as scratch:
            levelling, quality = level(mosaic.frames, Path(scratch), is_mean, *pool)
            mosaic = replace(mosaic, levelling=levelling if is_mean else None)
            blocks = run_whole(mosaic.read, mosaic.windows, "Blending", *pool)
            pieces = zip(mosaic.windows, blocks, strict=True)
            small = write_cog(raster, layer, pieces, PREVIEW_SIDE, self.compress)
        write_raster(quality_path, replace(quality, provenance=layer.provenance))
        summary = summary | {"blend": self.blend} | _agreement(quality, small)
        write_footprints(footprints, mosaic.frames)
        write_map_report(page, picture, small, quality, mosaic.frames, summary)
        return summary


def _provenance(frames: Sequence[Placed], field: Field) -> Provenance:
    first = frames[0].image.layer.provenance
    heights = [frame.image.layer.provenance.height_m or frame.height_m for frame in frames]
    return Provenance(
        flight=(first.flight or field.frames[0].flight) + field.suffix,
        flight_id=field.flight_id,
        height_m=round(float(np.median(heights)), 1),
        **{tag: getattr(first, tag) for tag in _SHARED_TAGS + _SHARED_STEPS},
    )


def _summary(stored: Stored, field: Field, layer: Layer) -> Record:
    frames, left_out = (
        stored.placement.placed(field.frames),
        stored.placement.left_out(field.frames),
    )
    matched = sum(frame.pose.matched for frame in frames)
    assert stored.alignment
    return {
        "date": layer.provenance.date,
        "limits": layer.provenance.limits(layer.bands[0]),
        "crs": crs_name(stored.alignment.anchor.crs),
        "resolution_m": layer.pixel_m,
        "width": layer.shape[1],
        "height": layer.shape[0],
        "outline": outline_of(frames).round(7).tolist(),
        "matched": matched,
        "from_gps": len(frames) - matched,
        "without_fix": [frame.image.capture for frame in frames if not frame.pose.fixed],
        "left_out": [f"{image.source.path}: {why.rstrip('.')}." for image, why in left_out],
        **stored.placement.figures,
        "alignment": asdict(stored.alignment),
    }


def _agreement(quality: Raster, small: Raster) -> Record:
    """The usual difference between two views: for bands, as a share of the map's usual value."""
    several = quality.band("views") > 1
    differences = {}
    for band in small.bands if several.any() else ():
        # Two draws from a normal distribution differ by 0.95 of its spread, in the median.
        usual = 0.95 * float(np.median(quality.band(f"{band}_spread")[several]))
        differences[band] = (
            usual / max(float(np.nanmedian(small.band(band))), 1e-30)
            if len(small.bands) > 1
            else usual
        )
    views = quality.band("views")[np.isfinite(quality.band("views"))]
    is_known = differences and np.isfinite([*differences.values()]).all()
    return {
        "views": float(np.median(views)) if views.size else 0,
        "overlap_difference": differences if is_known else None,
    }
