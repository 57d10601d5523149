"""Finding a flight's placement: features, ties, two adjustments, and the terrain."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.flight.fixes import stray_fixes
from sequoia_proc.geometry.features import Features, find_features
from sequoia_proc.io.raster import Layer
from sequoia_proc.io.reducing import reduced
from sequoia_proc.mapping.adjustment import Bundle, Priors, Sightings, adjust, intersected
from sequoia_proc.mapping.cameras import Pinhole, PosedCamera
from sequoia_proc.mapping.initial_poses import InitialPoses, initial_poses
from sequoia_proc.mapping.placement import Ground, Placement, Pose, frame_key
from sequoia_proc.mapping.priors import priors_of
from sequoia_proc.mapping.refinement import grey, refined, working_factor
from sequoia_proc.mapping.surface import Surface, fit_surface
from sequoia_proc.mapping.tagged_poses import TaggedPoses
from sequoia_proc.mapping.ties import Ties, find_ties, neighbours
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.sources.opening import Opened

PHOTOGRAMMETRY = "Use `sequoia-proc reflectance --per-band`, and give its files to OpenDroneMap."
_FEATURE_WIDTH, _FEATURES = 400, 900
_LEAST_SLANT = 0.3  # the sine of a corner's angle below the horizon
_SETTLING_PX = (200, 80, 30, 10, 4, 2)
_POINTS_PER_PAIR = 10
_ROUGH_OUTLIER_PX, _OUTLIER_PX = 5.0, 2.5
_LEAST_SIGHTINGS = 20


@dataclass(frozen=True, eq=False)
class _Block:
    """An adjusted `bundle`, with the sightings that agree with it."""

    bundle: Bundle
    seen: Sightings

    def within(self, priors: Priors, tolerance_px: float) -> _Block:
        seen, points = self.seen.only(self.bundle.errors_px(self.seen, priors) < tolerance_px)
        return _Block(replace(self.bundle, points=self.bundle.points[points]), seen)


def place(
    images: Sequence[Opened],
    earlier: Placement | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Placement:
    """Place one flight's frames by their tags and by matching each with its neighbours.

    The poses and the ground of an `earlier` placement stay as they are, and the others join them.
    """
    images, features, faults = _with_features(images, workers, scheduler)
    layers = [image.layer for image in images]
    tagged = TaggedPoses.of(layers)
    ties = find_ties(tagged, features, neighbours(tagged), workers, scheduler)
    del features
    fixes = np.where(tagged.fixed[:, None], tagged.places, np.nan)
    tagged = tagged.without_fixes(stray_fixes(fixes, ties.pairs, ties.travel))
    if earlier:
        shift = np.append(tagged.origin - earlier.ground.origin, 0)
        tagged = replace(tagged, origin=earlier.ground.origin, places=tagged.places + shift)
    initial = initial_poses(tagged, ties)
    if np.isnan(initial.poses[:, 2]).all():
        raise InputError(
            f"{images[0].source.path.parent}: the flight's height is not known, and its frames do "
            "not show it. Make them again with --height."
        )
    known = [earlier and earlier.poses.get(frame_key(image)) for image in images]
    priors = priors_of(layers, tagged, initial, [p if isinstance(p, Pose) else None for p in known])
    poses = np.where(priors.held[:, None], priors.poses, np.nan_to_num(initial.poses))
    nothing = Sightings(np.empty(0, int), np.empty(0, int), np.empty((0, 2)))
    block = _Block(Bundle(poses, priors.lenses, np.empty((0, 3)), np.zeros((1, 6))), nothing)
    if len(ties.pairs):
        block, ties = _rough(block.bundle, ties, priors)
    if len(block.seen.point):
        block = _fine(block, layers, tagged, priors, workers, scheduler)
    placement = _placement(images, tagged, initial_poses(tagged, ties), priors, block)
    if not any(isinstance(pose, Pose) for pose in placement.poses.values()):
        why = placement.poses[frame_key(images[0])]
        raise InputError(f"{images[0].source.path} cannot be placed: {why}. {PHOTOGRAMMETRY}")
    if earlier:
        return replace(earlier, poses={**placement.poses, **faults, **earlier.poses})
    figures = {**placement.figures, "pairs": len(ties.pairs)}
    return replace(placement, poses={**placement.poses, **faults}, figures=figures)


def _with_features(
    images: Sequence[Opened], workers: int | None, scheduler: str | None
) -> tuple[list[Opened], list[Features], dict[str, str]]:
    """The images that can be used, in order of time; their features; and the others' faults."""
    lack = "tags of `sequoia-proc ndvi`"
    ordered = sorted(images, key=lambda image: image.layer.provenance.time or "")
    usable = [i for i in ordered if i.source.is_photo or i.layer.provenance.axis_col is not None]
    found = run_batch(_features, [i.layer for i in usable], "Features", workers, scheduler)
    results = dict(zip(map(frame_key, usable), found, strict=True))
    features = {key: result for key, result in results.items() if isinstance(result, Features)}
    faults = {
        key: str(results.get(key, f"it has no {lack}"))
        for key in map(frame_key, ordered)
        if key not in features
    }
    kept = [image for image in usable if frame_key(image) in features]
    if not any(image.layer.provenance.latitude is not None for image in kept):
        why = "it has no GPS position" if kept else next(iter(faults.values()))
        raise InputError(f"{ordered[0].source.path} cannot be placed: {why}. {PHOTOGRAMMETRY}")
    return kept, [features[frame_key(image)] for image in kept], faults


def _features(layer: Layer) -> Features:
    factor = working_factor(layer, 3 * _FEATURE_WIDTH // 2)
    small = grey(reduced(layer, factor))
    found = find_features(
        small, round(_FEATURE_WIDTH * small.shape[1] / max(small.shape)), _FEATURES
    )
    return replace(found, points=Pinhole.of(layer).rays((found.points + 0.5) * factor - 0.5))


def _rough(start: Bundle, ties: Ties, priors: Priors) -> tuple[_Block, Ties]:
    """All features that agree with an adjustment of some of them, and the pairs that do."""
    tolerances: Sequence[float] = _SETTLING_PX
    for _ in range(2):
        seen, point_of = ties.tracks()
        some, _ = seen.only(np.isin(seen.point, _longest_of_each_pair(ties, seen, point_of)))
        flatness = 10 if tolerances is _SETTLING_PX else 1e-5
        start = adjust(intersected(start, some, priors, flatness)[0], some, priors, tolerances)
        block = _Block(intersected(start, seen, priors)[0], seen)
        errors = block.bundle.errors_px(seen, priors)
        of_points = np.append(seen.sums(errors) / np.bincount(seen.point), np.inf)
        of_pairs = ndimage.median(of_points[point_of], ties.pair, np.arange(len(ties.pairs)))
        # A pair that is one crop row off agrees with itself, but not with the pairs around it.
        sound = of_pairs < max(_ROUGH_OUTLIER_PX, 4 * np.median(of_pairs))
        ties, tolerances = ties.only(sound), _SETTLING_PX[-3:]
        if sound.all():
            break
    return block.within(priors, _ROUGH_OUTLIER_PX), ties


def _longest_of_each_pair(ties: Ties, seen: Sightings, point_of: Array) -> Array:
    """Points that many frames see serve many pairs at once, which keeps the adjustment small."""
    lot = np.random.default_rng(0).random(seen.point[-1] + 1)
    merit = np.append(np.bincount(seen.point) + 3 * lot, 0)[point_of]
    order = np.lexsort((-merit, ties.pair))
    rank = np.arange(len(order)) - np.searchsorted(ties.pair, ties.pair)
    return np.asarray(point_of[order[rank < _POINTS_PER_PAIR]])


def _fine(
    rough: _Block,
    layers: Sequence[Layer],
    tagged: TaggedPoses,
    priors: Priors,
    workers: int | None,
    scheduler: str | None,
) -> _Block:
    cameras = {n: _camera(n, rough.bundle, tagged, priors) for n in np.unique(rough.seen.frame)}
    by_merit = np.argsort(-np.bincount(rough.seen.point), kind="stable")
    pixel_m = priors.height_m / float(np.median(priors.focal))
    seen = refined(layers, cameras, rough.bundle.points[by_merit], pixel_m, workers, scheduler)
    # A frame in which few patches match, such as a blurred one, keeps its features.
    is_weak = np.bincount(seen.frame, minlength=len(layers)) < _LEAST_SIGHTINGS
    kept, _ = rough.seen.only(rough.seen.sums(is_weak[rough.seen.frame])[rough.seen.point] > 0)
    seen = Sightings(
        np.append(seen.point, kept.point + seen.point.max(initial=-1) + 1),
        np.append(seen.frame, kept.frame),
        np.vstack([seen.rays, kept.rays]),
    )
    bundle = adjust(intersected(rough.bundle, seen, priors)[0], seen, priors, (2, 1, 0.5))
    return _Block(bundle, seen).within(priors, _OUTLIER_PX)


def _camera(number: int, bundle: Bundle, tagged: TaggedPoses, priors: Priors) -> PosedCamera:
    lens = bundle.lenses[priors.lens_of[number]]
    return PosedCamera(tagged.pinholes[number], bundle.poses[number], lens)


def _placement(
    images: Sequence[Opened],
    tagged: TaggedPoses,
    initial: InitialPoses,
    priors: Priors,
    block: _Block,
) -> Placement:
    seen, count = block.seen, len(images)
    sightings = np.bincount(seen.frame, minlength=count)
    matched = sightings > 3
    # The others rest on their tags, less the error that the matched frames show those to have.
    off = np.median((block.bundle.poses - priors.poses)[matched], 0) if matched.any() else 0
    guessed = priors.poses + off * np.array([0, 0, 1, 0, 1, 1])
    bundle = replace(block.bundle, poses=np.where(matched[:, None], block.bundle.poses, guessed))
    factors = np.array([working_factor(image.layer) for image in images])
    errors = block.bundle.errors_px(seen, priors) * factors[seen.frame]
    of_frames = np.bincount(seen.frame, errors, count) / np.maximum(sightings, 1)
    ground = Ground(tagged.crs, tagged.origin, _terrain(block, bundle.poses, priors))
    poses: dict[str, Pose | str] = {}
    for n, image in enumerate(images):
        camera = _camera(n, bundle, tagged, priors)
        has_fix = tagged.fixed[initial.block == initial.block[n]].any()
        yaw = initial.poses[n, 3] if matched[n] else tagged.attitudes[n, 0]
        poses[frame_key(image)] = _objection(camera, ground, priors.height_m, has_fix, yaw) or Pose(
            camera.pose.tolist(),
            camera.lens.tolist(),
            bool(matched[n]),
            bool(tagged.fixed[n]),
            float(of_frames[n]) if matched[n] else None,
        )
    compass = np.exp(1j * (tagged.attitudes[:, 0] - bundle.poses[:, 3]))[initial.travelled]
    compass_error = float(np.angle(np.nansum(compass), deg=True))
    gps_errors = np.hypot(*(bundle.poses - priors.poses)[matched & tagged.fixed, :2].T)
    figures = _tie_figures(errors, ground.terrain.at(bundle.points[:, :2])) | {
        "gps_error_m": float(np.median(gps_errors)) if gps_errors.size else None,
        "heading_from_gps": bool(initial.travelled.any()),
        "compass_error_deg": compass_error if np.isfinite(compass).any() else None,
    }
    return Placement(ground, poses, figures)


def _tie_figures(errors_px: Array, heights_m: Array) -> dict[str, object]:
    known = bool(errors_px.size)
    return {
        "tie_points": len(heights_m),
        "reprojection_error_px": float(errors_px.mean()) if known else None,
        "tie_error_px": float(np.median(errors_px)) if known else None,
        "tie_error_p90_px": float(np.percentile(errors_px, 90)) if known else None,
        "relief_m": float(np.ptp(np.percentile(heights_m, [1, 99]))) if known else None,
    }


def _terrain(block: _Block, poses: Array, priors: Priors) -> Surface:
    height_m, places = priors.height_m, poses[:, :2]
    bounds = np.array([places.min(0) - 1.2 * height_m, places.max(0) + 1.2 * height_m])
    level = Surface.zero(bounds, height_m / 15)
    if len(points := block.bundle.points) < _LEAST_SIGHTINGS:
        return level
    # Rays that meet at a narrow angle, as those of a hover do, say little of a point's height.
    weights = 1 / (1 + (intersected(block.bundle, block.seen, priors)[1] / 10) ** 4)
    return fit_surface(level, points[:, :2], points[:, 2:], weights, height_m / 1000)[0]


def _objection(
    camera: PosedCamera, ground: Ground, usual_height_m: float, has_fix: bool, yaw: float
) -> str | None:
    ways = camera.directions(camera.pinhole.outline)
    causes = {
        "it has no sound GPS position, and matches no frame that has": not has_fix,
        "it has no compass reading, and matches no frames that show its heading": np.isnan(yaw),
        "it looks too near the horizon": not (
            -ways[:, 2] > _LEAST_SLANT * np.linalg.norm(ways, axis=1)
        ).all(),
        "it was taken on the ground": (
            camera.pose[2] - ground.terrain.at(camera.pose[:2])[0] < 0.1 * usual_height_m
        ),
    }
    return next((cause for cause, applies in causes.items() if applies), None)
