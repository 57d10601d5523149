"""The bands that an index raster was made from: in a stack, or again from the raw frames."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from sequoia_proc.altitude import as_index
from sequoia_proc.cameras import read_frame
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.geometry.warp import Grid, View
from sequoia_proc.indices import INDICES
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


def _from_raw(record: Record, raster: Path) -> Raster:
    entry = record["captures"][raster.stem]
    frames = {
        band: read_frame(relocated(name, record, raster.parent))
        for band, name in entry["files"].items()
    }
    reference = frames[record["rig"]["reference"]]
    views = {
        band: replace(
            View.from_tags(frame.optics, reference.optics),
            correction=np.array(record["rig"]["corrections"][band]),
        )
        for band, frame in frames.items()
    }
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
