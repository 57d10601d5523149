"""Patches on disk: one array of pixels, and a table that traces each to its source."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.lib import format as npy

from sequoia_proc.arrays import Array
from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import csv_cells, csv_file, whole_file
from sequoia_proc.patches.tiling import Patches
from sequoia_proc.runs.records import Record, read_record

PRODUCT = "patches"
PIXELS_NAME = "patches.npy"
TABLE_NAME = "patches.csv"
_NAMING = ("flight", "capture")
_TRACING = (
    *("date", "height_m", "size_m", "calibration", "simulated"),
    *("time", "latitude", "longitude", "camera", "serial", "source"),
)
COLUMNS = (*_NAMING, "row", "col", *_TRACING, "top", "left", "index", "flight_id", "limits")

type Append = Callable[[Patches, Mapping[str, object], Sequence[str]], None]


@contextmanager
def store_writer(folder: Path, patch_shape: tuple[int, ...], has_plots: bool) -> Iterator[Append]:
    """Yield a function that appends patches, given what is known of their source, and their
    plots."""
    count = 0
    with (
        csv_file(folder / TABLE_NAME, [*COLUMNS, *["plot"] * has_plots]) as table,
        whole_file(folder / PIXELS_NAME) as partial,
        partial.open("wb") as pixels,
    ):

        def append(patches: Patches, about: Mapping[str, object], plots: Sequence[str]) -> None:
            nonlocal count
            name, trace = (csv_cells(map(about.get, part)) for part in (_NAMING, _TRACING))
            more = csv_cells([about.get("flight_id"), about.get("limits")])
            ends = [f",{csv_cells([plot])}" for plot in plots] or [""] * len(patches)
            table.writelines(
                f"{name},{row},{col},{trace},{top},{left},{index},{more}{ends[index - count]}\n"
                for index, (row, col, top, left) in enumerate(patches.places.tolist(), count)
            )
            pixels.write(np.ascontiguousarray(patches.pixels).data)
            count += len(patches.places)

        _write_header(pixels, (0, *patch_shape))
        yield append
        _write_header(pixels, (count, *patch_shape))  # NumPy pads it, so that it can grow in place


def _write_header(file: BinaryIO, shape: tuple[int, ...]) -> None:
    file.seek(0)
    npy.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})


@dataclass(frozen=True, eq=False)
class PatchStore:
    """The patches that `tile` wrote: a sequence that `torch.utils.data.DataLoader` takes.

    Attributes:
        folder: Where they are.
        pixels: float32 (patch, band, row, column), mapped from disk and not loaded.
        record: The folder's `run.json`.
    """

    folder: Path
    pixels: Array
    record: Record

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: int | slice) -> Array:
        return np.array(self.pixels[index])

    def __reduce__(self) -> tuple[object, ...]:
        return read_patches, (self.folder.resolve(),)  # so that a worker gets no copy of the pixels

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(self.record["bands"])

    @property
    def offset(self) -> int:
        """Where the pixels start in their file."""
        return (self.folder / PIXELS_NAME).stat().st_size - self.pixels.nbytes

    def rows(self) -> Iterator[dict[str, str]]:
        """The lines of `patches.csv`; `index` is each one's place in `pixels`."""
        with (self.folder / TABLE_NAME).open(newline="", encoding="utf-8") as file:
            yield from csv.DictReader(file)


def is_store(folder: Path) -> bool:
    return (read_record(folder) or {}).get("product") == PRODUCT


def read_patches(folder: PathLike = PRODUCT) -> PatchStore:
    """Open the patches that `tile` wrote.

    Args:
        folder: The output of `tile`.

    Returns:
        A sequence of (band, row, column) arrays, whose `rows()` trace each to its source.

    Raises:
        InputError: If the folder holds no finished patches, or they are damaged.
    """
    folder = Path(folder)
    record = read_record(folder)
    if not record or record["product"] != PRODUCT or not record["complete"]:
        raise InputError(f"{folder} holds no finished patches. Run `sequoia-proc tile` first.")
    try:
        return PatchStore(folder, np.load(folder / PIXELS_NAME, mmap_mode="r"), record)
    except (OSError, ValueError, EOFError) as error:
        raise InputError(
            f"{folder / PIXELS_NAME} is missing or damaged. Run `sequoia-proc tile` again."
        ) from error
