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
from typing import cast, get_args

import numpy as np

from sequoia_proc import altitude
from sequoia_proc.cameras.photo import write_photo
from sequoia_proc.constants import LENS_BLUR_PX, SENSOR_NOISE, AltitudeMethod, PathLike
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.indices import INDICES, find_index
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import (
    PHOTO_SUFFIXES,
    TIFF_SUFFIXES,
    whole_file,
)
from sequoia_proc.io.raster import Layer, Provenance
from sequoia_proc.io.writing import write_layer
from sequoia_proc.pipeline.source_bands import BandFinder
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.copies import Copies
from sequoia_proc.runs.fingerprints import stamps_under, step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.records import command_line
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.opening import Opened, notes_on, open_all
from sequoia_proc.sources.selection import flown_near

PRODUCT = "simulated images"
_SAME_HEIGHT = 1.03  # heights from GPS are not known more closely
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
    method: AltitudeMethod
    keep_size: bool
    index: str | None
    blur: float
    noise: float
    compress: bool
    finder: BandFinder

    def write(self, image: Opened, from_m: float, targets: dict[float, Path]) -> bool:
        """Write one image at each height, and say whether its index had to stand in for bands."""
        layer, index, bands_lacking = image.layer, self.index, False
        if index and layer.bands != (index,) and not set(INDICES[index].bands) <= set(layer.bands):
            raise FrameError(
                f"{image.source.path} lacks the bands of {index}. Name its bands with --bands, or "
                f"leave out --index."
            )
        if self.method == "optical" and layer.bands[0] in INDICES:
            stack = self.finder.find(image)
            layer, index, bands_lacking = stack or layer, layer.bands[0], stack is None
        if len(targets) > 1 and not layer.place:
            layer = Layer.of(layer.load())
        for to_m, path in targets.items():
            ratio = min(1.0, from_m / to_m)
            if self.method == "optical":
                noise = 0 if bands_lacking else self.noise
                seen = altitude.seen_from_higher(layer, ratio, self.blur, noise, image.capture)
                higher = altitude.as_index(seen, index)
            else:
                indexed = altitude.as_index(layer, index)
                higher = altitude.resized(indexed, altitude.shrunk(layer.shape, ratio))
            if self.keep_size:
                higher = altitude.resized(higher, layer.shape)
            known = self._provenance(image, from_m, to_m, 1.0 if self.keep_size else ratio)
            if image.source.is_photo:
                write_photo(path, higher.load().pixels, known, image.source.path)
            else:
                write_layer(path, replace(higher, provenance=known), compress=self.compress)
        return bands_lacking

    def _provenance(self, image: Opened, from_m: float, to_m: float, shrink: float) -> Provenance:
        known = image.layer.provenance
        return replace(
            known,
            flight=known.flight or image.flight,
            capture=image.capture,
            height_m=to_m,
            height_source="simulated",
            simulated=self.method,
            simulated_from_m=known.simulated_from_m or from_m,
            shrink=shrink * (known.shrink or 1),
            focal_px=known.focal_px and known.focal_px * shrink * to_m / from_m,
            axis_col=known.axis_col and (known.axis_col + 0.5) * shrink - 0.5,
            axis_row=known.axis_row and (known.axis_row + 0.5) * shrink - 0.5,
        )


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
    """Write the images under `source` as seen from each height `to`, into `<source>-<to>m`."""
    source, heights = Path(source), np.unique(to).astype(float).tolist()
    if method not in get_args(AltitudeMethod):
        raise InputError(f"method must be one of {', '.join(get_args(AltitudeMethod))}.")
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
    tasks = _tasks(images, from_height, outputs, faults)
    name = index and find_index(index).name
    finder = BandFinder(stacks and stacks.resolve())
    simulation = _Simulation(method, keep_size, name, blur, noise, compress, finder)
    settings = {option: value for option, value in vars(simulation).items() if option != "finder"}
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
    images: list[Opened], from_height: float | None, outputs: dict[float, Path], faults: list[str]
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
            if from_m <= to_m * (1 if from_height else _SAME_HEIGHT):
                targets[to_m] = output.resolve() / image.source.relative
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
