"""Writing a map as a Cloud Optimized GeoTIFF."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.files import scratch_file, whole_file
from sequoia_proc.io.gdal import open_dataset, write_errors
from sequoia_proc.io.raster import RGB, Layer, Raster, Window
from sequoia_proc.io.writing import map_writer


def cog_size(layer: Layer) -> int:
    """The most bytes that `write_cog` takes: a plain copy, the map, and its overviews twice."""
    pixel = 4 if layer.bands == RGB else 4 * len(layer.bands)
    return int(pixel * layer.shape[0] * layer.shape[1] * (2 + 2 / 3))


def write_cog(
    path: Path, layer: Layer, pieces: Iterable[tuple[Window, Array]], side: int, compress: bool
) -> Raster:
    """Write the pixels of each window, with overviews. Returns a copy of at most `side` px."""
    from rasterio.enums import Resampling
    from rasterio.shutil import copy

    options = (
        {"compress": "deflate", "level": 1, "predictor": "yes"}
        if compress
        else {"compress": "none"}
    )
    with scratch_file(path) as plain, whole_file(path) as partial, write_errors():
        with map_writer(plain, layer) as write:
            for piece in pieces:
                write(*piece)
        with open_dataset(plain) as dataset:
            copy(
                dataset,
                partial,
                driver="COG",
                resampling="average",
                bigtiff="if_safer",
                num_threads="all_cpus",
                **options,
            )
        with open_dataset(partial) as dataset:
            shrink = max(1, max(layer.shape) / side)
            shape = tuple(max(1, round(size / shrink)) for size in layer.shape)
            small = dataset.read(out_shape=shape, resampling=Resampling.average)
    if layer.bands == RGB:
        small = np.where(small[3] > 127, small[:3] / np.float32(255), np.nan)
    place = layer.place and layer.place.resized(layer.shape, small.shape[1:])
    return Raster(small, layer.bands, layer.provenance, place)
