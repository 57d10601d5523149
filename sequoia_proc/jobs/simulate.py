"""`simulate-altitude`: rasters and photos as they would look from higher up."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from sequoia_proc import altitude
from sequoia_proc.cameras.photo import write_photo
from sequoia_proc.constants import LENS_BLUR_PX, SENSOR_NOISE, AltitudeMethod, PathLike
from sequoia_proc.errors import FrameError, InputError, OutputError
from sequoia_proc.indices import INDICES, find_index
from sequoia_proc.io.files import (
    LABELS_NAME,
    PHOTO_SUFFIXES,
    TIFF_SUFFIXES,
    file_called,
    whole_file,
)
from sequoia_proc.io.foreign import Decoding
from sequoia_proc.io.raster import Layer, Provenance
from sequoia_proc.io.writing import write_layer
from sequoia_proc.pipeline.source_bands import BandFinder
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.records import (
    RECORD_NAME,
    locked,
    read_record,
    recorded,
    require_free,
    withdraw,
)
from sequoia_proc.runs.resume import Journal, stamps, stamps_under, step_key
from sequoia_proc.sources.finding import Opened, Source, find_sources, open_all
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
            raise FrameError(f"{image.source.path} lacks the bands of {index}. Leave out --index.")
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
            flight=image.flight,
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
    bands: PathLike | None = None,
    index: str | None = None,
    blur: float = LENS_BLUR_PX,
    noise: float = SENSOR_NOISE,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    compress: bool = False,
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
    if bands and not Path(bands).exists():
        raise InputError(f"{bands} does not exist. Give --bands a folder of band stacks.")
    outputs = _output_folders(source, output, heights, method)
    found = find_sources(source, TIFF_SUFFIXES + PHOTO_SUFFIXES, skip=list(outputs.values()))
    decoding = Decoding(scale, offset, nodata)
    images, faults = open_all(found, decoding)
    images = flown_near(images, flown_at, source)
    tasks = _tasks(images, from_height, outputs, faults)
    finder = BandFinder(Path(bands).resolve() if bands else None)
    name = index and find_index(index).name
    simulation = _Simulation(method, keep_size, name, blur, noise, compress, finder)
    settings = {name: value for name, value in vars(simulation).items() if name != "finder"}
    shared = step_key(settings, decoding, stamps_under(bands))
    steps = {
        path: step_key(shared, stamps(image.source.files), from_m, to_m)
        for image, from_m, targets in tasks
        for to_m, path in targets.items()
    }
    with ExitStack() as claims:
        journals = _claim_folders(claims, tasks, steps, settings, source.is_file())
        _copy_labels(source, outputs.values())
        # For each finished file, whether its index had to stand in for its bands.
        done = {
            p: own[key] for p, key in steps.items() if key in (own := journals[p.parent].results)
        }
        missing = [
            (image, from_m, left)
            for image, from_m, targets in tasks
            if (left := {to_m: path for to_m, path in targets.items() if path not in done})
        ]
        outcomes = run_batch(
            lambda task: simulation.write(*task), missing, "Simulating", workers, scheduler
        )
        for (_, _, targets), outcome in zip(
            missing, claims.enter_context(closing(outcomes)), strict=True
        ):
            if isinstance(outcome, FrameError):
                faults.append(str(outcome))
                continue
            for path in targets.values():
                done[path] = outcome
                if not outcome:  # the bands may be back by the next run
                    journals[path.parent].add(steps[path], [path.name], outcome)
    written = {to_m: sum(own.get(to_m) in done for _, _, own in tasks) for to_m in heights}
    index_only = sum(any(map(done.get, targets.values())) for _, _, targets in tasks)
    if not any(written.values()):
        raise InputError(faults[0])
    notes = [_INDEX_ONLY.format(count=index_only)] if index_only else []
    notes += _withdraw_orphans(source, found, outputs.values())
    return SimulationResult(
        len(images), images[0].source.is_photo, outputs, written, list(dict.fromkeys(faults)), notes
    )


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


def _claim_folders(
    claims: ExitStack, tasks: list[_Task], steps: dict[Path, str], settings: object, adding: bool
) -> dict[Path, Journal]:
    """Each folder gets a record of its own, so that flights simulated earlier stay. When
    `adding` a single image, so do the folder's others."""
    planned: dict[Path, dict[str, Path]] = defaultdict(dict)
    for image, _, targets in tasks:
        for path in targets.values():
            planned[path.parent][path.name] = image.source.path
    for folder, files in planned.items():
        origin = next(iter(files.values())).parent
        if folder.resolve() == origin:
            raise OutputError(f"{folder} is the source itself. Choose another folder with -o.")
        earlier = Path((read_record(folder) or {}).get("source", origin))
        if earlier != origin and earlier.exists():
            raise OutputError(f"{folder} was made from {earlier}. Choose another folder with -o.")
    journals = {}
    for folder, files in planned.items():
        details = {"source": next(iter(files.values())).parent, "settings": settings}
        claims.enter_context(locked(folder))
        before = require_free(folder, PRODUCT, files)
        journals[folder] = Journal(folder)
        keep = journals[folder].keep_only(steps[folder / name] for name in files)
        if before and adding:
            keep |= {*before["files"]} - {*files}
        claims.enter_context(recorded(folder, PRODUCT, files, details, keep))
    return journals


def _copy_labels(source: Path, outputs: Iterable[Path]) -> None:
    """Once made, a copy is the user's own."""
    original = file_called(LABELS_NAME, source)
    for folder in outputs:
        if original and not file_called(LABELS_NAME, folder):
            with whole_file(folder / LABELS_NAME) as partial:
                shutil.copyfile(original, partial)


def _withdraw_orphans(source: Path, found: list[Source], outputs: Iterable[Path]) -> list[str]:
    """Remove the copies of flights that have left the source, or now have another name there."""
    root, present, notes = source.resolve(), {own.path.parent for own in found}, []
    for output in outputs:
        for folder in [path.parent for path in output.rglob(RECORD_NAME)]:
            record, origin = read_record(folder) or {}, root / folder.relative_to(output)
            made_from_it = (record.get("product"), record.get("source")) == (PRODUCT, str(origin))
            if made_from_it and origin not in present:
                withdraw(folder)
                notes.append(f"The images in {folder} were removed, since {origin} has none now.")
    return notes
