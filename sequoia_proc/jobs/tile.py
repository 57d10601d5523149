"""`tile`: rasters to a store of patches."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from sequoia_proc.constants import MAX_NO_DATA, PATCH_SIDE, STUDY_CROP, BandNames, PathLike
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import SIMULATED_SUFFIX
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.raster import LIMITS, Raster, Window
from sequoia_proc.io.writing import write_raster
from sequoia_proc.mapping.footprints import Footprint, footprints, placements_in
from sequoia_proc.mapping.masks import Masks, Plots, parse_polygon, within_polygon
from sequoia_proc.patches import store
from sequoia_proc.patches.tiling import Keep, Patches, Tiling, cut
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.fingerprints import stamps_under, step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import open_output
from sequoia_proc.runs.records import Record, command_line
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.opening import Opened, notes_on, open_all
from sequoia_proc.sources.selection import flown_near, sampled, without

_ROW_BYTES = 250


@dataclass(frozen=True)
class TileResult:
    """`with_gaps` and `outside` count the patches left out for no data and by a mask."""

    output: Path
    rasters: int
    kept: int
    with_gaps: int
    outside: int
    left_out: Sequence[str]
    notes: Sequence[str] = ()


def tile(
    source: PathLike = "ndvi",
    output: PathLike | None = None,
    *,
    size: int = PATCH_SIDE,
    stride: int | None = None,
    crop: str = STUDY_CROP,
    max_no_data: float = MAX_NO_DATA,
    mask: PathLike | None = None,
    polygon: str | None = None,
    boundary: PathLike | None = None,
    flown_at: float | None = None,
    exclude: Sequence[str] = (),
    sample: int | None = None,
    seed: int = 0,
    files: bool = False,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
) -> TileResult:
    """Cut rasters into a store of square patches.

    Args:
        source: A raster, or a folder of them.
        output: The store's folder. By default, `patches` with the source's height suffix.
        size: A patch's side in pixels.
        stride: From one patch to the next, in pixels. By default, `size`.
        crop: The central part of each frame, as `WIDTHxHEIGHT` in pixels, or `full`.
        max_no_data: Patches with a greater share of no data are left out.
        mask: An image that is black where to leave out, or a folder with one for each capture.
        polygon: Keep what is inside these pixels, given as `X,Y X,Y ...`.
        boundary: Keep what is inside the outlines in this file, and give each patch its `plot`.
        flown_at: Use only the flights at about this height, in metres.
        exclude: Captures or flights to leave out; `*` stands for any text.
        sample: Take this many frames of each flight.
        seed: For `sample`.
        files: Also write a TIFF for each patch.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many images to work on at a time. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.

    Returns:
        How many patches were kept and left out. `read_patches` opens them.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    source, tiling = Path(source), Tiling(size, stride, crop, max_no_data)
    suffix = re.search(f"{SIMULATED_SUFFIX}$", source.resolve().name)
    folder = Path(output or store.PRODUCT + (suffix[0] if suffix else ""))
    settings = {
        **{"mask": mask, "polygon": polygon, "boundary": boundary, "flown_at": flown_at},
        **{"exclude": exclude, "sample": sample, "seed": seed, "files": files},
        **{"bands": bands, "scale": scale, "offset": offset, "nodata": nodata},
    }
    words = ["sequoia-proc", "tile", source, "-o", folder]
    command = command_line(words, asdict(tiling) | settings, tile.__kwdefaults__ or {})
    details = {"source": source.resolve(), "folder": folder.resolve(), "tiling": asdict(tiling)}
    lineage = Lineage()
    found = find_sources(source, lineage, skip=[folder])
    with open_output(folder, store.PRODUCT, details, command=command, force=force) as out:
        origins = lineage.origins(found.files, out.earlier_steps, whole=source.is_dir())
        contents = [(origin.folder, origin.digests) for origin in origins]

        def key() -> str:  # a boundary lies on frames as their flight was last mapped
            placed = [placements_in(origin.folder) for origin in origins] if boundary else []
            return step_key(tiling, settings, contents, stamps_under(mask, boundary), placed)

        if step := out.finished(key(), origins):
            made = step.result
        else:
            opened, faults = open_all(found.sources, Decoding.of(scale, offset, nodata, bands))
            opened = flown_near(opened, flown_at, source)
            chosen = sampled(without(opened, exclude, source), sample, seed)
            grounds = footprints(opened, workers) if boundary else {}
            chosen = [_with_alignment(image, grounds.get(image.source)) for image in chosen]
            made = {"bands": _common_bands(chosen), "rasters": len(chosen), "notes": _notes(chosen)}
            out.prepare((), origins, _size(chosen, tiling, files), "Give a larger --stride")
            names = [store.PIXELS_NAME, store.TABLE_NAME]
            names += [n for image in chosen for n in _file_names(image, tiling)] if files else []
            out.prepare(names, origins)
            plots = Plots(read_boundaries(Path(boundary)), grounds) if boundary else None
            parts = _parts(chosen, tiling, _keeper(mask, polygon, plots), faults)
            cuts = run_batch(
                lambda part: cut(part[0].layer, tiling, *part[1:]),
                parts,
                "Tiling",
                workers,
                scheduler,
            )
            with closing(cuts):
                pieces = zip((image for image, *_ in parts), cuts, strict=True)
                made |= _write(
                    out.staging, pieces, (len(made["bands"]), size, size), files, plots, faults
                )
            made["left_out"] = [*dict.fromkeys(faults)]
            if not made["kept"]:
                raise InputError(_why_none(source, made))
            out.add("" if faults else key(), names, made, origins)  # what failed gets another try
        out.commit({"bands": made["bands"], "settings": settings})
    counts = (made[name] for name in ("rasters", "kept", "with_gaps", "outside"))
    rasters, kept, with_gaps, outside = counts
    left_out, notes = (
        [*made["left_out"], *found.left_out],
        [*made["notes"], *found.notes, *out.notes],
    )
    return TileResult(folder, rasters, kept, with_gaps, outside, left_out, notes)


def _notes(images: list[Opened]) -> list[str]:
    first = images[0]
    unnamed = f"{first.source.path} does not say what it holds. --bands names its band(s)."
    limits = {word for i in images for word in i.layer.provenance.limits(i.layer.bands[0])}
    notes = [meaning for word, meaning in LIMITS.items() if word in limits - {"simulated"}]
    return notes_on(images) + notes + [unnamed] * (first.layer.bands[0] == "band1")


def _with_alignment(image: Opened, ground: Footprint | str | None) -> Opened:
    if not isinstance(ground, Footprint):
        return image
    known = replace(image.layer.provenance, alignment=ground.alignment)
    return replace(image, layer=replace(image.layer, provenance=known))


def _size(images: list[Opened], tiling: Tiling, files: bool) -> int:
    """In bytes, if no patch were left out."""
    count = sum(math.prod(map(len, tiling.corners(image.layer))) for image in images)
    return count * (4 * len(images[0].layer.bands) * tiling.size**2 + _ROW_BYTES) * (1 + files)


def _write(
    folder: Path,
    pieces: Iterable[tuple[Opened, Patches | FrameError]],
    shape: tuple[int, int, int],
    files: bool,
    plots: Plots | None,
    faults: list[str],
) -> Counter[str]:
    counts = Counter(kept=0, with_gaps=0, outside=0)
    with store.store_writer(folder, shape, bool(plots)) as append:
        for image, patches in pieces:
            if isinstance(patches, FrameError):
                faults.append(str(patches))
                continue
            counts.update(
                kept=len(patches.places), with_gaps=patches.with_gaps, outside=patches.outside
            )
            centres = patches.places[:, :1:-1] + (shape[-1] - 1) / 2
            append(
                patches, image.about_patches(shape[-1]), plots.at(image, centres) if plots else []
            )
            if files:
                _write_files(folder, image, patches)
    return counts


def _why_none(source: Path, made: Record) -> str:
    remedy = next(iter(made["left_out"]), "Check the mask, polygon or boundary, and --nodata.")
    return (
        f"{source} gave no patches: {made['with_gaps']} had too much no data and "
        f"{made['outside']} lay outside the mask. {remedy}"
    )


def _keeper(
    mask: PathLike | None, polygon: str | None, plots: Plots | None
) -> Callable[[Opened], Keep | None]:
    masks = Masks.at(Path(mask)) if mask else None
    corners = parse_polygon(polygon) if polygon else None

    def keep_for(image: Opened) -> Keep | None:
        tests = [masks.keep(image.layer, image.capture)] if masks else []
        tests += [within_polygon(corners, image.layer)] if corners is not None else []
        tests += [plots.keep(image)] if plots else []
        return (lambda window: np.all([test(window) for test in tests], 0)) if tests else None

    return keep_for


def _parts(
    images: list[Opened],
    tiling: Tiling,
    keep_for: Callable[[Opened], Keep | None],
    faults: list[str],
) -> list[tuple[Opened, Window, Keep | None]]:
    parts = []
    for image in images:
        try:
            keep = keep_for(image)
        except FrameError as error:
            faults.append(str(error))
            continue
        of_image = [(image, part, keep) for part in tiling.parts(image.layer)]
        if not of_image:
            faults.append(
                f"{image.source.path}: its crop is smaller than a patch. Use --crop full or a "
                "smaller --size, or simulate with --keep-size."
            )
        parts += of_image
    if not parts:
        raise InputError(faults[0] if faults else "--exclude leaves no raster to tile.")
    return parts


def _common_bands(images: list[Opened]) -> tuple[str, ...]:
    first = images[0]
    for other in images:
        if other.layer.bands != first.layer.bands:
            raise InputError(
                f"{first.source.path} holds {', '.join(first.layer.bands)} but {other.source.path} "
                f"holds {', '.join(other.layer.bands)}. Tile each kind from a folder of its own."
            )
    return first.layer.bands


def _file_name(image: Opened, row: int, col: int) -> str:
    return f"{image.source.relative.with_suffix('').as_posix()}/r{row:03d}_c{col:03d}.tif"


def _file_names(image: Opened, tiling: Tiling) -> list[str]:
    tops, lefts = tiling.corners(image.layer)
    return [_file_name(image, row, col) for row, col in np.ndindex(len(tops), len(lefts))]


def _write_files(folder: Path, image: Opened, patches: Patches) -> None:
    layer = image.layer
    known = replace(layer.provenance, flight=image.flight, capture=image.capture, shrink=None)
    for pixels, (row, col, top, left) in zip(patches.pixels, patches.places.tolist(), strict=True):
        if known.axis_col is not None and known.axis_row is not None:
            moved = replace(known, axis_col=known.axis_col - left, axis_row=known.axis_row - top)
        else:
            moved = known
        patch = Raster(pixels, layer.bands, moved, layer.place and layer.place.moved(top, left))
        write_raster(folder / _file_name(image, row, col), patch)
