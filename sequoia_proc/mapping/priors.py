"""How far the tags of each frame are believed."""

from collections.abc import Sequence

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.raster import Layer
from sequoia_proc.mapping.adjustment import Priors
from sequoia_proc.mapping.cameras import LENS_TERMS
from sequoia_proc.mapping.initial_poses import InitialPoses
from sequoia_proc.mapping.placement import Pose
from sequoia_proc.mapping.refinement import working_factor
from sequoia_proc.mapping.tagged_poses import TaggedPoses

_ANGLE, _UNTAGGED_TILT = np.radians(10), np.radians(20)
_UNTAGGED, _KNOWN = 1e3, 1e-6
# Even a calibrated lens is fitted. Held at a slightly wrong distortion, it would bend a flight
# that looks straight down into a dome, against all of its GPS altitudes.
_CALIBRATED_LENS = (0.003, 0.02, 0.02, 0.02, 0.003, 0.003)
_UNKNOWN_LENS = (0.05, 0.2, 0.2, 0.2, 0.02, 0.02)


def priors_of(
    layers: Sequence[Layer],
    tagged: TaggedPoses,
    initial: InitialPoses,
    known: Sequence[Pose | None],
) -> Priors:
    """The frames whose poses are `known` already are held at them."""
    height_m, altitudes = float(np.median(initial.poses[:, 2])), tagged.places[:, 2]
    poses = np.hstack([initial.poses[:, :3], tagged.attitudes])
    poses[:, 3] -= initial.compass_error or 0
    untagged = _UNTAGGED, _UNTAGGED_TILT, _UNTAGGED_TILT
    spreads = np.hstack([tagged.accuracies, np.where(np.isnan(poses[:, 3:]), untagged, _ANGLE)])
    if np.isfinite(altitudes).all():
        poses[:, 2] = altitudes + np.median(poses[:, 2] - altitudes)
    else:
        spreads[:, 2] = 0.1 * height_m
    spreads[~tagged.fixed, :3] = _UNTAGGED
    lens_of, lenses, lens_spreads = _lenses(layers)
    for number, pose in enumerate(known):
        if pose:
            poses[number], lenses[lens_of[number]] = pose.values, pose.lens
            spreads[number] = lens_spreads[lens_of[number]] = _KNOWN
    focal = [
        p.focal / working_factor(layer) for p, layer in zip(tagged.pinholes, layers, strict=True)
    ]
    held = np.array([pose is not None for pose in known])
    return Priors(
        np.nan_to_num(poses),
        spreads,
        lenses,
        lens_spreads,
        lens_of,
        np.array(focal),
        height_m,
        held,
    )


def _lenses(layers: Sequence[Layer]) -> tuple[Array, Array, Array]:
    """Which lens each frame has, what the tags say of each lens, and how surely."""
    numbers: dict[object, int] = {}
    lens_of, lenses, spreads = [], list[list[float]](), []
    for layer in layers:
        known = layer.provenance
        kind = known.camera, known.serial, layer.shape, known.focal_px and round(known.focal_px)
        lens_of.append(numbers.setdefault(kind, len(numbers)))
        if len(numbers) > len(lenses):
            radial = (known.distortion or "0,0,0").split(",")
            lenses.append([0, *map(float, radial), 0, 0])
            spreads.append(_UNKNOWN_LENS if known.axis_col is None else _CALIBRATED_LENS)
    return np.array(lens_of), np.reshape(lenses, (-1, LENS_TERMS)), np.array(spreads)
