"""The statistics of a map's pixels within an outline. A pixel counts if its centre is inside."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.constants import NDVI_COVER
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.indices import INDICES, compute_index
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import Georeference, Layer, Window, size_of, windows
from sequoia_proc.mapping.masks import inside_shapes
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.sources.maps import quality_of
from sequoia_proc.sources.opening import Opened

type Row = dict[str, Any]
VALUE_COLUMNS = ("mean", "median", "std", "p10", "p90", "cover", "standard_error")
_STEP = (1024, 2048)
_MOST_HELD = 12_000_000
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

    @cached_property
    def window(self) -> Window:
        """The part of the map around it, which is empty if it lies beside the map."""
        points = transform_points(
            np.linalg.inv(self.place.matrix), shapely.get_coordinates(self.shape)
        )
        size = self.layer.shape[::-1]
        left, top = np.floor(points.min(0)).clip(0, size).astype(int).tolist()
        right, bottom = np.ceil(points.max(0)).clip(0, size).astype(int).tolist()
        return slice(top, bottom), slice(left, right)

    def values(self) -> Iterator[Array]:
        """(band, pixel), a part at a time."""
        top, left = (part.start for part in self.window)
        for rows, columns in windows(size_of(self.window), _STEP):
            window: Window = (
                slice(top + rows.start, top + rows.stop),
                slice(left + columns.start, left + columns.stop),
            )
            if (inside := inside_shapes([self.shape], self.place, window)).any():
                yield np.array([plane[inside] for plane in self.layer.read(window)])

    def valid_share(self, valid: int, on_map: int) -> float:
        rows, columns = self.layer.shape
        corners = np.array([(0, 0), (columns, 0), (columns, rows), (0, rows)])
        extent = shapely.Polygon(transform_points(self.place.matrix, corners))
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


def measure_plots(
    image: Opened, outlines: Boundaries, cover_above: float | None, workers: int | None
) -> list[list[Row]]:
    """The rows of each plot on a map. Raises `FrameError` if the map is damaged anywhere."""
    layer, place = image.layer, image.layer.place
    assert place
    plots = [Outline(layer, place, s) for s in outlines.in_crs(place.crs, image.source.path)]

    quality = quality_of(image)
    if quality and quality.place:
        centres = dict(
            zip((plot.shape for plot in plots), outlines.in_crs(quality.place.crs), strict=True)
        )

    def rows_of(plot: Outline) -> list[Row]:
        rows = [_stage_row(plot)] if layer.provenance.stages else _band_rows(plot, cover_above)
        errors = _standard_errors(quality, centres[plot.shape]) if quality else {}
        rows = [row | errors.get(row["band"], {}) if row["pixels"] else row for row in rows]
        return [row | {"limits": ", ".join(layer.provenance.limits(row["band"]))} for row in rows]

    def measure(group: list[Outline]) -> dict[Outline, list[Row]]:
        held = layer.holding(_around(group)) if len(group) > 1 else layer
        return {plot: rows_of(replace(plot, layer=held)) for plot in group}

    groups = _sharing_rows(plots) if layer.striped else [[plot] for plot in plots]
    measured = run_whole(measure, groups, image.source.path.stem, workers)
    by_plot = {plot: rows for group in measured for plot, rows in group.items()}
    return [by_plot[plot] for plot in plots]


def _standard_errors(quality: Layer, shape: Any) -> dict[str, Row]:
    """By band. What makes views differ is wider than a plot, so its pixels do not average it
    out."""
    assert quality.place
    outline = Outline(quality, quality.place, shape.buffer(0.71 * (quality.pixel_m or 0), 2))
    cells = np.hstack([np.empty((len(quality.bands), 0)), *outline.values()])
    return {
        band.removesuffix("_error"): {"standard_error": float(np.nanmean(values))}
        for band, values in zip(quality.bands, cells, strict=True)
        if band.endswith("_error") and np.isfinite(values).any()
    }


def _sharing_rows(plots: Sequence[Outline]) -> list[list[Outline]]:
    """Plots to read at once, since each read of a striped file unpacks its rows from end to end."""
    groups: list[list[Outline]] = []
    around = plots[0].window
    height = max(1, int(np.median([size_of(plot.window)[0] for plot in plots])))
    for plot in sorted(plots, key=lambda p: (p.window[0].start // height, p.window[1].start)):
        wider = _union(around, plot.window)
        is_beside = plot.window[0].start <= around[0].stop and min(size_of(plot.window)) > 0
        if groups and is_beside and math.prod(size_of(wider)) * len(plot.layer.bands) <= _MOST_HELD:
            groups[-1].append(plot)
            around = wider
        else:
            groups.append([plot])
            around = plot.window
    return groups


def _union(first: Window, second: Window) -> Window:
    rows, columns = (
        slice(min(a.start, b.start), max(a.stop, b.stop))
        for a, b in zip(first, second, strict=True)
    )
    return rows, columns


def _around(plots: Sequence[Outline]) -> Window:
    return reduce(_union, (plot.window for plot in plots))


def _band_rows(outline: Outline, cover_above: float | None) -> list[Row]:
    """A row for each band, and for the NDVI of a stack that has its bands."""
    bands = outline.layer.bands
    derived = ("ndvi",) if set(INDICES["ndvi"].bands) <= set(bands) and "ndvi" not in bands else ()
    thresholds = {band: cover_above if len(bands) == 1 else None for band in bands}
    if "ndvi" in (*bands, *derived):
        thresholds["ndvi"] = NDVI_COVER if cover_above is None else cover_above
    step = 1 + int(min(outline.pixels, math.prod(outline.layer.shape)) * len(bands) // _MOST_RANKED)
    tallies, on_map = {band: _Tally(step, threshold) for band, threshold in thresholds.items()}, 0
    for values in outline.values():
        named = dict(zip(bands, values, strict=True))
        named |= {name: compute_index(name, named) for name in derived}
        on_map += values.shape[1]
        for band, tally in tallies.items():
            tally.add(named[band])
    rows = [{"band": band, **tally.row()} for band, tally in tallies.items()]
    return [row | {"valid_share": outline.valid_share(row["pixels"], on_map)} for row in rows]


def _stage_row(outline: Outline) -> Row:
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
