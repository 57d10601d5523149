"""A DATA argument to samples: a patch store, loose patches, whole rasters, or photos."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

import sequoia_proc
from classify.data.samples import InputSpec, PixelFile, Samples, Scratch
from sequoia_proc.arrays import Array
from sequoia_proc.constants import PATCH_SIDE, STUDY_CROP, BandNames
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import AS_TAGGED, Decoding
from sequoia_proc.io.files import FORMULA_GUARD, PHOTO_SUFFIXES, TIFF_SUFFIXES
from sequoia_proc.io.raster import RGB, Window
from sequoia_proc.io.writing import to_bytes
from sequoia_proc.patches import store as patch_store
from sequoia_proc.patches.tiling import Tiling, cut
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.records import relocated
from sequoia_proc.sources.finding import Listing, Source, find_sources
from sequoia_proc.sources.maps import open_maps
from sequoia_proc.sources.opening import Opened, open_all, open_source
from sequoia_proc.sources.photos import read_photo

PHOTO_SIDE = 224
_LEAST_WINDOW_PX = 16
_NUMBERS = ("row", "col", "top", "left", "index", "height_m", "size_m", "latitude", "longitude")

type _Sample = tuple[dict[str, object], Array]


@dataclass(frozen=True)
class Windows:
    """Squares of `metres` on the ground, which a model takes at `side` px."""

    metres: float | None
    side: int


def load(
    data: Path,
    side: int | None = None,
    crop: str = STUDY_CROP,
    bands: BandNames = None,
    windows: Windows | None = None,
) -> Samples:
    """Rasters are tiled on the way, into patches of `side`, and colour maps into `windows`.

    `_root` is where paths start from.
    """
    lineage = Lineage()
    if patch_store.is_store(data):
        pixels = data.resolve() / patch_store.PIXELS_NAME
        lineage.require_current([pixels])
        return replace(from_store(data), made_from=[pixels])
    if not data.exists():
        raise InputError(f"{data} does not exist. Name a folder of patches, rasters or photos.")
    found = find_sources(data, lineage, TIFF_SUFFIXES + PHOTO_SUFFIXES)
    tiffs = [source for source in found.sources if not source.is_photo]
    if not tiffs or (not bands and _holds_photos(tiffs)):
        photos = _from_photos(data, found.sources)
        return replace(photos, left_out=[*photos.left_out, *found.left_out])
    if windows and open_all(tiffs[:5])[0][0].layer.bands == RGB:
        return _from_colour_maps(data, tiffs, windows)
    scratch = Scratch()
    try:
        tiled = sequoia_proc.tile(
            data, scratch.path, size=side or PATCH_SIDE, crop=crop, bands=bands
        )
    except InputError as error:
        raise InputError(
            f"{error} (`sequoia-proc tile` takes such options.)"
            if "--" in str(error)
            else str(error)
        ) from error
    samples, paths = from_store(scratch.path, scratch), [source.path for source in tiffs]
    return replace(samples, left_out=tiled.left_out, notes=tiled.notes, made_from=paths)


def _holds_photos(tiffs: list[Source]) -> bool:
    layer = open_all(tiffs[:5])[0][0].layer
    return layer.bands == RGB and not layer.place


def sample_table(cells: pd.DataFrame, root: Path) -> pd.DataFrame:
    """Text columns hold "" where unknown, and number columns NaN."""
    for column in _NUMBERS:
        cells[column] = pd.to_numeric(cells[column], errors="coerce")
    texts = [column for column in cells.columns if column not in _NUMBERS]
    cells[texts] = cells[texts].fillna("")
    folder = root if root.suffix.lower() not in TIFF_SUFFIXES + PHOTO_SUFFIXES else root.parent
    named = cells.rename(columns={"source": "path", "index": "_index"})
    return named.assign(_file=0, _root=str(folder))


def from_store(folder: Path, scratch: Scratch | None = None) -> Samples:
    store = patch_store.read_patches(folder)
    path = folder / patch_store.TABLE_NAME
    texts = {column: "str" for column in (*patch_store.COLUMNS, "plot") if column not in _NUMBERS}
    try:
        cells = pd.read_csv(path, dtype=texts, keep_default_na=False, na_values=[""])
        cells = cells if "limits" in cells else _from_version_1(cells)
        cells = cells[[*patch_store.COLUMNS, *({"plot"} & {*cells})]]
        intact = cells["index"].between(0, len(store.pixels) - 1).all() and len(cells)
    except OSError, ValueError, TypeError, KeyError:
        intact = False
    if not intact:
        raise InputError(f"{path} is missing or was changed. Run `sequoia-proc tile` again.")
    for column in {"flight", "capture", "plot"} & {*cells}:
        cells[column] = cells[column].str.replace(FORMULA_GUARD, "", regex=True)
    shape = store.pixels.shape[1:]
    file = PixelFile(folder / patch_store.PIXELS_NAME, store.offset, "<f4", shape, scratch)
    scale, offset, nodata = map(store.record["settings"].get, ("scale", "offset", "nodata"))
    decoding = Decoding(scale, offset if scale else 0, nodata, store.bands)
    then, now = store.record["source"], relocated(store.record["source"], store.record, folder)
    moved = {path: f"{now}{path.removeprefix(then)}" for path in cells["source"].unique()}
    table = sample_table(cells.assign(source=cells["source"].map(moved)), now)
    return Samples(table, InputSpec(store.bands, shape[-1]), [file], decoding=decoding)


def _from_version_1(cells: pd.DataFrame) -> pd.DataFrame:
    limits = np.array(["", "uncalibrated", "simulated", "uncalibrated, simulated"], object)
    kinds = (cells["calibration"] == "none") + 2 * cells["simulated"].notna()
    return cells.assign(flight_id=cells.get("flight_id", ""), limits=limits[kinds])


def photo_input(photo: Array, side: int = PHOTO_SIDE) -> Array:
    """An 8-bit (row, column, RGB) photo as a network takes it."""
    method = cv2.INTER_AREA if min(photo.shape[:2]) >= side else cv2.INTER_LINEAR
    return np.moveaxis(cv2.resize(photo, (side, side), interpolation=method), -1, 0)


def _from_photos(data: Path, sources: list[Source]) -> Samples:
    """Each photo is decoded once, at reduced scale, into a file that training then reads."""

    def decode(source: Source) -> list[_Sample]:
        image = open_source(source)
        small = photo_input(read_photo(source.path, at_least=PHOTO_SIDE))
        return [(image.about_patches(image.layer.shape[1]), small)]

    return _stored(data, run_batch(decode, sources, "Reading photos"), PHOTO_SIDE)


def _from_colour_maps(data: Path, sources: list[Source], windows: Windows) -> Samples:
    """Windows overlap by half, so that a small plot holds the centres of some."""
    maps, faults = open_maps([Listing(sources, [], [])], AS_TAGGED)
    if not windows.metres:
        raise InputError(
            f"{data} is a map, and the model's photos did not say how much ground they cover. "
            "Give their width in metres with --window."
        )
    parts = []
    for image in maps:
        side = round(windows.metres / (image.layer.pixel_m or 1))
        if not _LEAST_WINDOW_PX <= side <= min(image.layer.shape):
            raise InputError(
                f"A window of {windows.metres:g} m is {side} px of {image.source.path}. It must be "
                f"at least {_LEAST_WINDOW_PX}, and fit in the map. Give another --window."
            )
        tiling = Tiling(side, side // 2, max_no_data=0)
        parts += [(image, tiling, part) for part in tiling.parts(image.layer)]

    def decode(job: tuple[Opened, Tiling, Window]) -> list[_Sample]:
        image, tiling, part = job
        patches = cut(image.layer, tiling, part)
        about = image.about_patches(tiling.size) | {"_side": tiling.size}
        return [
            (
                about | dict(zip(("row", "col", "top", "left"), place, strict=True)),
                photo_input(np.dstack([*to_bytes(pixels)]), windows.side),
            )
            for pixels, place in zip(patches.pixels, patches.places.tolist(), strict=True)
        ]

    samples = _stored(data, run_batch(decode, parts, "Reading maps"), windows.side)
    paths = [image.source.path for image in maps]
    return replace(samples, left_out=[*faults, *samples.left_out], made_from=paths)


def _stored(data: Path, batches: Iterable[list[_Sample] | FrameError], side: int) -> Samples:
    scratch, rows, faults = Scratch(), list[dict[str, object]](), []
    file = PixelFile(scratch.path / "photos", 0, "u1", (3, side, side), scratch)
    with file.path.open("wb") as pixels:
        for batch in batches:
            if isinstance(batch, FrameError):
                faults.append(str(batch))
                continue
            for about, small in batch:
                rows.append(about | {"index": len(rows)})
                pixels.write(small.tobytes())
    if not rows:
        raise InputError(
            faults[0] if faults else f"No window fits in {data}. Give a smaller --window."
        )
    columns = [*patch_store.COLUMNS, *({"_side"} & {*rows[0]})]
    cells = pd.DataFrame(rows, columns=columns, dtype=object)
    return Samples(sample_table(cells, data.resolve()), InputSpec(RGB, side), [file], faults)
