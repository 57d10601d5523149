"""Tie points to a fraction of a pixel, in many frames each.

Features are found in small copies of the frames, which is quick but coarse. Once the poses are
roughly known, each point is looked for where it should be, in patches that are all north up.
"""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
from scipy.spatial import KDTree

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import RGB, Layer
from sequoia_proc.io.reducing import power_of_two, reduced
from sequoia_proc.mapping.adjustment import Sightings
from sequoia_proc.mapping.cameras import PosedCamera
from sequoia_proc.runs.batch import run_whole

_WORKING_SIDE = 1500
_PATCH, _WINDOW = 32, 17
_MOST_VIEWS = 7
_SIGHTINGS_PER_FRAME, _SIGHTINGS_AT_LEAST = 90, 20_000
_LEAST_CORRELATION = 0.6
_CHUNK = 900


def working_factor(layer: Layer, side: int = _WORKING_SIDE) -> int:
    """By how much a large photo is reduced for matching."""
    return power_of_two(max(layer.shape) / side)


def grey(layer: Layer) -> Array:
    """The whole band that is matched: a photo's green, or else the last."""
    return np.asarray(layer.read(layer.whole)[1 if layer.bands == RGB else -1])


def refined(
    layers: Sequence[Layer],
    cameras: dict[int, PosedCamera],
    points: Array,
    pixel_m: float,
    workers: int | None,
    scheduler: str | None,
) -> Sightings:
    """New sightings of an even sample of `points`, which come in order of merit.

    `cameras` are those of the frames to look in, by number, and `pixel_m` is their working pixel.
    """
    wanted = max(_SIGHTINGS_AT_LEAST, _SIGHTINGS_PER_FRAME * len(cameras)) / _MOST_VIEWS
    points = _thinned(points, wanted, _WINDOW * pixel_m)
    point, frame = _views(cameras, points, pixel_m)
    by_frame = np.argsort(frame, kind="stable")
    numbers, starts = np.unique(frame[by_frame], return_index=True)
    rows = np.split(by_frame, starts[1:])
    tasks = [(layers[n], cameras[n], points[point[r]]) for n, r in zip(numbers, rows, strict=True)]
    patches = np.empty((len(point), _PATCH, _PATCH), np.uint8)
    rays, slopes = np.empty((len(point), 2)), np.empty((len(point), 2, 2))
    cuts = run_whole(partial(_cut, pixel_m), tasks, "Tie points", workers, scheduler)
    for of_frame, cut in zip(rows, cuts, strict=True):
        patches[of_frame], rays[of_frame], slopes[of_frame] = cut
    template = np.searchsorted(point, point)
    chunks = [slice(start, start + _CHUNK) for start in range(0, len(point), _CHUNK)]
    found = run_whole(lambda c: _shifts(patches[template[c]], patches[c]), chunks, workers=workers)
    rays += np.einsum("ni,nij->nj", np.concatenate([*found]), slopes)
    return Sightings(point, frame, rays).only(np.isfinite(rays[:, 0]))[0]


def _thinned(points: Array, wanted: float, cell_m: float) -> Array:
    """The first point in each cell of the ground, with cells as large as it takes."""
    while True:
        east, north = (points[:, :2] // cell_m).T
        firsts = np.unique(east + 1j * north, return_index=True)[1]
        points = points[np.sort(firsts)]
        if len(points) <= 1.2 * wanted:
            return points
        cell_m *= 1.25


def _views(cameras: dict[int, PosedCamera], points: Array, pixel_m: float) -> tuple[Array, Array]:
    """Each point with some of the frames that see it, the most nearly overhead first."""
    tree, found = KDTree(points[:, :2]), []
    for number, camera in cameras.items():
        near = np.array(tree.query_ball_point(camera.pose[:2], 2500 * pixel_m), int)
        margin = camera.pinhole.margin(camera.pixels(points[near])) / max(camera.pinhole.size)
        near = near[margin > 0.012]
        away = np.hypot(*(points[near, :2] - camera.pose[:2]).T)
        found.append((near, np.full(len(near), number), away))
    point, frame, away = map(np.concatenate, zip(*found, strict=True))

    def ranks(order: Array) -> Array:
        return np.asarray(
            (np.arange(len(order)) - np.searchsorted(*[point[order]] * 2))[order.argsort()]
        )

    # The others are drawn by lot, since far views tie a block together better than near ones.
    lot = np.random.default_rng(0).random(len(point)) * (ranks(np.lexsort((away, point))) > 0)
    order = np.lexsort((lot, point))
    kept = order[ranks(order)[order] < _MOST_VIEWS]
    return point[kept], frame[kept]


def _cut(pixel_m: float, task: tuple[Layer, PosedCamera, Array]) -> tuple[Array, Array, Array]:
    """A patch of even contrast around each point, its ray, and the rays' change along each axis."""
    layer, camera, points = task
    factor, centres = working_factor(layer), camera.pixels(points)
    slopes = camera.pixels(points[:, None] + pixel_m * np.eye(3)[:2]) - centres[:, None]
    steps = np.arange(_PATCH, dtype=np.float32) - (_PATCH - 1) / 2
    starts, strides = ((centres + 0.5) / factor - 0.5).astype("f4"), (slopes / factor).astype("f4")
    x, y = (
        (starts[:, i, None] + strides[:, 0, i, None] * steps)[:, None]
        + (strides[:, 1, i, None] * steps)[..., None]
        for i in range(2)
    )
    maps = x.reshape(len(x), -1), y.reshape(len(y), -1)
    patches = cv2.remap(
        grey(reduced(layer, factor)), *maps, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT
    )
    patches = _standardised(patches)
    cv2.patchNaNs(patches, 0)  # one with a gap is left blank, and so matches nothing
    as_bytes = (128 + 40 * patches).clip(0, 255).astype(np.uint8).reshape(x.shape)
    return as_bytes, camera.pinhole.rays(centres), slopes / camera.pinhole.focal


def _standardised(rows: Array) -> Array:
    rows = rows - rows.mean(1, keepdims=True, dtype=np.float32)
    return np.asarray(rows / (np.sqrt(np.square(rows).mean(1, keepdims=True)) + np.float32(1e-20)))


def _shifts(templates: Array, patches: Array) -> Array:
    """Where each template's centre lies in its patch, by Lucas–Kanade; NaN if they differ."""
    first, second = (np.ascontiguousarray(p.reshape(-1, _PATCH)) for p in (templates, patches))
    centres = np.outer(np.arange(len(patches)), (0, _PATCH)).astype("f4") + (_PATCH - 1) / 2
    until = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02
    moved, status, _ = cv2.calcOpticalFlowPyrLK(
        first, second, centres, centres.copy(), None, None, (_WINDOW,) * 2, 0, until
    )
    steps = np.arange(_WINDOW, dtype=np.float32) - _WINDOW // 2
    x, y = np.tile(steps, _WINDOW), np.repeat(steps, _WINDOW)
    here, there = (
        _standardised(cv2.remap(image, at[:, :1] + x, at[:, 1:] + y, cv2.INTER_LINEAR))
        for image, at in ((first, centres), (second, moved))
    )
    is_sound = ((here * there).mean(1) > _LEAST_CORRELATION) & (status[:, 0] > 0)
    is_sound &= np.abs(moved - centres).max(1) < (_PATCH - _WINDOW) / 2
    return np.asarray(np.where(is_sound[:, None], moved - centres, np.nan))
