"""The statistics of a map's pixels within an outline. A pixel counts if its centre is inside."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.attitude import through
from sequoia_proc.indices import INDICES, compute_index
from sequoia_proc.io.raster import Georeference, Layer, Window, windows
from sequoia_proc.mapping.masks import inside_shapes

type Row = dict[str, Any]
VALUE_COLUMNS = ("mean", "median", "std", "p10", "p90", "cover")
_STEP = (1024, 2048)
_MOST_RANKED = 20_000_000  # of a larger plot's pixels, an even sample gives the percentiles


@dataclass(frozen=True, eq=False)
class Outline:
    """A plot on a map's grid. `pixels` is how many it holds, with those beyond the map's edge."""

    layer: Layer
    place: Georeference
    shape: Any

    @property
    def pixels(self) -> float:
        a, b, _, d, e, _ = self.place.transform
        return float(self.shape.area / abs(a * e - b * d))

    def values(self) -> Iterator[Array]:
        """(band, pixel), a part at a time."""
        to_pixels = np.linalg.inv(self.place.matrix)
        points = through(to_pixels, shapely.get_coordinates(self.shape))
        size = self.layer.shape[::-1]
        left, top = np.floor(points.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(points.max(0)).clip(0, size).astype(int).tolist()
        for rows, columns in windows((bottom - top, right - left), _STEP):
            window: Window = (
                slice(top + rows.start, top + rows.stop),
                slice(left + columns.start, left + columns.stop),
            )
            if (inside := inside_shapes([self.shape], self.place, window)).any():
                yield np.array([plane[inside] for plane in self.layer.read(window)])

    def valid_share(self, valid: int, on_map: int) -> float:
        rows, columns = self.layer.shape
        corners = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)])
        extent = shapely.Polygon(through(self.place.matrix, corners))
        return float(valid / max(on_map, 1) * (self.shape & extent).area / self.shape.area)


class _Tally:
    def __init__(self, step: int, threshold: float | None) -> None:
        self._step, self._threshold = step, threshold
        self._sums, self._sample = np.zeros(4), [np.empty(0, np.float32)]

    def add(self, values: Array) -> None:
        valid = values[np.isfinite(values)]
        wide = valid.astype(float)
        above = np.count_nonzero(valid > (self._threshold or 0))
        self._sums += np.array([len(valid), wide.sum(), wide @ wide, above])
        self._sample.append(valid[:: self._step].copy())

    def row(self) -> Row:
        count, total, squares, above = self._sums.tolist()
        if not count:
            return {"pixels": 0}
        p10, median, p90 = np.percentile(np.concatenate(self._sample), [10, 50, 90]).tolist()
        return {
            "mean": total / count,
            "median": median,
            "std": math.sqrt(max(squares / count - (total / count) ** 2, 0)),
            "p10": p10,
            "p90": p90,
            "cover": None if self._threshold is None else above / count,
            "pixels": int(count),
        }


def band_rows(outline: Outline, cover_above: float | None, ndvi_cover: float) -> list[Row]:
    """A row for each band, and for the NDVI of a stack that has its bands."""
    bands = outline.layer.bands
    derived = ("ndvi",) if set(INDICES["ndvi"].bands) <= set(bands) and "ndvi" not in bands else ()
    thresholds = {band: cover_above if len(bands) == 1 else None for band in bands}
    if "ndvi" in (*bands, *derived):
        thresholds["ndvi"] = ndvi_cover if cover_above is None else cover_above
    step = 1 + int(min(outline.pixels, math.prod(outline.layer.shape)) * len(bands) // _MOST_RANKED)
    tallies, on_map = {band: _Tally(step, own) for band, own in thresholds.items()}, 0
    for values in outline.values():
        named = dict(zip(bands, values, strict=True))
        named |= {
            name: compute_index(name, {b: v[None] for b, v in named.items()})[0] for name in derived
        }
        on_map += values.shape[1]
        for band, tally in tallies.items():
            tally.add(named[band])
    rows = [{"band": band, **tally.row()} for band, tally in tallies.items()]
    if bands == ("ndvi",) and abs(rows[0].get("median", 0)) > 1:  # a height model, say
        rows[0] |= {"band": "band1", "cover": None}
    return [row | {"valid_share": outline.valid_share(row["pixels"], on_map)} for row in rows]


def stage_row(outline: Outline) -> Row:
    """From a stage map: the stage that most of the plot's patches have."""
    names = ["unknown", *json.loads(outline.layer.provenance.stages or "[]")]
    numbers, confidence = np.hstack([np.empty((2, 0)), *outline.values()])
    valid = np.isfinite(numbers)
    row: Row = {"band": "stage", "pixels": int(valid.sum())}
    row["valid_share"] = outline.valid_share(row["pixels"], len(numbers))
    if valid.any():
        shares = np.bincount(numbers[valid].astype(int), minlength=len(names)) / valid.sum()
        winner = 0 if shares[0] > 0.5 else 1 + int(shares[1:].argmax())
        row |= {"stage": names[winner], "confidence": float(confidence[numbers == winner].mean())}
        row |= {f"share_{name}": share for name, share in zip(names, shares.tolist(), strict=True)}
    return row
