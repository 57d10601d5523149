"""Points of the ground that neighbouring frames have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.features import Features, tie_points, travel_over_height
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.mapping.adjustment import Sightings
from sequoia_proc.mapping.tagged_poses import GPS_M, TaggedPoses
from sequoia_proc.runs.batch import run_whole

_SECTORS = 6
_CONSIDERED = 60
_TIES_PER_PAIR = 250
_TOLERANCE, _PARALLAX = 0.01, 0.05  # off a plane, in focal lengths
_MOST_STRETCH = 1.8


@dataclass(frozen=True, eq=False)
class Ties:
    """`pairs` is (pair, 2) frame numbers. Each tie has its `pair`, and (2, x and y) `rays`.

    `travel` is how far apart each pair's cameras are by the images, in heights above the ground.
    """

    pairs: Array
    pair: Array
    rays: Array
    travel: Array

    @property
    def frames(self) -> Array:
        return np.asarray(self.pairs[self.pair])

    def only(self, kept: Array) -> Ties:
        """The ties of the pairs for which `kept` is true."""
        is_kept = kept[self.pair]
        pair = (np.cumsum(kept) - 1)[self.pair[is_kept]]
        return Ties(self.pairs[kept], pair, self.rays[is_kept], self.travel[kept])

    def tracks(self) -> tuple[Sightings, Array]:
        """Ties that share a feature joined into one point; and the point of each tie, or -1."""
        frames, rays = self.frames.ravel(), self.rays.reshape(-1, 2)
        x, y = (rays * 2**14 + 2**18).astype(np.int64).T
        _, first, feature = np.unique(frames << 40 | x << 20 | y, True, True)
        links = sparse.coo_array(
            (np.ones(len(self.pair)), feature.reshape(-1, 2).T), (len(first),) * 2
        )
        point = connected_components(links, directed=False)[1]
        order = np.lexsort((frames[first], point))
        seen = Sightings(point[order], frames[first][order], rays[first][order])
        twice = seen.point[1:][(np.diff(seen.point) == 0) & (np.diff(seen.frame) == 0)]
        seen, kept = seen.only(~np.isin(seen.point, twice))  # one frame cannot see a point twice
        numbers = np.full(len(first), -1)
        numbers[kept] = np.arange(len(kept))
        return seen, numbers[point[feature[::2]]]


def neighbours(tagged: TaggedPoses) -> Array:
    """Each frame with the next one, and with the nearest in every direction that it may overlap.

    The nearest few alone would all lie on its own flight line.
    """
    count, places = len(tagged), tagged.places[:, :2]
    distance, other = KDTree(places).query(places, np.arange(1, min(_CONSIDERED, count) + 1))
    widths = [max(pinhole.size) / pinhole.focal for pinhole in tagged.pinholes]
    reach = np.nan_to_num(tagged.heights * widths, nan=np.inf)
    east, north = np.moveaxis(places[other] - places[:, None], -1, 0)
    sector = (np.arctan2(east, north) / (2 * np.pi) * _SECTORS).astype(float) // 1 % _SECTORS
    numbers = np.arange(count)
    near = (distance < reach[:, None]) & (other != numbers[:, None])
    # In time, so that a frame with a stray fix is matched too. At the ends, with two.
    pairs = [np.stack([numbers[:-1], numbers[1:]], 1)]
    pairs += [np.array([(0, 2), (count - 3, count - 1)])] if count > 2 else []
    for number in range(_SECTORS):
        fits = near & (sector == number)
        pairs.append(np.stack([numbers, other[numbers, fits.argmax(1)]], 1)[fits.any(1)])
    return np.unique(np.sort(np.concatenate(pairs), 1), axis=0)


def find_ties(
    tagged: TaggedPoses,
    features: Sequence[Features],
    pairs: Array,
    workers: int | None,
    scheduler: str | None,
) -> Ties:
    """`features` are in rays."""
    flown_m = np.linalg.norm(np.diff(tagged.places[pairs, :2], axis=1)[:, 0], axis=1)
    tasks = [(features[a], features[b], m) for (a, b), m in zip(pairs, flown_m, strict=True)]
    batches = run_whole(
        _matches, [*batched(tasks, 8, strict=False)], "Matching", workers, scheduler
    )
    matches = [*chain.from_iterable(batches)]
    found = [match[0] for match in matches if match]
    return Ties(
        pairs[np.array([match is not None for match in matches], bool)],
        np.repeat(np.arange(len(found)), np.array([len(rays) for rays in found], int)),
        np.concatenate([np.empty((0, 2, 2)), *found]),
        np.array([match[1] for match in matches if match]),
    )


def _matches(tasks: Sequence[tuple[Features, Features, float]]) -> list[tuple[Array, float] | None]:
    return [_match(*task) for task in tasks]


def _match(first: Features, second: Features, flown_m: float) -> tuple[Array, float] | None:
    found = tie_points(first, second, _TOLERANCE, _PARALLAX)
    if found is None or not _is_plausible(found[2], found[0].mean(0)):
        return None
    # Over water, dust on the lens matches itself, though the drone has moved on.
    if flown_m > 2 * GPS_M and np.median(np.abs(found[0] - found[1])) < 1e-3:
        return None
    some = np.unique(np.linspace(0, len(found[0]) - 1, _TIES_PER_PAIR).astype(int))
    return np.stack(found[:2], 1)[some], travel_over_height(found[2])


def _is_plausible(homography: Array, at: Array) -> bool:
    """Two views of level ground differ by little more than a turn and a change of scale."""
    nudged = transform_points(homography, at + 1e-3 * np.eye(2))
    slopes = (nudged - transform_points(homography, at)) / 1e-3
    longest, shortest = np.linalg.svd(slopes, compute_uv=False)
    return bool(
        np.linalg.det(slopes) > 0 and longest < _MOST_STRETCH * shortest and 0.3 < longest < 3
    )
