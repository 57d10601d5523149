"""`index`: vegetation indices from raw frames, stacks, maps or photos."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Unpack

from sequoia_proc.constants import BandNames, PathLike, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.indices import Index, find_indices
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import PHOTO_SUFFIXES, TIFF_SUFFIXES, as_paths
from sequoia_proc.io.index_layers import as_index, unfit_for
from sequoia_proc.io.raster import LIMITS, RGB, Layer
from sequoia_proc.io.writing import write_derived
from sequoia_proc.jobs.process import RunResult, process
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.survey import holds_raw_frames
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.copies import Copies, Copy
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.records import command_line
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.opening import Opened, notes_on, open_all
from sequoia_proc.sources.stacks import stacked


def index(
    name: str | Sequence[str],
    flights: Paths,
    output: PathLike | None = None,
    *,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    **options: Unpack[FlightOptions],
) -> RunResult:
    """Vegetation indices, in one pass over raw frames, band stacks, maps or photos.

    Args:
        name: One of `INDICES`, or `NAME=FORMULA`. Several as a list, or with commas between.
        flights: A file or folder, searched in depth, or several. Raw frames go as in `ndvi`.
        output: By default, a folder called after the index. For several, it gets such a folder
            for each.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        **options: See `FlightOptions`.

    Returns:
        What was written for each flight or raster, and what was left out.

    Raises:
        CalibrationError: If no flight can be calibrated as asked.
        InputError: If no source has the bands or the calibration, or an option cannot be used.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    indices, settings, sources = find_indices(name), Settings(**options), as_paths(flights)
    if len(indices) == 1:
        root, outputs = (
            Path(output or indices[0].name),
            {indices[0]: Path(output or indices[0].name)},
        )
    else:
        root, outputs = (
            Path(output or ""),
            {each: Path(output or "", each.name) for each in indices},
        )
    if holds_raw_frames(sources):
        return process({str(each): folder for each, folder in outputs.items()}, sources, settings)
    if settings.skip or settings.has_functions:
        raise InputError(f"{sources[0]} holds no raw frames, so no stage can be changed.")
    typed = {"bands": bands, "scale": scale, "offset": offset, "nodata": nodata}
    products = ",".join(map(str, indices))
    command = command_line(
        ["sequoia-proc", "index", products, *sources, "-o", root],
        {**typed, **settings.affecting_results()},
        vars(Settings()) | {"offset": 0},
    )
    decoding = Decoding.of(scale, offset, nodata, bands)
    written, faults, notes = _of_rasters(sources, outputs, decoding, settings, command)
    return RunResult(products, root, [], faults, notes, written)


def _of_rasters(
    sources: Sequence[Path],
    outputs: Mapping[Index, Path],
    decoding: Decoding,
    settings: Settings,
    command: str,
) -> tuple[list[Path], list[str], list[str]]:
    lineage, suffixes = Lineage(), TIFF_SUFFIXES + PHOTO_SUFFIXES
    listings = [find_sources(path, lineage, suffixes, skip=[*outputs.values()]) for path in sources]
    images, faults = open_all([s for found in listings for s in found.sources], decoding)
    written, notes = list[Path](), [note for found in listings for note in found.notes]
    with ExitStack() as held:
        copies = {i: Copies(held, lineage, i.name, {}, command, settings.force) for i in outputs}
        jobs: list[tuple[Opened, dict[Index, Copy]]] = []
        for image, files in stacked(images):
            jobs.append((image, {}))
            for each, folder in outputs.items():
                # As for raw frames, a level that is only relative must be asked for by name.
                accepted = settings.calibration == image.layer.provenance.calibration
                if why := unfit_for(image.layer, each, any_level=accepted):
                    faults.append(f"{image.source.path} {why}")
                    continue
                if (path := folder / image.source.copy_name(as_tiff=True)) in written:
                    raise InputError(f"Two sources would both give {path}. Run each by itself.")
                causes, size = (each, decoding, settings.compress), 4 * math.prod(image.layer.shape)
                written.append(path)
                if copy := copies[each].plan(path.resolve(), files, causes, size):
                    jobs[-1][1][each] = copy
        if not written:
            raise InputError(faults[0])
        for of_index in copies.values():
            of_index.prepare(keep_others=any(map(Path.is_file, sources)))
        jobs = [job for job in jobs if job[1]]
        work = [(image.layer, {c.staged: str(i) for i, c in due.items()}) for image, due in jobs]
        pool = settings.workers, settings.scheduler
        done = run_batch(partial(_write, settings.compress), work, "Indices", *pool)
        for (image, due), fault in zip(jobs, held.enter_context(closing(done)), strict=True):
            for each, copy in due.items():
                if isinstance(fault, FrameError):
                    faults.append(str(fault))
                    written.remove(outputs[each] / image.source.copy_name(as_tiff=True))
                else:
                    copy.finish()
        if not written:
            raise InputError(faults[0])
        for each, of_index in copies.items():
            notes += [*of_index.commit(), *of_index.withdraw_doubles([outputs[each]])]
    notes += [LIMITS["colour"]] * any(image.layer.bands == RGB for image in images)
    faults += [why for found in listings for why in found.left_out]
    return written, [*dict.fromkeys(faults)], [*notes, *notes_on(images)]


def _write(compress: bool, job: tuple[Layer, Mapping[Path, str]]) -> None:
    recipes = {path: partial(as_index, name=name) for path, name in job[1].items()}
    write_derived(job[0], recipes, compress=compress)
