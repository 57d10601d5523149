"""Camera files to frozen, typed values. The only package that knows the name of a tag."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import dji, micasense, sequoia
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.cameras.tags import COPY_AGAIN, Tags, open_page, read_tags
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import FrameError
from sequoia_proc.io.gdal import open_dataset

_LEAST_SIDE = 400
_RUN_PX = 512
_LEAST_BLACK = 8
_PACKED_BITS = 12
_READERS: dict[str, Callable[[Tags], Frame]] = {
    "parrot": sequoia.read,
    "micasense": micasense.read,
    "dji": dji.read,
}


class NotRawError(FrameError):
    """A sound TIFF that is no raw frame: a map, or one of our own outputs."""


def read_frame(path: PathLike) -> Frame:
    """Read what a raw band file says about itself. Its pixels are left on disk.

    Args:
        path: A TIFF as a Parrot, MicaSense or DJI camera wrote it.

    Returns:
        Its camera, band, time, position, lens, sensor response and light sensor records.

    Raises:
        FrameError: If it is damaged, already processed, or from another camera.
    """
    tags = read_tags(Path(path))
    if "GDAL_METADATA" in tags or "GeoKeyDirectoryTag" in tags:
        raise NotRawError(f"{path} is a processed raster. Give the folder of raw frames.")
    if tags.text("Camera:IsNormalized", "0").lower() in ("1", "true"):
        raise NotRawError(f"{path} is already corrected. Give the folder of raw frames.")
    if "Make" not in tags:
        raise FrameError(f"{path} has no camera tags; an editor may have saved it. {COPY_AGAIN}")
    reader = _READERS.get(tags.text("Make").lower())
    if reader is None:
        raise FrameError(
            f"{path} is from a camera by {tags.text('Make')}. Only Parrot, MicaSense and DJI are "
            "supported; move it out of the flight folder."
        )
    frame = reader(tags)
    if not (
        0 <= frame.response.black < frame.response.saturation / 2
        and 1e-15 < frame.response.scale < 1e6
    ):
        raise FrameError(f"{path} has an impossible black level or exposure. {COPY_AGAIN}")
    if min(frame.optics.shape) < _LEAST_SIDE:
        raise FrameError(f"{path} is under {_LEAST_SIDE} px a side, so no raw frame. {COPY_AGAIN}")
    return frame


def read_frames(paths: Iterable[Path]) -> tuple[list[Frame], dict[Path, FrameError]]:
    """Read many files: the frames, and what is wrong with each of the rest."""
    frames: list[Frame] = []
    faults: dict[Path, FrameError] = {}
    for path in paths:
        try:
            frames.append(read_frame(path))
        except FrameError as error:
            faults[path] = type(error)(str(error))  # without the traceback, which holds the tags
    return _with_borrowed_models(frames), faults


def _with_borrowed_models(frames: list[Frame]) -> list[Frame]:
    """Old Sequoia files take the sensor model of a newer one of the same camera and band."""
    lenders = {(f.camera, f.band): f.path for f in frames if f.response.sensor_model == "own"}
    return [
        sequoia.read(read_tags(frame.path), read_tags(lender))
        if frame.response.sensor_model == "generic"
        and (lender := lenders.get((frame.camera, frame.band)))
        else frame
        for frame in frames
    ]


def read_pixels(frame: Frame | PathLike) -> Array:
    """Read the counts of a raw band file.

    Args:
        frame: The file, or what `read_frame` made of it.

    Returns:
        Whole numbers as (row, column), unrotated: lens and vignetting tags refer to this array.

    Raises:
        FrameError: If the file is damaged, or is no raw frame.
    """
    frame = frame if isinstance(frame, Frame) else read_frame(frame)
    pixels = _stored_pixels(frame)
    if frame.response.black >= _LEAST_BLACK and _has_lost_sectors(pixels, frame.response.black):
        raise FrameError(
            f"{frame.path} has a stretch of zeros, as a card fault leaves. {COPY_AGAIN}"
        )
    return pixels


def _has_lost_sectors(pixels: Array, black: float) -> bool:
    """Even darkness reads as the black level, so a lit frame has no long run of zeros."""
    runs = pixels.ravel()[: pixels.size // _RUN_PX * _RUN_PX].reshape(-1, _RUN_PX)
    suspects = runs[runs[:, 0] == 0]
    return not suspects.any(1).all() and bool(runs[:, 0].max() > 2 * black)


def _stored_pixels(frame: Frame) -> Array:
    with open_page(frame.path) as page:
        if page.shape != frame.optics.shape or page.dtype not in ("uint8", "uint16"):
            raise FrameError(f"{frame.path} does not hold one band of raw counts. {COPY_AGAIN}")
        if page.bitspersample == _PACKED_BITS:  # tifffile unpacks these only with imagecodecs
            with open_dataset(frame.path) as dataset:
                return np.asarray(dataset.read(1))
        pixels: Array = page.asarray()
    return pixels
