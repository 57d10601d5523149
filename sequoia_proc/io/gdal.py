"""Opening files with GDAL."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sequoia_proc.errors import FrameError

_WARNING_FILTERS = threading.Lock()
_CACHE_BYTES = 128 * 2**20  # GDAL's default is a twentieth of the machine's memory


@contextmanager
def placeless_allowed() -> Iterator[None]:
    """Silence the warning that pixels have no place on a map. Filters are shared by all threads."""
    from rasterio.errors import NotGeoreferencedWarning

    with (
        _WARNING_FILTERS,
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
    ):
        yield


@contextmanager
def open_dataset(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """`rasterio.open` for TIFFs only."""
    import rasterio  # late, since our own frames are read and written without it

    with rasterio.Env(GDAL_CACHEMAX=_CACHE_BYTES):
        with placeless_allowed():
            dataset = rasterio.open(path.absolute(), mode, **{"driver": "GTiff"} | profile)
        with dataset:
            yield dataset


@contextmanager
def write_errors() -> Iterator[None]:
    """GDAL reports a full disk with error types of its own, and not as the system's."""
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import RasterioError

    try:
        yield
    except (CPLE_BaseError, RasterioError, SystemError) as error:
        raise OSError("the disk may be full") from error
    except UnicodeError as error:
        raise OSError("GDAL cannot spell its path, so choose a plainer one") from error


@contextmanager
def damage_named(path: Path) -> Iterator[None]:
    try:
        yield
    except FrameError:
        raise
    except Exception as error:  # damaged bytes make the parsers raise nearly any type
        cause = "is damaged, or is not a TIFF" if path.is_file() else "is missing"
        raise FrameError(f"{path} {cause}. Make or copy it again.") from error
