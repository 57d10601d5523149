"""Placed frames as one map, a window at a time.

Each pixel is the value that the frame nearest to overhead measured there. Only within a narrow
seam is it a weighted mean of frames, and no frame's level is ever adjusted.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.io.raster import Georeference, Layer, Provenance, Shape, Window
from sequoia_proc.io.reading import MAX_PIXELS, MAX_SIDE
from sequoia_proc.mapping.placement import Placed, Placement

_NODE_STEP = 8  # weights are smooth, so they are worked out at every eighth pixel
_SEAM = 0.025  # in the tangent of the angle from overhead
_EDGE_SHARE = 0.03
_UNMATCHED_COST = 10.0  # such frames only fill what no matched one shows


@dataclass(frozen=True, eq=False)
class _View:
    """`to_frame` takes the map's pixels to the frame's. `camera` is in the map's pixels."""

    layer: Layer
    to_frame: Array
    camera: Array
    handicap: float
    shrink: float

    def cost(self, nodes: Array) -> Array:
        """How far from overhead it sees each node; more at its edges, and infinite outside."""
        size = np.array(self.layer.shape[::-1])
        inside = (size / 2 - np.abs(transform_points(self.to_frame, nodes) + 0.5 - size / 2)).min(
            -1
        )
        slant = np.hypot(*np.moveaxis(nodes - self.camera[:2], -1, 0)) / self.camera[2]
        edge = np.maximum(1 - inside / (_EDGE_SHARE * size.min()), 0)
        reach = _NODE_STEP * self.shrink
        cost = slant + 0.3 * np.minimum(edge, 2) + self.handicap
        return np.asarray(np.where(inside > -reach, cost, np.inf))

    def seen(self, top: int, left: int, shape: Shape) -> Array | None:
        """Its pixels on a part of the map."""
        rows, columns = shape
        matrix = self.to_frame @ _moved(left, top)
        corners = transform_points(
            matrix, np.array([(0, 0), (columns, 0), (0, rows), (columns, rows)])
        )
        margin = 2 * math.ceil(self.shrink)
        start = np.maximum(corners.min(0).astype(int) - margin, 0)
        stop = np.minimum(corners.max(0).astype(int) + margin, self.layer.shape[::-1])
        if (stop - start < 1).any():
            return None
        planes = list(self.layer.read((slice(start[1], stop[1]), slice(start[0], stop[0]))))
        matrix = _moved(*-start) @ matrix
        if self.shrink > 1.5:  # a coarse pixel is the mean of its ground, not a sample of it
            size = np.ceil((stop - start) / self.shrink).astype(int)
            planes = [area_mean(plane, (size[1], size[0])) for plane in planes]
            scale = np.diag([*size / (stop - start), 1])
            matrix = _moved(-0.5, -0.5) @ scale @ _moved(0.5, 0.5) @ matrix
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.array(
            [
                cv2.warpPerspective(p, matrix, (columns, rows), flags=flags, borderValue=(np.nan,))
                for p in planes
            ]
        )


def area_mean(plane: Array, shape: Shape) -> Array:
    """A smaller plane, in which each pixel is the mean of the valid ones that it covers."""
    gaps = np.isnan(plane)
    if not gaps.any():
        return cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)
    total, share = (
        area_mean(part, shape) for part in (np.nan_to_num(plane), (~gaps).astype(np.float32))
    )
    return np.asarray(total / np.where(share > 0.25, share, np.nan))


def _moved(x: float, y: float) -> Array:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def blended(placement: Placement, pixel_m: float, provenance: Provenance) -> Layer:
    """The map, north up, with its edges on whole multiples of the pixel size."""
    corners = np.array([frame.corners for frame in placement.frames]) / pixel_m
    (west, south), (east, north) = np.floor(corners.min((0, 1))), np.ceil(corners.max((0, 1)))
    shape = int(north - south), int(east - west)
    if max(shape) > MAX_SIDE or math.prod(shape) > MAX_PIXELS:
        raise InputError(
            f"The map of {provenance.flight} would be {shape[1]:,} × {shape[0]:,} px. Give a "
            f"--resolution coarser than {pixel_m:g} m."
        )
    transform = (pixel_m, 0, west * pixel_m, 0, -pixel_m, north * pixel_m)
    place = Georeference(placement.crs, tuple(map(float, transform)), pixel_m)
    to_map = place.moved(0.5, 0.5).matrix
    views = [_view(frame, to_map) for frame in placement.frames]
    on_map = (corners - (west, north)) * (1, -1)
    starts, stops = on_map.min(1), on_map.max(1)
    bands = views[0].layer.bands

    def read(window: Window) -> Array:
        rows, columns = window
        near = (stops > (columns.start, rows.start)) & (starts < (columns.stop, rows.stop))
        return _blend([views[i] for i in np.flatnonzero(near.all(1)).tolist()], window, len(bands))

    return Layer(shape, bands, read, provenance, place, striped=False)


def _view(frame: Placed, to_map: Array) -> _View:
    pixel_m = to_map[0, 0]
    camera = np.append(
        transform_points(np.linalg.inv(to_map), frame.camera[:2]), frame.camera[2] / pixel_m
    )
    handicap = 0.0 if frame.matched else _UNMATCHED_COST
    to_frame = np.linalg.solve(frame.to_map, to_map)
    return _View(frame.image.layer, to_frame, camera, handicap, pixel_m / frame.pixel_m)


def _blend(views: Sequence[_View], window: Window, bands: int) -> Array:
    (top, left), (rows, columns) = (p.start for p in window), (p.stop - p.start for p in window)
    y, x = (
        (np.arange(-(-size // _NODE_STEP)) + 0.5) * _NODE_STEP - 0.5 + start
        for start, size in ((top, rows), (left, columns))
    )
    nodes = np.stack(np.meshgrid(x, y), -1)
    total = np.zeros((bands, len(y) * _NODE_STEP, len(x) * _NODE_STEP), np.float32)
    weights = np.zeros(total.shape[1:], np.float32)
    costs = np.array([view.cost(nodes) for view in views]).reshape(-1, len(y), len(x))
    # Where the best frames have no data, as in a glint, the next best get their turn.
    while np.isfinite(best := costs.min(0, initial=np.inf)).any():
        shares = np.maximum(
            1 - (costs - np.nan_to_num(best)) / _SEAM,
            0,
            dtype=np.float32,
            where=np.isfinite(costs),
            out=np.zeros(costs.shape, np.float32),
        )
        unfilled = weights == 0
        for number in np.flatnonzero(shares.any((1, 2))).tolist():
            _add(views[number], shares[number], (top, left), unfilled, total, weights)
        lacking = cv2.resize(
            (weights == 0).astype(np.float32), best.shape[::-1], interpolation=cv2.INTER_AREA
        )
        costs[(shares > 0) | (lacking == 0)] = np.inf
    with np.errstate(invalid="ignore"):
        return np.asarray(total[:, :rows, :columns] / weights[:rows, :columns])


def _add(
    view: _View, share: Array, corner: tuple[int, int], wanted: Array, total: Array, weights: Array
) -> None:
    grown = cv2.dilate((share > 0).astype(np.uint8), np.ones((3, 3), np.uint8))
    x, y, width, height = cv2.boundingRect(grown)
    weight = cv2.resize(share[y : y + height, x : x + width], None, fx=_NODE_STEP, fy=_NODE_STEP)
    top, left, (rows, columns) = y * _NODE_STEP, x * _NODE_STEP, weight.shape
    pixels = view.seen(corner[0] + top, corner[1] + left, (rows, columns))
    if pixels is not None:
        part = slice(top, top + rows), slice(left, left + columns)
        weight *= wanted[part] & np.isfinite(pixels).all(0)
        for plane, band_total in zip(pixels, total, strict=True):
            cv2.patchNaNs(plane, 0)
            band_total[part] += plane * weight
        weights[part] += weight
