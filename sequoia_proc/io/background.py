"""The ground of a map, told from a background that its file does not declare."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import Shape, Window

_USUAL_FILLS = (0, 255, 9999, 32767, 65535)
_SAMPLE_SIDE = 400
_LEAST_RUN = 12  # samples along an edge
_LEAST_SHARE = 0.002
_LEAST_TEXTURE = 0.25


@dataclass(frozen=True, eq=False)
class Background:
    """A stored `value` for each band, and the coarse `area` of the map where it is no data."""

    value: Array
    area: Array
    shape: Shape

    def within(self, stored: Array, window: Window) -> Array:
        """True for the background among the `stored` (band, row, column) of a window."""
        rows, columns = (
            np.arange(part.start, part.stop) * cells // size
            for part, cells, size in zip(window, self.area.shape, self.shape, strict=True)
        )
        return np.asarray((stored == self.value).all(0) & self.area[np.ix_(rows, columns)])


def find_background(dataset: Any, indexes: list[int]) -> Background | None:
    """An area of one value that reaches in from the edge of an open map.

    Measured ground is never constant. A value other than the usual fills counts only if much
    of the map has texture, since a map of zones is constant everywhere.
    """
    value = _constant_on_edge(dataset, indexes)
    if value is None:
        return None
    shape = tuple(min(size, _SAMPLE_SIDE) for size in dataset.shape)
    sample = dataset.read(indexes, out_shape=(len(indexes), *shape), masked=True)
    same = (sample.data == value).all(0)
    rest = ~same & ~np.ma.getmaskarray(sample)[0] & np.isfinite(sample.data[0])
    varies = (sample.data[..., 1:] != sample.data[..., :-1]).any(0)[rest[:, 1:]]
    if not varies.size or not (
        value[0] in _USUAL_FILLS or varies.sum() > _LEAST_TEXTURE * same.size
    ):
        return None
    from skimage import morphology, segmentation  # late, since few maps come this far

    area = same & ~segmentation.clear_border(same)
    if area.mean() < _LEAST_SHARE:
        return None
    return Background(value, morphology.isotropic_dilation(area, 3), dataset.shape)


def _constant_on_edge(dataset: Any, indexes: list[int]) -> Array | None:
    """The (band, 1, 1) value of the longest run on any edge. This spares most maps the sample."""
    rows, columns = dataset.shape
    edges = [((row, row + 1), (0, columns)) for row in (0, rows - 1)]
    edges += [((0, rows), (column, column + 1)) for column in (0, columns - 1)]
    runs = []
    for edge in edges:
        shape = [min(stop - start, _SAMPLE_SIDE) for start, stop in edge]
        line = dataset.read(indexes, window=edge, out_shape=(len(indexes), *shape), masked=True)
        values = line.astype(float).filled(np.nan).reshape(len(indexes), -1)
        starts = np.flatnonzero((np.diff(values, prepend=math.nan) != 0).any(0))
        lengths = np.diff(starts, append=values.shape[1])
        runs += [
            (n, values[:, at])
            for at, n in zip(starts, lengths, strict=True)
            if n >= _LEAST_RUN and np.ptp(values[:, at]) == 0  # a fill is the same in every band
        ]
    if not runs:
        return None
    _, value = max(runs, key=lambda run: (run[1][0] in _USUAL_FILLS, run[0]))
    return np.asarray(value.astype(dataset.dtypes[0])[:, None, None])
