"""The radiance of a calibration panel, from the best exposure of each band."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.geometry.warp import View
from sequoia_proc.radiometry.panel_finder import find_qr, find_quadrilaterals, qr_reflectance
from sequoia_proc.radiometry.panel_settings import PanelSettings, Region
from sequoia_proc.radiometry.sensor import radiance

_BRACKET_GAP = timedelta(minutes=1)
_SAME_PANEL = 0.05
_MAX_SATURATED = 0.01
_LEAST_LEVEL = 0.02
_MAX_SPREAD = 0.06
_EVEN_WITHIN = 0.15
_LEAST_EVEN_SHARE = 0.75
_MAX_OFFSET = 0.1


@dataclass(frozen=True, eq=False)
class Target:
    """A uniform patch. `corners` are sensor pixels; `level` is a share of the sensor's range."""

    corners: Array
    radiance: float
    spread: float
    level: float


@dataclass(frozen=True, eq=False)
class BandReading:
    """One band's targets, darkest first, with their `reflectances` if those are known."""

    capture: Capture
    found_by: str
    targets: Sequence[Target]
    reflectances: Sequence[float]

    def line(self) -> tuple[float, float]:
        """reflectance = slope * radiance + offset; through zero if there is a single target."""
        if len(self.targets) == 1:
            return self.reflectances[0] / self.targets[0].radiance, 0.0
        slope, offset = np.polyfit([t.radiance for t in self.targets], self.reflectances, 1)
        return float(slope), float(offset)


type PanelReading = Mapping[str, BandReading]


@dataclass(frozen=True, eq=False)
class PanelAttempt:
    """The `bands` in which the panel is sound, and the `faults` of the others."""

    bands: PanelReading
    faults: Mapping[str, str]
    notes: Sequence[str] = ()


def group_panel_captures(sortie: Sequence[Capture]) -> list[list[Capture]]:
    """Panel captures taken straight after one another are exposures of one shot."""
    shots: list[list[Capture]] = []
    for before, capture in zip([None, *sortie], sortie, strict=False):
        if not capture.is_panel:
            continue
        if not (before and before.is_panel and abs(capture.time - before.time) < _BRACKET_GAP):
            shots.append([])
        shots[-1].append(capture)
    return shots


def region_corners(capture: Capture, band: str, region: Region) -> Array:
    """A region of the upright green image (else the first band's), in the pixels of `band`."""
    drawn_on = capture.frames.get("green", capture.first).optics
    x, y, width, height = region
    rows, columns = drawn_on.shape
    if x + width > columns or y + height > rows:
        raise FrameError(f"the region reaches outside the {columns} × {rows} px image")
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (width - 1, height - 1) + (x, y)
    if drawn_on.turned:
        corners = (columns - 1, rows - 1) - corners
    on_plane = View.from_tags(drawn_on, drawn_on).to_plane(corners)
    return View.from_tags(capture.frame(band).optics, drawn_on).to_sensor(on_plane)


def measure_target(frame: Frame, image: Array, corners: Array) -> Target:
    """The mean of a frame's radiance `image` within `corners`, if it is sound there."""
    if corners.min() < 0 or (corners.max(0) >= image.shape[::-1]).any():
        raise FrameError("the panel is partly outside the image")
    mask = np.zeros(image.shape, np.uint8)
    cv2.fillConvexPoly(mask, corners.round().astype(np.int32), (1,))
    values, response = image[mask > 0], frame.response
    if np.isnan(values).mean() > _MAX_SATURATED:
        raise FrameError("the panel is saturated")
    typical = float(np.nanmedian(values))
    level = typical / response.scale / (response.saturation - response.black)
    if level < _LEAST_LEVEL:
        raise FrameError("the panel is too dark")
    # Parallax can push one side of a region off the panel; those pixels are left out.
    even = values[np.abs(values - typical) < _EVEN_WITHIN * typical]
    if even.size < _LEAST_EVEN_SHARE * values.size or even.std() > _MAX_SPREAD * typical:
        raise FrameError("the region is uneven: partly shaded, or not on the panel")
    return Target(corners, float(even.mean()), float(even.std() / typical), level)


def read_panel(
    exposures: Sequence[Capture],
    bands: Sequence[str],
    settings: PanelSettings,
) -> PanelAttempt:
    """For each band, the brightest exposure in which the panel is sound.

    Values that contradict the panel's own are used only if they are `binding`. Otherwise the
    settings were meant for another panel, and its regions are not used either.
    """
    codes: list[str] = []
    shot = _read_bands(exposures, bands, settings, codes)
    stated = _stated_reflectances(exposures, codes)
    notes = []
    if _contradicts(settings.reflectance, stated):
        notes.append(
            f"The panel in {exposures[0].name} states another reflectance than {settings.origin}. "
            f"{'The given one' if settings.binding else 'Its own'} was used."
        )
        if not settings.binding:
            shot = _read_bands(exposures, bands, PanelSettings(), codes)
    readings = {
        band: replace(reading, reflectances=[stated[band]])
        if not reading.reflectances and len(reading.targets) == 1 and band in stated
        else reading
        for band, reading in shot.bands.items()
    }
    return PanelAttempt(readings, shot.faults, notes)


def _read_bands(
    exposures: Sequence[Capture],
    bands: Sequence[str],
    settings: PanelSettings,
    codes: list[str],
) -> PanelAttempt:
    best, faults = {}, {}
    for band in bands:
        readings, errors = [], []
        for capture in exposures:
            try:
                readings.append(_read(capture, band, settings, codes))
            except FrameError as error:
                errors.append(str(error))
        if readings:
            best[band] = max(readings, key=lambda reading: reading.targets[-1].level)
        else:
            faults[band] = f"{exposures[0].name}, {band} band: {errors[0].rstrip('.')}."
    return PanelAttempt(best, faults)


def _stated_reflectances(exposures: Sequence[Capture], codes: Sequence[str]) -> dict[str, float]:
    """By the camera's tag, or by a QR code that was legible in any band."""
    stated = {}
    for band, frame in (entry for capture in exposures for entry in capture.frames.items()):
        coded = (
            qr_reflectance(codes[0], frame.wavelength_nm) if codes and frame.wavelength_nm else 0
        )
        if value := (frame.panel and frame.panel.reflectance) or coded:
            stated[band] = value
    return stated


def _contradicts(given: Sequence[Mapping[str, float]], stated: Mapping[str, float]) -> bool:
    """Whether none of the given targets is the panel that states these values."""
    return bool(given) and not any(
        all(math.isclose(target.get(b, v), v, rel_tol=_SAME_PANEL) for b, v in stated.items())
        for target in given
    )


def _read(capture: Capture, band: str, settings: PanelSettings, codes: list[str]) -> BandReading:
    frame, count = capture.frame(band), max(1, len(settings.reflectance))
    image = radiance(read_pixels(frame), frame.response)
    known = sorted(target[band] for target in settings.reflectance if band in target)
    if regions := settings.region(capture.name):
        found_by, places = "region", [region_corners(capture, band, region) for region in regions]
    elif count == 1 and frame.panel:
        found_by, places = "tag", [np.reshape(frame.panel.corners, (4, 2))]
    elif count == 1 and (code := find_qr(image)):
        codes.append(code.text)
        found_by, places = "QR code", [_brightest_sound(frame, image, code.candidates)]
    else:
        found_by, places = "shape", _by_shape(image, count)
    targets = sorted((measure_target(frame, image, p) for p in places), key=lambda t: t.radiance)
    reading = BandReading(capture, found_by, targets, known if len(known) == len(targets) else [])
    too_alike = targets[-1].radiance < 1.2 * targets[0].radiance
    if len(reading.reflectances) > 1 and (too_alike or abs(reading.line()[1]) > _MAX_OFFSET):
        raise FrameError("the targets' radiances do not fit their reflectances")
    return reading


def _brightest_sound(frame: Frame, image: Array, candidates: Sequence[Array]) -> Array:
    """Of the places around a code, the case is as even as the panel, but dark."""
    means = []
    for corners in candidates:
        with suppress(FrameError):
            means.append((measure_target(frame, image, corners).radiance, corners))
    patches = [patch.corners for patch in find_quadrilaterals(image) if patch.contrast > 1]
    on_a_patch = [
        (mean, corners)
        for mean, corners in means
        if any(cv2.pointPolygonTest(p, corners.mean(0).tolist(), False) >= 0 for p in patches)
    ]
    if not on_a_patch:
        raise FrameError("the panel beside the QR code is saturated, shaded or hidden")
    return max(on_a_patch, key=lambda pair: pair[0])[1]


def _by_shape(image: Array, count: int) -> list[Array]:
    patches = find_quadrilaterals(image)
    if count == 1:  # one panel is the bright thing in its frame, unless nothing is
        patches = [patch for patch in patches if patch.contrast > 1] or patches
    if len(patches) < count:
        raise FrameError(
            "no evenly lit, square panel was found"
            if count == 1
            else f"only {len(patches)} of the {count} targets were found"
        )
    if len(patches) > count and patches[count].area > patches[count - 1].area / 2:
        raise FrameError("several patches could be the panel, or a shadow divides it")
    return [patch.corners for patch in patches[:count]]
