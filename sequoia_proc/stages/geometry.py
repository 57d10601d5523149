"""The stages that move pixels. Both only plan a warp, so that each band is resampled once."""

from dataclasses import replace

from sequoia_proc.cameras.tags import COPY_AGAIN
from sequoia_proc.errors import FrameError
from sequoia_proc.geometry.registration import Reference, align
from sequoia_proc.geometry.warp import View
from sequoia_proc.stages.images import CaptureImages, PendingWarp, advanced
from sequoia_proc.stages.radiometry import above_black_level, flat_counts
from sequoia_proc.stages.rig import Rig, fit_rig_to, tagged_rig


def undistort(images: CaptureImages) -> CaptureImages:
    """Straighten the lens's distortion, and turn the bands upright, by the files' tags.

    The function of arrays is `geometry.warp.undistorted`, and `geometry.lens.project` has the
    lens models.

    Args:
        images: What `to_reflectance` or an earlier stage returned.

    Returns:
        The bands as one ideal pinhole camera would see them. Real cameras' tags leave them some
        pixels apart, which `register` mends.

    Raises:
        FrameError: If the lens tags describe no real lens.
        StageOrderError: If this or a later stage has been applied.
    """
    return on_grid(advanced(images, "undistort"), undistorts=True)


def on_grid(images: CaptureImages, undistorts: bool = False) -> CaptureImages:
    """With a warp by the tags, unless they have one. Without `undistorts` it only turns them."""
    if images.warp:
        return images
    rig = tagged_rig([images.capture], undistorts)
    return _with_warp(above_black_level(images), PendingWarp(rig.grid, rig.views))


def register(images: CaptureImages, rig: Rig | None = None) -> CaptureImages:
    """Lay the bands onto the near-infrared one, to a fraction of a pixel.

    Blocks are matched by the direction of their edges. The function of arrays is
    `geometry.registration.registered`.

    Args:
        images: What `undistort` or an earlier stage returned.
        rig: What `fit_rig` returned for this capture's flight. Without it, the rig is fitted to
            this capture alone, which is slower and fails over ground with no texture.

    Returns:
        The bands on the rig's grid, with their `residual_px`.

    Raises:
        FrameError: If the capture has other lens tags than the rig's flight.
        StageOrderError: If this or a later stage has been applied.
    """
    images = on_grid(advanced(images, "register"))
    capture, undistorts = (
        images.capture,
        any(step.startswith("undistort") for step in images.provenance.steps),
    )
    if rig is None or rig.undistorts != undistorts:
        rig = fit_rig_to([capture], images.bands, capture.height_m, undistorts)
    views = {band: _corrected_view(images, band, rig) for band in images.bands}
    if rig.reference in images.planes:
        reference = Reference(images.planes[rig.reference], views[rig.reference], rig.grid)
    else:
        reference = rig.reference_of(flat_counts(capture, rig.reference))
    aligned = {
        band: align(reference, plane, views[band], rig.near)
        for band, plane in images.planes.items()
        if band != rig.reference
    }
    residuals = {band: found.residual_px for band, found in aligned.items()}
    worst = max((round(px, 3) for px in residuals.values() if px is not None), default=None)
    known = replace(images.provenance, registration_px=worst)
    warp = PendingWarp(rig.grid, views, {band: found.nodes for band, found in aligned.items()})
    return _with_warp(replace(images, provenance=known, residual_px=residuals), warp)


def _corrected_view(images: CaptureImages, band: str, rig: Rig) -> View:
    """How a band's array sees the rig's grid. One that the user changed lies on a grid already."""
    assert images.warp
    present, fitted = images.warp.views[band], rig.views[band]
    if present.optics == fitted.optics:
        return fitted
    if present.optics == tagged_rig([images.capture], rig.undistorts).views[band].optics:
        path = images.capture.frame(band).path
        raise FrameError(f"{path} has other lens tags than its flight. {COPY_AGAIN}")
    return replace(present, correction=fitted.correction)


def _with_warp(images: CaptureImages, warp: PendingWarp) -> CaptureImages:
    grid = warp.grid
    known = replace(images.provenance, focal_px=grid.focal, axis_col=-grid.left, axis_row=-grid.top)
    return replace(images, warp=warp, provenance=known)
