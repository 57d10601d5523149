"""Writing frames and maps."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from html import escape
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import tifffile

from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import OutputError
from sequoia_proc.io.files import TIFF_SUFFIXES, whole_file
from sequoia_proc.io.gdal import open_dataset, write_errors
from sequoia_proc.io.raster import RGB, HasRaster, Layer, Raster, Window, windows

_ROWS_PER_STRIP = 64
_FRAME_PIXELS = 4_000_000
MAP_BLOCK = 256


def write_raster(path: PathLike, raster: HasRaster, *, compress: bool = False) -> None:
    """Write a TIFF that carries its band names and provenance, and its place if it has one.

    Args:
        path: The file, which appears whole or not at all. One that is there is replaced.
        raster: A `Raster`, or the result of any stage. Bands are float32, but colours 8-bit.
        compress: Pack it with Deflate, which saves about a fifth.

    Raises:
        OutputError: If the file cannot be written, or is not named as a TIFF.
    """
    if Path(path).suffix.lower() not in TIFF_SUFFIXES:
        raise OutputError(f"{path} would hold a TIFF. Give a name that ends in .tif.")
    write_layer(Path(path), Layer.of(raster.as_raster()), compress=compress)


def _write_frame(path: Path, raster: Raster, compress: bool) -> None:
    packing: dict[str, Any] = {"compression": "zlib", "compressionargs": {"level": 1}}
    with whole_file(path) as partial:
        # By GDAL, `ndvi` takes 9 % longer. GDAL reads its own two tags here all the same.
        tifffile.imwrite(
            partial,
            raster.pixels if len(raster.bands) > 1 else raster.pixels[0],
            photometric="minisblack",
            planarconfig="separate" if len(raster.bands) > 1 else None,
            rowsperstrip=_ROWS_PER_STRIP,
            metadata=None,
            software="sequoia-proc",
            extratags=[(42112, "s", 0, _gdal_metadata(raster), True), (42113, "s", 0, "nan", True)],
            **(packing if compress else {}),
        )


def _gdal_metadata(raster: Raster) -> bytes:
    root = Element("GDALMetadata")
    # GDAL unescapes these texts twice.
    for name, value in raster.provenance.to_tags().items():
        SubElement(root, "Item", name=name).text = escape(value)
    for number, band in enumerate(raster.bands):
        item = SubElement(root, "Item", name="DESCRIPTION", sample=str(number), role="description")
        item.text = escape(band)
    return tostring(root, "unicode").encode(errors="replace")


def write_layer(path: Path, layer: Layer, *, compress: bool = False) -> None:
    """Write a frame at once, and a map or anything large a window at a time."""
    write_derived(layer, {path: lambda same: same}, compress=compress)


def write_derived(
    source: Layer, recipes: Mapping[Path, Callable[[Layer], Layer]], *, compress: bool = False
) -> None:
    """Write what each recipe makes of a layer, pixel by pixel. That is read only once."""
    rows, columns = source.shape
    if not source.place and source.bands != RGB and rows * columns <= _FRAME_PIXELS:
        source = Layer.of(source.load())
        for path, recipe in recipes.items():
            _write_frame(path, recipe(source).load(), compress)
        return
    step = (MAP_BLOCK, 4 * MAP_BLOCK) if source.striped else (2 * MAP_BLOCK, 2 * MAP_BLOCK)
    with ExitStack() as files:
        writers = [
            (files.enter_context(map_writer(path, recipe(source), compress=compress)), recipe)
            for path, recipe in recipes.items()
        ]
        for window in windows(source.shape, step):
            held = source.holding(window)
            for write, recipe in writers:
                write(window, recipe(held).read(window))


@contextmanager
def map_writer(
    path: Path, layer: Layer, *, compress: bool = False
) -> Iterator[Callable[[Window, Array], None]]:
    """Yield what writes a window's pixels into a tiled (Geo)TIFF. Photos become 8-bit RGBA."""
    from rasterio import Affine
    from rasterio.windows import Window as GdalWindow

    is_photo = layer.bands == RGB
    profile: dict[str, Any] = {"dtype": "float32", "nodata": np.nan, "count": len(layer.bands)}
    if is_photo:
        profile = {"dtype": "uint8", "count": 4, "photometric": "rgb", "alpha": "yes"}
    if layer.place:
        profile |= {"crs": layer.place.crs or None, "transform": Affine(*layer.place.transform)}
    if compress:
        profile |= {"compress": "deflate", "zlevel": 1}
    profile |= {"height": layer.shape[0], "width": layer.shape[1], "bigtiff": "if_safer"}
    if min(layer.shape) > MAP_BLOCK:
        profile |= {"tiled": True, "blockxsize": MAP_BLOCK, "blockysize": MAP_BLOCK}
    with (
        whole_file(path) as partial,
        write_errors(),
        open_dataset(partial, "w", **profile) as dataset,
    ):
        if not is_photo:
            dataset.descriptions = layer.bands
        dataset.update_tags(**layer.provenance.to_tags())

        def write(window: Window, pixels: Array) -> None:
            if is_photo:
                pixels = to_bytes(np.concatenate([pixels, np.isfinite(pixels[:1])]))
            dataset.write(pixels, window=GdalWindow.from_slices(*window))

        yield write


def to_bytes(values: Array) -> Array:
    """0..1 as 8 bits; no data is 0."""
    return np.asarray(np.nan_to_num(values).clip(0, 1) * 255 + 0.5, np.uint8)
