"""`tile`: rasters to a store of patches."""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np

from sequoia_proc.constants import MAX_NO_DATA, PATCH_SIDE, STUDY_CROP, PathLike
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.files import SIMULATED_SUFFIX
from sequoia_proc.io.foreign import Decoding
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.raster import Layer, Raster, Window
from sequoia_proc.io.writing import write_layer
from sequoia_proc.mapping.footprints import footprints
from sequoia_proc.mapping.masks import Masks, parse_polygon, within_boundary, within_polygon
from sequoia_proc.patches import store as patch_store
from sequoia_proc.patches.tiling import Keep, Patches, Tiling, cut
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.records import RECORD_NAME, recorded, require_free
from sequoia_proc.runs.resume import Journal, stamps, stamps_under, step_key
from sequoia_proc.sources.finding import Opened, find_sources, open_all
from sequoia_proc.sources.selection import flown_near, sampled, without


@dataclass(frozen=True)
class TileResult:
    """`with_gaps` and `outside` count the patches left out for no data and by a mask."""

    output: Path
    rasters: int
    kept: int
    with_gaps: int
    outside: int
    left_out: Sequence[str]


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
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> TileResult:
    """Cut the rasters under `source` into patches. `output` is `patches` with its suffix."""
    source, tiling = Path(source), Tiling(size, stride, crop, max_no_data)
    suffix = re.search(f"{SIMULATED_SUFFIX}$", source.resolve().name)
    folder = Path(output or patch_store.PRODUCT + (suffix[0] if suffix else ""))
    settings: dict[str, object] = {
        "mask": mask,
        "polygon": polygon,
        "boundary": boundary,
        "exclude": exclude,
    }
    settings |= {"sample": sample, "seed": seed, "scale": scale, "offset": offset, "nodata": nodata}
    settings["flown_at"] = flown_at
    found, journal = find_sources(source, skip=[folder]), Journal(folder)
    key = step_key(
        tiling,
        settings,
        files,
        stamps(f for s in found for f in s.files),
        stamps_under(mask, boundary),
    )
    if earlier := journal.results.get(key):
        return TileResult(folder, **earlier, left_out=[])
    opened, faults = open_all(found, Decoding(scale, offset, nodata))
    opened = flown_near(opened, flown_at, source)
    chosen = sampled(without(opened, exclude, source), sample, seed)
    parts = _parts(chosen, tiling, _keeper(opened, mask, polygon, boundary), faults)
    bands = _common_bands(chosen)
    details = {
        "source": source.resolve(),
        "bands": bands,
        "tiling": asdict(tiling),
        "settings": settings,
    }
    names = [patch_store.PIXELS_NAME, patch_store.TABLE_NAME]
    names += [name for image in chosen for name in _file_names(image, tiling)] if files else []

    counts, append = np.zeros(3, int), None
    require_free(folder, patch_store.PRODUCT, names)
    with ExitStack() as claims:
        cuts = run_batch(
            lambda p: cut(p[0].layer, tiling, *p[1:]), parts, "Tiling", workers, scheduler
        )
        for (image, *_), done in zip(parts, claims.enter_context(closing(cuts)), strict=True):
            if isinstance(done, FrameError):
                faults.append(str(done))
                continue
            counts += len(done.places), done.with_gaps, done.outside
            if not len(done.places):
                continue
            if append is None:  # only now, so that a wrong mask does not cost the earlier store
                claims.enter_context(recorded(folder, patch_store.PRODUCT, names, details))
                append = claims.enter_context(
                    patch_store.store_writer(folder, done.pixels.shape[1:])
                )
            append(done, about_patches(image, size))
            if files:
                _write_files(folder, image, done)
    if not counts[0]:
        remedy = faults[0] if faults else "Check the mask, polygon or boundary, and --nodata."
        raise InputError(
            f"{source} gave no patches: {counts[1]} had too much no data and {counts[2]} lay "
            f"outside the mask. {remedy}"
        )
    totals = {
        "rasters": len(chosen),
        **dict(zip(("kept", "with_gaps", "outside"), counts.tolist(), strict=True)),
    }
    journal.keep_only(())
    if not faults:
        journal.add(key, [RECORD_NAME, *names], totals)
    return TileResult(folder, **totals, left_out=list(dict.fromkeys(faults)))


def about_patches(image: Opened, size: int) -> dict[str, object]:
    """What the patches of one raster have in common."""
    known, pixel_m = image.layer.provenance, image.layer.pixel_m
    return vars(known) | {
        "flight": image.flight,
        "capture": image.capture,
        "size_m": pixel_m and round(pixel_m * size, 3),
        "source": str(image.source.path),
    }


def _keeper(
    images: list[Opened], mask: PathLike | None, polygon: str | None, boundary: PathLike | None
) -> Callable[[Opened], Keep | None]:
    masks = Masks.at(Path(mask)) if mask else None
    corners = parse_polygon(polygon) if polygon else None
    outline_in = cache(read_boundaries(Path(boundary)).in_crs) if boundary else None
    grounds = footprints(images) if boundary else {}

    def keep_for(image: Opened) -> Keep | None:
        tests = [masks.keep(image.layer, image.capture)] if masks else []
        tests += [within_polygon(corners, image.layer)] if corners is not None else []
        if outline_in:
            if isinstance(ground := grounds[image.source], str):
                raise FrameError(f"{image.source.path}: {ground}. Use --mask or --polygon for it.")
            tests.append(within_boundary(outline_in(ground.crs), ground))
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
        own = [(image, part, keep) for part in tiling.parts(image.layer)]
        if not own:
            faults.append(
                f"{image.source.path}: its crop is smaller than a patch. Use --crop full or a "
                "smaller --size, or simulate with --keep-size."
            )
        parts += own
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
            own = replace(known, axis_col=known.axis_col - left, axis_row=known.axis_row - top)
        else:
            own = known
        patch = replace(
            Layer.of(Raster(pixels, layer.bands, own)),
            place=layer.place and layer.place.moved(top, left),
        )
        write_layer(folder / _file_name(image, row, col), patch)
