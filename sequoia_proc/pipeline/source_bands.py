"""The bands that an index raster was made from: in a stack, or again from the raw frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_frame
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.geometry.warp import Grid, View
from sequoia_proc.indices import INDICES
from sequoia_proc.io.index_layers import as_index
from sequoia_proc.io.raster import Layer, Raster
from sequoia_proc.io.reading import open_raster
from sequoia_proc.pipeline.chain import Chain
from sequoia_proc.radiometry.calibration import CaptureCalibration
from sequoia_proc.runs.fingerprints import stamps
from sequoia_proc.runs.records import RECORD_NAME, Record, read_record, relocated
from sequoia_proc.sources.opening import Opened
from sequoia_proc.stages.rig import Rig

_STACK_FOLDERS = ("reflectance", "bands")
_CHECKED_SIDE = 200


class BandFinder:
    """`stacks` is a folder laid out like the source, to look in before the usual places."""

    def __init__(self, stacks: Path | None) -> None:
        self._stacks = stacks

    def find(self, image: Opened) -> Layer | None:
        """Bands that give this very raster again, or None."""
        for candidate in self._candidates(image):
            with suppress(FrameError):
                if _reproduces(candidate, image.layer):
                    return replace(image.layer, bands=candidate.bands, read=candidate.read)
        return None

    def _candidates(self, image: Opened) -> Iterator[Layer]:
        path = image.source.path
        places = [self._stacks, self._stacks / image.source.relative] if self._stacks else []
        places += [
            folder.with_name(name) / path.relative_to(folder)
            for folder in path.parents[:4]
            for name in _STACK_FOLDERS
            if folder.name
        ]
        for place in filter(Path.is_file, places):
            with suppress(FrameError):
                yield open_raster(place)
        record = _record(path.parent, *stamps([path.parent / RECORD_NAME]))
        if record and path.stem in record.get("captures", {}):
            with suppress(FrameError):
                yield Layer.of(_from_raw(record, path))


@lru_cache(4)
def _record(folder: Path, *_stamp: object) -> Record | None:
    return read_record(folder)


def frame_pixels(image: Opened, file_name: str, pixel: Array) -> list[Array]:
    """Where in a finished frame a pixel of the file of this name lies, if that is the frame itself
    or one of its raw files. For one stored upside down there are two answers, as viewers differ."""
    path = image.source.path
    if file_name.casefold() == path.name.casefold():
        return [pixel]
    record = _record(path.parent, *stamps([path.parent / RECORD_NAME])) or {}
    files = record.get("captures", {}).get(path.stem, {}).get("files", {})
    band = next(
        (b for b, f in files.items() if Path(f).name.casefold() == file_name.casefold()), None
    )
    if band is None:
        return []
    view, known = _raw_views(record, path)[1][band], image.layer.provenance
    pixels = [pixel, *[np.subtract(view.optics.shape[::-1], 1) - pixel] * view.optics.turned]
    return [*view.to_plane(np.array(pixels)) + np.array([known.axis_col, known.axis_row])]


def _raw_views(record: Record, raster: Path) -> tuple[dict[str, Frame], dict[str, View]]:
    frames = {
        band: read_frame(relocated(name, record, raster.parent))
        for band, name in record["captures"][raster.stem]["files"].items()
    }
    return frames, {
        band: replace(
            View.from_tags(frame.optics, frames[record["rig"]["reference"]].optics),
            correction=np.array(record["rig"]["corrections"][band]),
        )
        for band, frame in frames.items()
    }


def _from_raw(record: Record, raster: Path) -> Raster:
    frames, views = _raw_views(record, raster)
    entry, reference = record["captures"][raster.stem], frames[record["rig"]["reference"]]
    capture = Capture(raster.stem, frames, reference.time, is_panel=False)
    capture = capture.with_black_level(record["settings"]["black_level"])
    rig = Rig(Grid(**record["rig"]["grid"]), reference.band, views, record["rig"]["near"])
    how = record["calibration"]
    calibration = CaptureCalibration(how["mode"], how["scale"], entry["lines"])
    return Chain().on_the_grid(Chain().on_the_sensor(capture, calibration), rig).as_raster()


def _reproduces(stack: Layer, index: Layer) -> bool:
    (name,) = index.bands
    if stack.shape != index.shape or not set(INDICES[name].bands) <= set(stack.bands):
        return False
    rows, columns = (
        slice(max(0, (size - _CHECKED_SIDE) // 2), min(size, (size + _CHECKED_SIDE) // 2))
        for size in index.shape
    )
    misses = np.abs(as_index(stack, name).read((rows, columns)) - index.read((rows, columns)))
    misses = misses[np.isfinite(misses)]
    return bool(misses.size and np.median(misses) < 1e-3)
