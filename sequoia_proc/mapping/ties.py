"""Points of the ground that neighbouring frames have in common."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.features import Features, tie_points, travel_over_height
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.mapping.tagged_poses import GPS_M, TaggedPoses
from sequoia_proc.runs.batch import run_all

_SECTORS = 6
_CONSIDERED = 60
_TIES_PER_PAIR = 30
_TOLERANCE = 0.01  # of the focal length: wide, so that uneven ground shows in the errors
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

    def median_by_pair(self, values: Array) -> Array:
        counts = np.bincount(self.pair, minlength=len(self.pairs))
        return np.asarray(
            values[np.lexsort((values, self.pair))][np.cumsum(counts) - (counts + 1) // 2]
        )


def neighbours(tagged: TaggedPoses) -> Array:
    """Each frame with the next one, and with the nearest in every direction that it may overlap.

    The nearest few alone would all lie on its own flight line.
    """
    count, places = len(tagged), tagged.places[:, :2]
    distance, other = KDTree(places).query(places, np.arange(1, min(_CONSIDERED, count) + 1))
    reach = np.nan_to_num(tagged.heights * tagged.sizes.max(1) / tagged.focal, nan=np.inf)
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


def find_ties(tagged: TaggedPoses, features: Sequence[Features], workers: int | None) -> Ties:
    def match(pair: Array) -> tuple[Array, float] | None:
        first, second = pair
        found = tie_points(features[first], features[second], _TOLERANCE * tagged.focal[second])
        if found is None or not _is_plausible(found[2], found[0].mean(0)):
            return None
        # Over water, dust on the lens matches itself, though the drone has moved on.
        flown = np.hypot(*(tagged.places[first, :2] - tagged.places[second, :2]))
        if flown > 2 * GPS_M and np.median(np.abs(found[0] - found[1])) < 1:
            return None
        some = np.unique(np.linspace(0, len(found[0]) - 1, _TIES_PER_PAIR).astype(int))
        between_rays = tagged.lenses[second] @ found[2] @ np.linalg.inv(tagged.lenses[first])
        rays = transform_points(tagged.lenses[pair], np.stack(found[:2], 1)[some])
        return rays, travel_over_height(between_rays)

    pairs = neighbours(tagged)
    matches = run_all(match, list(pairs), "Matching", workers)
    found = [match[0] for match in matches if match]
    return Ties(
        pairs[np.array([match is not None for match in matches], bool)],
        np.repeat(np.arange(len(found)), np.array([len(rays) for rays in found], int)),
        np.concatenate([np.empty((0, 2, 2)), *found]),
        np.array([match[1] for match in matches if match]),
    )


def _is_plausible(homography: Array, at: Array) -> bool:
    """Two views of level ground differ by little more than a turn and a change of scale."""
    slopes = transform_points(homography, at + np.eye(2)) - transform_points(homography, at)
    longest, shortest = np.linalg.svd(slopes, compute_uv=False)
    return bool(
        np.linalg.det(slopes) > 0 and longest < _MOST_STRETCH * shortest and 0.3 < longest < 3
    )
