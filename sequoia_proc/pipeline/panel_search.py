"""Finding the panel captures that the camera did not mark as such."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.flight.height import flying_level, track
from sequoia_proc.flight.scan import Capture, spread_sample
from sequoia_proc.geometry.lens import focal_px
from sequoia_proc.radiometry.panel_finder import Quadrilateral, find_qr, find_quadrilaterals
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.runs.batch import run_all
from sequoia_proc.stages.radiometry import flat_counts
from sequoia_proc.stages.rig import Rig, coarse_rig

_LOW_BY_M = 8.0
_PAUSE_S = 10.0
_LONGEST_BURST = 12
_MOST_TRIED = 24
# Lenses 15 mm apart see this angle at 4 m. No drone passes a road or a roof so closely.
_LEAST_PARALLAX = 0.0037
_MOST_PARALLAX = 0.15


def with_panels_found(sortie: Sequence[Capture]) -> list[Capture]:
    """Mark the close-ups that show a panel's QR code, or a uniform square near the lenses."""
    suspects = _suspects(sortie)
    if not suspects:
        return list(sortie)
    looks = run_all(_look, spread_sample(suspects, _MOST_TRIED))
    found = {capture for capture, has_code, _ in looks if has_code}
    if shapes := [
        (capture, patches) for capture, has_code, patches in looks if patches and not has_code
    ]:
        others = [
            c for c in sortie if not c.is_panel and all(c is not shown for shown, _ in shapes)
        ]
        rig = _rig_at_a_distance([c for c in others if c not in suspects] or others, shapes[0][0])
        near = run_all(lambda shape: shape[0] if rig and _is_near(*shape, rig) else None, shapes)
        found |= {capture for capture in near if capture}
    return [replace(capture, is_panel=True) if capture in found else capture for capture in sortie]


def _suspects(sortie: Sequence[Capture]) -> list[Capture]:
    """Captures well below the flight, and short bursts that a pause sets apart from it."""
    gaps = np.diff(seconds(sortie))
    bursts = np.split(np.arange(len(sortie)), np.flatnonzero(gaps > _PAUSE_S) + 1)
    apart = np.zeros(len(sortie), bool)
    for burst in bursts if len(bursts) > 1 else ():
        apart[burst] = len(burst) <= _LONGEST_BURST
    altitudes, level = track(sortie)[:, 2], flying_level(sortie)
    if level is not None and np.nanmin(altitudes) < level - _LOW_BY_M:
        apart = np.where(np.isnan(altitudes), apart, altitudes < np.nanmin(altitudes) + _LOW_BY_M)
    return [c for c, suspect in zip(sortie, apart, strict=True) if suspect and not c.is_panel]


def _look(capture: Capture) -> tuple[Capture, bool, list[Quadrilateral]]:
    """In the last band. A code is looked for only beside a patch, since that search is slow."""
    image = flat_counts(capture, list(capture.frames)[-1])
    patches = find_quadrilaterals(image)
    return capture, bool(patches and find_qr(image)), patches


def _rig_at_a_distance(captures: Sequence[Capture], like: Capture) -> Rig | None:
    same = tuple(c for c in captures if c.first.optics.shape == like.first.optics.shape)
    try:
        return coarse_rig(same) if same else None
    except InputError:
        return None


def _is_near(capture: Capture, patches: list[Quadrilateral], rig: Rig) -> bool:
    """Whether the bands see the same patch in different places, against the flight's own rig."""

    def centre(band: str, patch: Quadrilateral) -> Array:
        return rig.views[band].to_plane(patch.corners.mean(0)) / focal_px(
            rig.views[band].optics.lens
        )

    *bands, last = (band for band in capture.frames if band in rig.views)
    parallaxes = []
    for band in bands:
        twins = find_quadrilaterals(flat_counts(capture, band))
        apart = [
            float(np.linalg.norm(centre(band, twin) - centre(last, patch)))
            for patch in patches
            for twin in twins
            if 0.7 < twin.area / patch.area < 1.4
        ]
        parallaxes += [min(apart)] if apart else []
    return bool(parallaxes) and _LEAST_PARALLAX < float(np.median(parallaxes)) < _MOST_PARALLAX
