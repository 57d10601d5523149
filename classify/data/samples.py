"""Patches or photos: a table with a row for each, and their pixels in files."""

import math
import shutil
import tempfile
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

import numpy as np
import pandas as pd

from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import AS_TAGGED, Decoding
from sequoia_proc.io.flight_names import name_among, told_apart
from sequoia_proc.io.raster import RGB
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened, open_source


@dataclass(frozen=True)
class InputSpec:
    """What a network is fed: `side` × `side` px of `bands`. Photos are 8-bit, patches float."""

    bands: tuple[str, ...]
    side: int

    @property
    def is_photo(self) -> bool:
        return self.bands == RGB

    @property
    def patch_side(self) -> int | None:
        """What rasters must be cut to for this input_spec; None for photos, which are resized."""
        return None if self.is_photo else self.side

    def __str__(self) -> str:
        kind = f"{self.side} px patches of {', '.join(self.bands)}"
        return "RGB photos" if self.is_photo else kind


class Scratch:
    """A temporary folder that lasts as long as something refers to it."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="classify-"))
        weakref.finalize(self, shutil.rmtree, self.path, ignore_errors=True)


class PixelSource(Protocol):
    def read_into(self, out: Array, places: Array, indices: Array) -> None:
        """Put its samples with these `indices` at these `places` of `out`."""


@dataclass(frozen=True, eq=False)
class PixelFile:
    """Samples of (band, row, column), one after another. They are read, not mapped, so that a
    large set does not pile up in the process's memory."""

    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]
    scratch: Scratch | None = None

    def read_into(self, out: Array, places: Array, indices: Array) -> None:
        size = math.prod(self.shape) * np.dtype(self.dtype).itemsize
        with self.path.open("rb", buffering=0) as file:
            for place, index in zip(places.tolist(), indices.tolist(), strict=True):
                file.seek(self.offset + size * index)
                stored = np.frombuffer(file.read(size), self.dtype).reshape(self.shape)
                out[place] = stored if stored.dtype == out.dtype else np.nan_to_num(stored) * 255


@dataclass(frozen=True, eq=False)
class Samples:
    """`table` has `path`, `flight`, `capture` and the other columns of docs/formats.md.

    `_file` and `_index` lead to the pixels. `left_out` names the images that could not be read,
    and `decoding` is how their rasters were read. `made_from` are the files that they came from.
    """

    table: pd.DataFrame
    input_spec: InputSpec
    files: Sequence[PixelSource]
    left_out: Sequence[str] = ()
    notes: Sequence[str] = ()
    decoding: Decoding = AS_TAGGED
    made_from: Sequence[Path] = ()

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Array) -> Samples:
        return replace(self, table=self.table.iloc[rows].reset_index(drop=True))

    def respelt(self, spelling: Callable[[str], str]) -> Samples:
        """The same samples, with each stage's name passed through `spelling` once."""
        labels = self.table["stage"]
        names = {name: spelling(name) for name in labels.unique()}
        return replace(self, table=self.table.assign(stage=labels.map(names)))

    def source_side(self, row: int) -> int:
        """A patch's side in pixels of the raster that it was cut from."""
        return int(self.table["_side"].iloc[row]) if "_side" in self.table else self.input_spec.side

    def source_of(self, row: int) -> Opened:
        """The raster that a patch was cut from. Raises `FrameError` if it is no longer that one."""
        path, top, left = self.table[["path", "top", "left"]].iloc[row]
        image, side = (
            open_source(Source(Path(path), Path(Path(path).name)), self.decoding),
            self.input_spec.side,
        )
        if self.source_side(row) != side:  # a window of a map, which was read in this very run
            return image
        window = slice(int(top), int(top) + side), slice(int(left), int(left) + side)
        fits = all(part.stop <= size for part, size in zip(window, image.layer.shape, strict=True))
        there = (
            image.layer.read(window) * (255 if self.input_spec.is_photo else 1) if fits else None
        )
        patch = self.pixels(np.array([row]))[0]
        if (
            there is None
            or there.shape != patch.shape
            or (np.abs(there - patch) > 1.001 * self.input_spec.is_photo).any()
        ):
            raise FrameError(
                f"{path} has changed since it was tiled. Run `sequoia-proc tile` again."
            )
        return image

    def spread(self, count: int) -> Array:
        """Up to `count` rows, evenly through the table."""
        return np.unique(np.linspace(0, len(self) - 1, count).astype(int))

    def pixels(self, rows: Array) -> Array:
        """(sample, band, row, column), with no data filled by the mean of its patch and band."""
        files, indices = (self.table[column].to_numpy()[rows] for column in ("_file", "_index"))
        shape = len(rows), len(self.input_spec.bands), self.input_spec.side, self.input_spec.side
        out = np.empty(shape, np.uint8 if self.input_spec.is_photo else np.float32)
        for number in np.unique(files).tolist():
            places = np.flatnonzero(files == number)
            self.files[number].read_into(out, places, indices[places])
        if not self.input_spec.is_photo and (gaps := np.isnan(out)).any():
            means = np.nansum(out, (2, 3)) / np.maximum((~gaps).sum((2, 3)), 1)
            np.copyto(out, means[..., None, None], where=gaps, casting="same_kind")
        return out


def named_apart(parts: Sequence[Samples]) -> list[Samples]:
    """The same sets, in which no two flights share a name."""
    flights = [part.table[["flight", "flight_id"]] for part in parts]
    apart = told_apart(filter(None, pd.concat(flights)["flight_id"].unique()))
    renamed = []
    for part, pairs in zip(parts, flights, strict=True):
        unique = pairs.drop_duplicates()
        names = [name_among(name, flight_id, apart) for name, flight_id in unique.to_numpy()]
        flight = pairs.merge(unique.assign(name=names), "left")["name"].to_numpy()
        renamed.append(replace(part, table=part.table.assign(flight=flight)))
    return renamed


def joined(parts: Sequence[Samples]) -> Samples:
    first = parts[0]
    tables, files = [], list[PixelSource]()
    for part in parts:
        if part.input_spec != first.input_spec:
            raise InputError(
                f"{first.table['path'][0]} gives {first.input_spec}, but {part.table['path'][0]} "
                f"gives "
                f"{part.input_spec}. Use one kind of data at a time."
            )
        tables.append(part.table.assign(_file=part.table["_file"] + len(files)))
        files += part.files
    table = pd.concat(tables, ignore_index=True)
    partly_known = [name for name in table if not all(name in each for each in tables)]
    return Samples(
        table.fillna(dict.fromkeys(partly_known, "")),
        first.input_spec,
        files,
        [fault for part in parts for fault in part.left_out],
        list(dict.fromkeys(note for part in parts for note in part.notes)),
    )
