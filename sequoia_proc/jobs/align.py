"""`align`: any program's maps brought onto a reference."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from sequoia_proc.constants import BandNames, PathLike, Paths
from sequoia_proc.errors import OutputError
from sequoia_proc.fields.map_dates import map_dates
from sequoia_proc.io.cog import cog_size, write_cog
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import as_paths
from sequoia_proc.io.raster import LIMITS, NOT_ALIGNED, Layer, windows
from sequoia_proc.mapping.anchoring import Alignment, Anchor, Reference, aligned, in_two_rounds
from sequoia_proc.mapping.grids import corners_of, covering, resampled
from sequoia_proc.mapping.stored import alignment_from_json
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import open_output
from sequoia_proc.runs.records import command_line
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.maps import labels_of, open_maps
from sequoia_proc.sources.opening import Opened, notes_on

PRODUCT = "aligned maps"


@dataclass(frozen=True)
class AlignResult:
    """`maps` has how each file that was written is aligned; see docs/formats.md."""

    output: Path
    maps: dict[Path, Alignment]
    left_out: Sequence[str]
    notes: Sequence[str]


def align(
    maps: Paths,
    to: PathLike,
    output: PathLike = "aligned",
    *,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    compress: bool = False,
    force: bool = False,
    workers: int | None = None,
) -> AlignResult:
    """Bring maps onto a reference map of the same ground, and onto its pixel grid.

    A map that matches neither the reference nor another date beyond doubt is written where it
    lay, and is marked `not aligned` in every table made from it.

    Args:
        maps: Georeferenced TIFFs, or folders of them. They may be up to 15 m off.
        to: The reference map.
        output: The folder that gets a map of the same name for each.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        compress: Pack the maps.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many parts of a map to work on at a time. By default, one for each core.

    Returns:
        Each map's path, how far it was moved, and the error that is left.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    folder, lineage, target = Path(output), Lineage(), Reference.at(Path(to))
    listings = [find_sources(path, lineage, skip=[folder]) for path in as_paths(maps)]
    decoding = Decoding.of(scale, offset, nodata, bands)
    images, faults = open_maps(listings, decoding)
    if any(folder.resolve() in image.source.path.parents for image in images):
        raise OutputError(f"{folder} holds the maps themselves. Choose another folder with -o.")
    dates, notes = map_dates(images)
    names = {
        image.source: label.removesuffix(".tif").replace("/", "_") + ".tif"
        for image, label in zip(images, labels_of(images), strict=True)
    }
    images.sort(key=lambda image: (target.days_from(dates[image.source]), dates[image.source]))
    options = {"to": to, "bands": bands, "scale": scale, "offset": offset, "nodata": nodata}
    words = ["sequoia-proc", "align", *as_paths(maps), "-o", folder]
    command = command_line(words, options | {"compress": compress}, align.__kwdefaults__ or {})
    references, made = [target], dict[Path, Alignment]()
    with open_output(folder, PRODUCT, command=command, force=force) as out:
        out.keep(lambda name: name not in names.values())
        origins = {
            image.source: lineage.origins(image.source.files, out.earlier_steps) for image in images
        }

        def attempt(image: Opened, is_last: bool) -> bool:
            name, day, read = (
                names[image.source],
                dates[image.source] or None,
                origins[image.source],
            )
            key = step_key(
                [origin.digests for origin in read], name, day, target.anchor, decoding, compress
            )
            if step := out.finished(key, read):
                alignment, path = alignment_from_json(step.result), out.path_of(step, name)
            else:
                alignment, layer = _moved(image.layer, day, target.anchor, references, workers)
                if alignment.status == NOT_ALIGNED and not is_last:
                    return False
                out.prepare([name], read, cog_size(layer))
                parts = windows(layer.shape, (1024, 1024))
                pieces = zip(parts, run_whole(layer.read, parts, name, workers), strict=True)
                write_cog(out.staged(name), layer, pieces, 1, compress)
                path = out.path_of(out.add(key, [name], asdict(alignment), read), name)
            made[folder / name] = alignment
            if alignment.status != NOT_ALIGNED:
                references.append(replace(target, path=path, day=day))
            return True

        in_two_rounds(images, attempt)
        out.commit()
    notes += [
        f"{path.name}: {LIMITS[NOT_ALIGNED]}"
        for path, how in made.items()
        if how.status == NOT_ALIGNED
    ]
    return AlignResult(folder, made, faults, [*notes, *notes_on(images), *out.notes])


def _moved(
    layer: Layer,
    day: str | None,
    anchor: Anchor,
    references: Sequence[Reference],
    workers: int | None,
) -> tuple[Alignment, Layer]:
    alignment, found = aligned(layer, anchor.crs, day, anchor, references, workers)
    corners = corners_of(layer, anchor.crs)
    shift = found.shifts.at if found else np.zeros_like
    pixel_m = anchor.pixel_for(layer.pixel_m or anchor.pixel_m)
    grid, shape = covering(corners - shift(corners), anchor.crs, pixel_m, anchor.corner)
    moved = resampled(layer, grid, shape, lambda places: places + shift(places))
    return alignment, replace(
        moved, provenance=alignment.tagged(replace(layer.provenance, date=day))
    )
