"""The statistics of a map's pixels within an outline. A pixel counts if its centre is inside."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.constants import NDVI_COVER
from sequoia_proc.errors import FrameError
from sequoia_proc.fields.soil import soil_index, soil_threshold
from sequoia_proc.indices import Index, compute_index
from sequoia_proc.io.index_layers import as_index, spectral_names, unfit_for, vigour_index
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import Georeference, Layer, Window, shifted, size_of, windows
from sequoia_proc.mapping.masks import inside_shapes
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.sources.maps import quality_of
from sequoia_proc.sources.opening import Opened

type Row = dict[str, Any]
VALUE_COLUMNS = (
    "mean",
    "median",
    "std",
    "p10",
    "p90",
    "cover",
    "standard_error",
    "canopy_mean",
    "soil_below",
)
_STEP = (1024, 2048)
_PERCENTILES = np.array([0.1, 0.5, 0.9])
_LEAST_CANOPY = 0.01  # fewer pixels than this share are noise
_MOST_HELD = 12_000_000
_MOST_RANKED = 20_000_000  # of a larger plot's pixels, an even sample gives the percentiles


@dataclass(frozen=True)
class Measuring:
    """The options of `plots`. With `indices`, only those get rows."""

    cover_above: float | None = None
    soil_below: float | None = None
    indices: Sequence[Index] = ()


@dataclass(frozen=True, eq=False)
class Outline:
    """A plot on a map's grid. `pixels` is how many it holds, with those beyond the map's edge.

    `window` is the part of the map around it, which is empty if it lies beside the map.
    """

    layer: Layer
    place: Georeference
    shape: Any
    window: Window
    share_on_map: float

    @property
    def pixels(self) -> float:
        a, b, _, d, e, _ = self.place.transform
        return float(self.shape.area / abs(a * e - b * d))

    def values(self) -> Iterator[Array]:
        """(band, pixel), a part at a time."""
        top, left = (part.start for part in self.window)
        for part in windows(size_of(self.window), _STEP):
            window = shifted(part, top, left)
            if (inside := inside_shapes([self.shape], self.place, window)).any():
                yield np.array([plane[inside] for plane in self.layer.read(window)])

    def valid_share(self, valid: int, on_map: int) -> float:
        return valid / max(on_map, 1) * self.share_on_map


def outlines_on(layer: Layer, outlines: Boundaries, path: Path) -> list[Outline]:
    """Raises `FrameError` if the coordinates of the map at `path` cannot be tied to theirs."""
    assert layer.place
    place, (rows, columns) = layer.place, layer.shape
    shapes = outlines.in_crs(place.crs, path)
    pixels = shapely.transform(shapes, lambda xy: place.pixels_at(xy) + 0.5)
    shares = shapely.area(shapely.clip_by_rect(pixels, 0, 0, columns, rows)) / shapely.area(pixels)
    bounds = shapely.bounds(pixels).clip(0, (columns, rows) * 2)
    edges = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])]).astype(int).tolist()
    return [
        Outline(layer, place, shape, (slice(top, bottom), slice(left, right)), share)
        for shape, (left, top, right, bottom), share in zip(
            shapes, edges, shares.tolist(), strict=True
        )
    ]


class _Tally:
    def __init__(self, step: int, threshold: float | None) -> None:
        self._step, self._threshold = step, threshold
        self._sums, self._sample = np.zeros(6), [np.empty(0, np.float32)]

    def add(self, values: Array, is_canopy: Array | None) -> None:
        is_valid = np.isfinite(values)
        valid = values[is_valid]
        wide = valid.astype(float)
        canopy = wide[:0] if is_canopy is None else wide[is_canopy[is_valid]]
        above = np.count_nonzero(valid > (self._threshold or 0))
        self._sums += np.array(
            [len(valid), wide.sum(), wide @ wide, above, len(canopy), canopy.sum()]
        )
        self._sample.append(valid[:: self._step].copy())

    def row(self) -> Row:
        count, total, squares, above, canopy_count, canopy_total = self._sums.tolist()
        if not count:
            return {"pixels": 0}
        ranked = np.sort(np.concatenate(self._sample))
        ranks = _PERCENTILES * (len(ranked) - 1)
        below, beyond = ranked[np.floor(ranks).astype(int)], ranked[np.ceil(ranks).astype(int)]
        p10, median, p90 = (below + ranks % 1 * (beyond - below)).tolist()
        return {
            "mean": total / count,
            "median": median,
            "std": math.sqrt(max(squares / count - (total / count) ** 2, 0)),
            "p10": p10,
            "p90": p90,
            "cover": None if self._threshold is None else above / count,
            "canopy_mean": canopy_total / canopy_count
            if canopy_count > _LEAST_CANOPY * count
            else None,
            "pixels": int(count),
        }


def measure_plots(
    image: Opened, outlines: Boundaries, asked: Measuring, workers: int | None
) -> list[list[Row]]:
    """The rows of each plot on a map.

    Raises `FrameError` if the map is damaged anywhere, or gives none of the indices.
    """
    layer, path = image.layer, image.source.path
    plots = outlines_on(layer, outlines, path)
    if layer.provenance.stages:
        quantities: dict[str, str | None] = {}
    else:
        quantities = _quantities(image, asked.indices)
        if asked.soil_below is None:
            asked = replace(asked, soil_below=soil_threshold(layer, [p.window for p in plots]))

    def measure(group: list[Outline]) -> dict[Outline, list[Row]]:
        held = layer.holding(_around(group)) if len(group) > 1 else layer
        return {
            plot: _band_rows(replace(plot, layer=held), quantities, asked)
            if quantities
            else [_stage_row(replace(plot, layer=held))]
            for plot in group
        }

    measured = run_whole(measure, _sharing_rows(plots), path.stem, workers)
    by_plot = {plot: rows for group in measured for plot, rows in group.items()}
    limits = {
        name: ", ".join(as_index(layer, typed).provenance.limits(name))
        for name, typed in (quantities or {"stage": None}).items()
    }
    return [
        [
            row
            | (errors.get(row["band"], {}) if row["pixels"] else {})
            | {"limits": limits[row["band"]]}
            for row in by_plot[plot]
        ]
        for plot, errors in zip(plots, _standard_errors(image, outlines), strict=True)
    ]


def _quantities(image: Opened, indices: Sequence[Index]) -> dict[str, str | None]:
    """What gets a row, each with the index that must be taken for it, if any."""
    bands = image.layer.bands
    if not indices:
        return dict.fromkeys(bands) | (
            {"ndvi": "ndvi"} if vigour_index(bands) == "ndvi" and "ndvi" not in bands else {}
        )
    wanted = [index for index in indices if index.name not in bands]
    # A map of one of the indices stands as it is, beside those of the others.
    for index in wanted if len(bands) > 1 or len(wanted) == len(indices) else ():
        if why := unfit_for(image.layer, index):
            raise FrameError(f"{image.source.path} {why}")
    return {
        i.name: str(i) if i in wanted else None
        for i in indices
        if len(bands) > 1 or i not in wanted
    }


def _standard_errors(image: Opened, outlines: Boundaries) -> list[dict[str, Row]]:
    """By plot and band. What makes views differ is wider than a plot, so its pixels do not average
    it out."""
    if not (quality := quality_of(image)):
        return [{} for _ in outlines.shapes]
    return [
        {
            band.removesuffix("_error"): {"standard_error": float(valid.mean())}
            for band, cells in zip(quality.bands, quality.read(plot.window), strict=True)
            if band.endswith("_error") and (valid := cells[np.isfinite(cells)]).size
        }
        for plot in outlines_on(quality, outlines, image.source.path)
    ]


def _sharing_rows(plots: Sequence[Outline]) -> list[list[Outline]]:
    """Plots to read at once, since each read opens the file, and unpacks whole rows or tiles."""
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


def _band_rows(outline: Outline, quantities: dict[str, str | None], asked: Measuring) -> list[Row]:
    bands, soil = outline.layer.bands, soil_index(outline.layer.bands)
    thresholds = dict.fromkeys(quantities, asked.cover_above if len(quantities) == 1 else None)
    if "ndvi" in quantities:
        thresholds["ndvi"] = NDVI_COVER if asked.cover_above is None else asked.cover_above
    step = 1 + int(min(outline.pixels, math.prod(outline.layer.shape)) * len(bands) // _MOST_RANKED)
    tallies, on_map = {name: _Tally(step, threshold) for name, threshold in thresholds.items()}, 0
    for values in outline.values():
        named = dict(zip(bands, values, strict=True))
        spectral = dict(zip(spectral_names(bands), values, strict=True))
        named |= {
            name: compute_index(typed, spectral) for name, typed in quantities.items() if typed
        }
        is_canopy = None
        if soil and asked.soil_below is not None:
            vigour = named[soil] if soil in named else compute_index(soil, spectral)
            is_canopy = vigour > asked.soil_below
        on_map += values.shape[1]
        for name, tally in tallies.items():
            tally.add(named[name], is_canopy)
    rows = [
        {"band": name, **tally.row(), "soil_below": asked.soil_below}
        for name, tally in tallies.items()
    ]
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
        row["stage"] = names[winner]
        row["confidence"] = float(confidence[numbers == winner].mean()) if winner else None
        row |= {f"share_{name}": share for name, share in zip(names, shares.tolist(), strict=True)}
    return row
