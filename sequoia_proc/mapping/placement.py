"""Where each frame of a flight lies on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.flight.fixes import stray_fixes
from sequoia_proc.geometry.attitude import rays_to_ground, rotations
from sequoia_proc.geometry.features import Features, find_features
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.io.raster import Layer
from sequoia_proc.mapping.adjustment import Priors, adjust, misses
from sequoia_proc.mapping.initial_poses import InitialPoses, initial_poses
from sequoia_proc.mapping.tagged_poses import TaggedPoses
from sequoia_proc.mapping.ties import Ties, find_ties
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.sources.opening import Opened

PHOTOGRAMMETRY = "Use `sequoia-proc reflectance --per-band`, and give its files to OpenDroneMap."
_FEATURE_WIDTH, _FEATURES = 400, 900
_LEAST_SLANT = 0.3  # the sine of a corner's angle below the horizon
_SETTLING_PX = (200, 100, 50, 20, 8, 4, 2)
_LEAST_REJECTED_PX = 4.0


@dataclass(frozen=True, eq=False)
class Placed:
    """`to_map` takes pixels to the map's metres. `camera` is its east, north and height there.

    A frame that is not `matched` rests on its tags alone, and one that is not `fixed` has no
    believed GPS fix and rests on its neighbours alone.
    """

    image: Opened
    to_map: Array
    camera: Array
    matched: bool
    fixed: bool
    tie_error_px: float | None

    @property
    def corners(self) -> Array:
        return transform_points(self.to_map, _corners(np.array(self.image.layer.shape[::-1])))

    @property
    def pixel_m(self) -> float:
        middle = np.array(self.image.layer.shape[::-1]) / 2
        sides = transform_points(self.to_map, middle + np.eye(2)) - transform_points(
            self.to_map, middle
        )
        return float(np.sqrt(abs(np.linalg.det(sides))))


@dataclass(frozen=True, eq=False)
class Placement:
    """`pairs` numbers the matched `frames`, and `tie_errors_px` is of all their tie points.

    `plane_error_px` is the median error before any pair was rejected: how far from a plane the
    ground is. `compass_error_deg` is None where the compass had to be trusted.
    """

    crs: str
    frames: list[Placed]
    left_out: list[tuple[Opened, str]]
    pairs: Array
    tie_errors_px: Array
    plane_error_px: float | None
    heading_from_gps: bool
    compass_error_deg: float | None
    gps_error_m: float | None


def place(
    images: Sequence[Opened], workers: int | None = None, scheduler: str | None = None
) -> Placement:
    """Place one flight's frames by their tags and by matching each with its neighbours."""
    ordered = sorted(images, key=lambda image: image.layer.provenance.time or "")
    usable, left_out = _with_lens(ordered)
    found = list(run_batch(_features, [i.layer for i in usable], "Features", workers, scheduler))
    left_out += [
        (i, str(f)) for i, f in zip(usable, found, strict=True) if isinstance(f, FrameError)
    ]
    usable = [
        image
        for image, features in zip(usable, found, strict=True)
        if isinstance(features, Features)
    ]
    if not usable:
        image, fault = left_out[-1]
        raise InputError(f"{image.source.path} cannot be placed: {fault}. {PHOTOGRAMMETRY}")
    tagged = TaggedPoses.of([image.layer for image in usable])
    ties = find_ties(
        tagged, [features for features in found if isinstance(features, Features)], workers
    )
    del found
    fixes = np.where(tagged.fixed[:, None], tagged.places, np.nan)
    tagged = tagged.without_fixes(stray_fixes(fixes, ties.pairs, ties.travel))
    initial = initial_poses(tagged, ties)
    if np.isnan(initial.poses[:, 2]).all():
        raise InputError(
            f"{usable[0].source.path.parent}: the flight's height is not known, and its frames do "
            "not show it. Make them again with --height."
        )
    poses, ties, plane_error = _adjusted(tagged, ties, initial)
    matched = np.isin(np.arange(len(poses)), ties.pairs)
    initial = initial_poses(tagged, ties)
    poses[~matched] = _from_tags(tagged, initial, poses, matched)[~matched]
    errors = np.hypot(*misses(poses, ties, tagged.focal).T)
    frame_errors = _median_by_frame(ties, errors, len(poses))
    to_map = rays_to_ground(poses + np.pad(tagged.origin, (0, 4))) @ tagged.lenses
    faults = _objections(tagged, initial, poses)
    left_out += [(image, fault) for image, fault in zip(usable, faults, strict=True) if fault]
    kept = np.flatnonzero([not fault for fault in faults])
    if not kept.size:
        raise InputError(f"{usable[0].source.path} cannot be placed: {faults[0]}. {PHOTOGRAMMETRY}")
    cameras = poses[:, :3] + np.pad(tagged.origin, (0, 1))
    frames = [
        Placed(
            usable[i],
            to_map[i],
            cameras[i],
            bool(matched[i]),
            bool(tagged.fixed[i]),
            frame_errors[i],
        )
        for i in kept
    ]
    compass = np.exp(1j * (tagged.attitudes[:, 0] - poses[:, 3]))[initial.travelled]
    gps_errors = np.hypot(*(poses[:, :2] - tagged.places[:, :2])[matched & tagged.fixed].T)
    return Placement(
        tagged.crs,
        frames,
        left_out,
        np.searchsorted(kept, ties.pairs[np.isin(ties.pairs, kept).all(1)]),
        errors,
        plane_error,
        bool(initial.travelled.any()),
        float(np.angle(np.nansum(compass), deg=True)) if np.isfinite(compass).any() else None,
        float(np.median(gps_errors)) if gps_errors.size else None,
    )


def _with_lens(images: Sequence[Opened]) -> tuple[list[Opened], list[tuple[Opened, str]]]:
    lack = "tags of `sequoia-proc ndvi`"
    usable = [image for image in images if image.layer.provenance.axis_col is not None]
    if not any(image.layer.provenance.latitude is not None for image in usable):
        raise InputError(
            f"{images[0].source.path} has no {'GPS position' if usable else lack}, so it cannot be "
            f"placed. {PHOTOGRAMMETRY}"
        )
    return usable, [
        (image, f"it has no {lack}") for image in images if image.layer.provenance.axis_col is None
    ]


def _features(layer: Layer) -> Features:
    pixels = layer.read(layer.whole)
    return find_features(pixels[-1], _FEATURE_WIDTH, _FEATURES)


def _priors(tagged: TaggedPoses, initial: InitialPoses) -> Priors:
    poses = np.hstack([initial.poses[:, :3], np.nan_to_num(tagged.attitudes)])
    poses[:, 3] = tagged.attitudes[:, 0] - (initial.compass_error or 0)
    height, altitudes = np.median(poses[:, 2]), tagged.places[:, 2]
    if np.isfinite(altitudes).all():
        poses[:, 2] = altitudes + np.median(poses[:, 2] - altitudes)
    poses[~tagged.fixed, :3] = np.nan
    return Priors(poses, np.radians(20), 0.2 * height)


def _adjusted(
    tagged: TaggedPoses, ties: Ties, initial: InitialPoses
) -> tuple[Array, Ties, float | None]:
    """The poses, the pairs that agree with them, and the median error of all pairs."""
    poses, priors = np.nan_to_num(initial.poses), _priors(tagged, initial)
    if not len(ties.pairs):
        return poses, ties, None
    poses = adjust(poses, ties, priors, tagged.focal, _SETTLING_PX)
    errors = ties.median_by_pair(np.hypot(*misses(poses, ties, tagged.focal).T))
    typical = float(np.median(errors))
    # A pair that is one crop row off agrees with itself, but not with the pairs around it.
    if not (sound := errors < max(_LEAST_REJECTED_PX, 4 * typical)).all():
        ties = ties.only(sound)
        poses = adjust(poses, ties, priors, tagged.focal, _SETTLING_PX[-1:])
    return poses, ties, typical


def _from_tags(tagged: TaggedPoses, initial: InitialPoses, poses: Array, matched: Array) -> Array:
    """Poses from the tags, corrected by what the matched frames show of the tags' own errors."""
    start = replace(initial, poses=np.where(np.isnan(initial.poses), poses, initial.poses))
    guessed = _priors(tagged, start).poses
    guessed = np.where(np.isnan(guessed) & (np.arange(6) < 3), poses, guessed)
    if matched.any():
        guessed[:, [2, 4, 5]] += np.median((poses - guessed)[matched], 0)[[2, 4, 5]]
    return guessed


def _corners(sizes: Array) -> Array:
    """(..., corner, x and y), anticlockwise on the ground."""
    return np.asarray(sizes[..., None, :] * [(0, 0), (0, 1), (1, 1), (1, 0)] - 0.5)


def _objections(tagged: TaggedPoses, initial: InitialPoses, poses: Array) -> list[str]:
    rays = transform_points(tagged.lenses[:, None], _corners(tagged.sizes))
    rays = np.dstack([rays, np.ones(rays.shape[:2])])
    down = -(rotations(poses[:, None, 3:])[..., 2, :] * rays).sum(-1) / np.linalg.norm(
        rays, axis=-1
    )
    causes = {
        "it has no sound GPS position, and matches no frame that has": (
            np.bincount(initial.block, tagged.fixed)[initial.block] == 0
        ),
        "it has no compass reading, and the frames that it matches do not show its heading": (
            np.isnan(initial.poses[:, 3])
        ),
        "it looks too near the horizon": down.min(1) < _LEAST_SLANT,
        "it was taken on the ground": poses[:, 2] < 0.1 * np.median(poses[:, 2]),
    }
    return list(np.select(list(causes.values()), list(causes), "").tolist())


def _median_by_frame(ties: Ties, errors: Array, count: int) -> list[float | None]:
    by_frame: list[list[float]] = [[] for _ in range(count)]
    for pair, error in zip(ties.pairs.tolist(), ties.median_by_pair(errors).tolist(), strict=True):
        for frame in pair:
            by_frame[frame].append(error)
    return [float(np.median(values)) if values else None for values in by_frame]
