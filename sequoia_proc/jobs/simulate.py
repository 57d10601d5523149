"""`simulate-altitude`: rasters and photos as they would look from higher up."""

import math
import os
import re
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

import numpy as np

from sequoia_proc.altitude import SAME_HEIGHT, HigherCamera
from sequoia_proc.constants import LENS_BLUR_PX, SENSOR_NOISE, AltitudeMethod, PathLike
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.indices import INDICES, find_index
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import (
    PHOTO_SUFFIXES,
    TIFF_SUFFIXES,
    whole_file,
)
from sequoia_proc.io.index_layers import lacking_bands
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.writing import write_layer
from sequoia_proc.pipeline.source_bands import BandFinder
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.copies import Copies
from sequoia_proc.runs.fingerprints import stamps_under, step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.records import command_line
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.opening import Opened, notes_on, open_all
from sequoia_proc.sources.photos import write_photo
from sequoia_proc.sources.selection import flown_near

PRODUCT = "simulated images"
_INDEX_ONLY = (
    "Only the index was available for {count} of the rasters, so it was blurred in place of its "
    "bands, which is less faithful. Keep the raw frames in place, or give stacks with --bands."
)


@dataclass(frozen=True)
class SimulationResult:
    """`outputs` and `written` give the folder and the number of images for each height."""

    read: int
    photos: bool
    outputs: dict[float, Path]
    written: dict[float, int]
    left_out: Sequence[str]
    notes: Sequence[str]


@dataclass(frozen=True)
class _Simulation:
    camera: HigherCamera
    index: str | None
    compress: bool
    finder: BandFinder

    def write(self, image: Opened, from_m: float, targets: dict[float, Path]) -> bool:
        """Write one image at each height, and say whether its index had to stand in for bands."""
        layer, index, bands_lacking = image.layer, self.index, False
        if index and layer.bands != (index,) and lacking_bands(layer.bands, find_index(index)):
            raise FrameError(
                f"{image.source.path} lacks the bands of {index}. Name its bands with --bands, or "
                "leave out --index."
            )
        if self.camera.method == "optical" and layer.bands[0] in INDICES:
            stack = self.finder.find(image)
            layer, index, bands_lacking = stack or layer, layer.bands[0], stack is None
        if len(targets) > 1 and not layer.place:
            layer = Layer.of(layer.load())
        known = layer.provenance
        known = replace(known, flight=known.flight or image.flight, capture=image.capture)
        for to_m, path in targets.items():
            higher = self.camera.view_of(replace(layer, provenance=known), from_m, to_m, index)
            if image.source.is_photo and not index:
                write_photo(path, higher.load().pixels, higher.provenance, image.source.path)
            else:
                write_layer(path, higher, compress=self.compress)
        return bands_lacking


def simulate_altitude(
    source: PathLike = "ndvi",
    output: PathLike | None = None,
    *,
    to: float | Sequence[float],
    from_height: float | None = None,
    flown_at: float | None = None,
    method: AltitudeMethod = "bilinear",
    keep_size: bool = False,
    bands: PathLike | Sequence[str] | None = None,
    index: str | None = None,
    blur: float = LENS_BLUR_PX,
    noise: float = SENSOR_NOISE,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    compress: bool = False,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> SimulationResult:
    """Write rasters or photos as they would look from higher up; see `stages.simulate_altitude`.

    Args:
        source: An image, or a folder of them.
        output: The folder to write. By default, `<source>-<to>m` for each height.
        to: The new height or heights, in metres.
        from_height: The source's height in metres. By default, that in its tags.
        flown_at: Use only the flights at about this height, in metres.
        method: `bilinear` or `optical`.
        keep_size: Scale each image back up to the size that it had.
        bands: Band names, as for `tile`. Or, for `optical`, the folder of stacks behind an index.
        index: From band stacks, write this index.
        blur: For `optical`, the lens's Gaussian blur in pixels.
        noise: For `optical`, the noise as a share of the signal.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        compress: Pack the rasters.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many images to work on at a time. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        The folder and the number of images for each height.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    source, heights = Path(source), np.unique(to).astype(float).tolist()
    camera = HigherCamera(method, keep_size, blur, noise)
    if (
        not heights
        or not all(0 < m < 1e5 for m in (*heights, from_height or 1))
        or from_height == 0
    ):
        raise InputError("--to and --from are heights in metres, above 0.")
    stacks = Path(bands) if isinstance(bands, str | os.PathLike) and Path(bands).exists() else None
    if (
        bands
        and not stacks
        and (isinstance(bands, os.PathLike) or re.search(r"[/\\.]", str(bands)))
    ):
        raise InputError(f"{bands} does not exist. Give --bands a folder of stacks, or band names.")
    decoding = Decoding.of(scale, offset, nodata, None if stacks else cast("str | None", bands))
    outputs, lineage = _output_folders(source, output, heights, method), Lineage()
    found = find_sources(source, lineage, TIFF_SUFFIXES + PHOTO_SUFFIXES, skip=[*outputs.values()])
    images, faults = open_all(found.sources, decoding)
    images = flown_near(images, flown_at, source)
    tasks = _tasks(images, from_height, outputs, faults, bool(index))
    name = index and str(find_index(index))
    finder = BandFinder(stacks and stacks.resolve())
    simulation = _Simulation(camera, name, compress, finder)
    settings = vars(camera) | {"index": name, "compress": compress}
    options = {"to": heights, "from_height": from_height, "flown_at": flown_at, **settings}
    options |= {"bands": bands, "scale": scale, "offset": offset, "nodata": nodata}
    words = ["sequoia-proc", "simulate-altitude", source, *(["-o", output] if output else [])]
    command = command_line(
        words, options | {"to": [*map(str, heights)]}, simulate_altitude.__kwdefaults__ or {}
    )
    with ExitStack() as held:
        copies = Copies(held, lineage, PRODUCT, {"settings": settings}, command, force)
        shared = step_key(settings, decoding, stamps_under(stacks))
        missing, done = [], Counter[float]()
        for image, from_m, targets in tasks:
            left = {
                to_m: copies.plan(
                    path,
                    image.source.files,
                    (shared, from_m, to_m, image.flight),
                    _size(image, from_m / to_m, keep_size),
                )
                for to_m, path in targets.items()
            }
            done.update(to_m for to_m, copy in left.items() if not copy)
            if wanted := {to_m: copy for to_m, copy in left.items() if copy}:
                missing.append((image, from_m, wanted))
        tables = copies.plan_labels(source, outputs.values())
        copies.prepare(keep_others=source.is_file())
        jobs = [
            (i, from_m, {m: c.staged for m, c in wanted.items()}) for i, from_m, wanted in missing
        ]
        outcomes = run_batch(
            lambda job: simulation.write(*job), jobs, "Simulating", workers, scheduler
        )
        index_only = 0
        for (_, _, wanted), outcome in zip(
            missing, held.enter_context(closing(outcomes)), strict=True
        ):
            if isinstance(outcome, FrameError):
                faults.append(str(outcome))
                continue
            index_only += outcome
            done.update(wanted.keys())
            for copy in wanted.values():
                copy.finish(lasting=not outcome)  # the bands may be back by the next run
        if not done:
            raise InputError(faults[0])
        for original, copy in tables:
            with whole_file(copy.staged) as partial:
                shutil.copyfile(original, partial)
            copy.finish()
        notes = [*found.notes, *notes_on(images), *copies.commit()]
    notes += [_INDEX_ONLY.format(count=index_only)] if index_only else []
    notes += copies.withdraw_doubles(outputs.values())
    written = {to_m: done[to_m] for to_m in heights}
    left_out = [*dict.fromkeys([*faults, *found.left_out])]
    return SimulationResult(
        len(images), images[0].source.is_photo, outputs, written, left_out, notes
    )


def _size(image: Opened, ratio: float, keep_size: bool) -> int:
    """About how many bytes its copy takes."""
    pixels = math.prod(image.layer.shape) * (1 if keep_size else min(ratio, 1) ** 2)
    return int(pixels * (1 if image.source.is_photo else 4 * len(image.layer.bands)))


type _Task = tuple[Opened, float, dict[float, Path]]


def _output_folders(
    source: Path, output: PathLike | None, heights: list[float], method: str
) -> dict[float, Path]:
    if output and len(heights) == 1:
        return {heights[0]: Path(output)}
    stem = output or (source.stem if source.is_file() else source.resolve().name)
    suffix = "-optical" if method == "optical" else ""
    return {height: Path(f"{Path(stem)}-{height:g}m{suffix}") for height in heights}


def _tasks(
    images: list[Opened],
    from_height: float | None,
    outputs: dict[float, Path],
    faults: list[str],
    as_tiff: bool,
) -> list[_Task]:
    tasks, refused = [], {}
    for image in images:
        from_m, folder = from_height or image.layer.provenance.height_m, image.source.path.parent
        if from_m is None:
            refused[folder, 0.0] = (
                f"The flight height of {image.source.path} is not known. Give it with --from."
            )
            continue
        targets = {}
        for to_m, output in outputs.items():
            if from_m <= to_m * (1 if from_height else SAME_HEIGHT):
                targets[to_m] = output.resolve() / image.source.copy_name(as_tiff)
            else:
                refused[folder, to_m] = (
                    f"{image.source.path} was taken from {from_m:.0f} m, above --to {to_m:g}. Lost "
                    "detail cannot be simulated: give a greater --to, or the true height as --from."
                )
        tasks += [(image, from_m, targets)] if targets else []
    faults[:0] = refused.values()
    if not tasks:
        raise InputError(faults[0])
    return tasks
