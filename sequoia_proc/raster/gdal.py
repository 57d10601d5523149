"""Opening files with GDAL."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_WARNING_FILTERS = threading.Lock()
_CACHE_BYTES = 128 * 2**20  # GDAL's default is a twentieth of the machine's memory


@contextmanager
def open_dataset(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """`rasterio.open` for TIFFs only, without the warning that a frame has no place on a map."""
    import rasterio  # late, since our own frames are read and written without it

    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        with _WARNING_FILTERS, warnings.catch_warnings():
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            dataset = rasterio.open(path.absolute(), mode, **{"driver": "GTiff"} | profile)
        with dataset:
            yield dataset
