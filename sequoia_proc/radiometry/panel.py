"""The radiance of a calibration panel, from the best exposure of each band."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.frame import Frame
from sequoia_proc.choices import BlackLevel
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.card import Capture
from sequoia_proc.geometry.warp import View
from sequoia_proc.radiometry.panel_settings import PanelSettings, Region
from sequoia_proc.radiometry.sensor import radiance

_SHOT_GAP_S = 60
_MAX_SATURATED = 0.01
_LEAST_LEVEL = 0.03
_MAX_SPREAD = 0.06
_EVEN_WITHIN = 0.15
_LEAST_EVEN_SHARE = 0.75


@dataclass(frozen=True, eq=False)
class PanelReading:
    """`corners` are sensor pixels; `level` is the signal over the sensor's range."""

    capture: Capture
    corners: Array
    radiance: float
    spread: float
    level: float


Shot = Mapping[str, PanelReading]


def group_shots(outing: Sequence[Capture]) -> list[list[Capture]]:
    """Panel captures taken straight after one another are exposures of one shot."""
    shots: list[list[Capture]] = []
    for before, capture in zip([None, *outing], outing, strict=False):
        if not capture.is_panel:
            continue
        follows = before and before.is_panel
        if not (before and follows and (capture.time - before.time).total_seconds() < _SHOT_GAP_S):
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


def measure_panel(
    frame: Frame, pixels: Array, corners: Array, black_level: BlackLevel = "frame"
) -> tuple[float, float, float]:
    """The mean radiance within `corners`, its spread over that mean, and its signal level."""
    mask = np.zeros(pixels.shape, np.uint8)
    cv2.fillConvexPoly(mask, corners.round().astype(np.int32), (1,))
    values = radiance(pixels, frame.response, black_level=black_level)[mask > 0]
    if not values.size:
        raise FrameError("the region lies outside the image")
    if np.isnan(values).mean() > _MAX_SATURATED:
        raise FrameError("the panel is saturated")
    black, saturation = frame.response.black, frame.response.saturation
    level = (float(np.median(pixels[mask > 0])) - black) / (saturation - black)
    typical = float(np.nanmedian(values))
    if level < _LEAST_LEVEL or typical <= 0:
        raise FrameError("the panel is too dark")
    # Parallax can push one side of the region off the panel; those pixels are left out.
    even = values[np.abs(values - typical) < _EVEN_WITHIN * typical]
    if even.size < _LEAST_EVEN_SHARE * values.size or even.std() > _MAX_SPREAD * typical:
        raise FrameError("the region is uneven: partly shaded, or not on the panel")
    return float(even.mean()), float(even.std() / typical), level


def read_shot(
    exposures: Sequence[Capture],
    bands: Sequence[str],
    settings: PanelSettings,
    black_level: BlackLevel,
) -> Shot:
    """For each band, the brightest exposure in which the panel is sound."""
    best = {}
    for band in bands:
        readings, faults = [], []
        for capture in exposures:
            try:
                readings.append(_read(capture, band, settings, black_level))
            except FrameError as error:
                faults.append(str(error))
        if not readings:
            raise FrameError(f"{exposures[0].name}, {band} band: {faults[0].rstrip('.')}.")
        best[band] = max(readings, key=lambda reading: reading.level)
    return best


def _read(
    capture: Capture, band: str, settings: PanelSettings, black_level: BlackLevel
) -> PanelReading:
    frame, region = capture.frame(band), settings.region(capture.name)
    if region is None:
        raise FrameError("the panel's place in the image is not known")
    corners = region_corners(capture, band, region)
    measured = measure_panel(frame, read_pixels(frame), corners, black_level)
    return PanelReading(capture, corners, *measured)
