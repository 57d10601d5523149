"""The stages that work on each sensor's own pixels."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.cameras.tags import COPY_AGAIN
from sequoia_proc.constants import BANDS, band_name
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.radiometry.calibration import Calibration, CaptureCalibration
from sequoia_proc.radiometry.sensor import above_black, flat_field
from sequoia_proc.stages.images import CaptureImages, advanced, provenance_of


def read(capture: Capture, bands: Sequence[str] | None = None) -> CaptureImages:
    """Read a capture's raw counts.

    Args:
        capture: One of a flight's `captures`; see `sequoia_proc.read_flights`.
        bands: The bands to read, such as `["red", "nir"]`. By default, all that it has.

    Returns:
        Counts on each sensor's own pixels, as stored and so not turned upright. Saturated pixels
        are NaN.

    Raises:
        FrameError: If a band's file is missing or damaged.
    """
    asked = [bands] if isinstance(bands, str) else bands or capture.frames
    frames = {frame.band: frame for frame in (capture.frame(band_name(b) or b) for b in asked)}
    planes = {band: read_pixels(frames[band]) for band in BANDS if band in frames}
    return CaptureImages(capture, planes, provenance_of(capture))


def subtract_black_level(images: CaptureImages) -> CaptureImages:
    """Subtract the count that no light gives. The later stages do this if it has not been done.

    Args:
        images: What `read` returned.

    Returns:
        Counts that are proportional to the light on each pixel.

    Raises:
        StageOrderError: If this or a later stage has been applied.
    """
    return above_black_level(advanced(images, "subtract_black_level"))


def above_black_level(images: CaptureImages) -> CaptureImages:
    """`subtract_black_level` wherever it is still due, without a step of its own."""
    if not images.has_black_level:
        return images
    planes = {
        band: above_black(plane, images.black_level(band), images.saturation(band))
        for band, plane in images.planes.items()
    }
    return replace(images, planes=planes, has_black_level=False)


def correct_vignetting(images: CaptureImages) -> CaptureImages:
    """Undo the lens's fall-off towards the corners: (count − black) / V(x, y).

    V comes from each file's tags. The function of arrays is `radiometry.sensor.flat_field`.

    Args:
        images: What `read` returned.

    Returns:
        Counts above the black level, as if every pixel were at the centre.

    Raises:
        StageOrderError: If this or a later stage has been applied.
    """
    images = advanced(images, "correct_vignetting")

    def flat(band: str) -> Array:
        response = images.capture.frame(band).response
        levels = images.black_level(band), images.saturation(band)
        return flat_field(images.planes[band], response.vignetting, *levels, response.row_slope)

    return replace(
        images, planes={band: flat(band) for band in images.bands}, has_black_level=False
    )


def to_reflectance(
    images: CaptureImages, calibration: Calibration | CaptureCalibration
) -> CaptureImages:
    """Turn counts into reflectance: gain · radiance + offset.

    Radiance is the count above black, over exposure and sensor gain. With a panel and the light
    sensor, gain = K / E, where E is the light at this capture and K comes from the panel.

    Args:
        images: What `correct_vignetting` or `read` returned.
        calibration: What `calibrate` returned for this capture's flight.

    Returns:
        Reflectance from 0 to 1 if the calibration's `scale` is `reflectance`, else values that are
        only proportional to it. They are not clipped until they are resampled.

    Raises:
        CalibrationError: If the calibration is another flight's, or lacks one of the bands.
        FrameError: If the light at this capture is unknown or impossible.
        StageOrderError: If this or a later stage has been applied.
    """
    images = above_black_level(advanced(images, "to_reflectance"))
    if isinstance(calibration, Calibration):
        calibration = calibration.of(images.capture, images.bands)
    planes = {}
    for band, counts in images.planes.items():
        frame, (gain, offset) = images.capture.frame(band), calibration.gain_and_offset[band]
        if np.isnan(gain):
            raise FrameError(
                f"{frame.path} has no sunshine record within 10 s. Use --calibration panel to do "
                "without the sensor."
            )
        if not 1e-12 < gain * frame.response.full_scale < 1e12:
            raise FrameError(f"{frame.path} has an impossible light or exposure. {COPY_AGAIN}")
        planes[band] = counts * np.float32(gain * frame.response.scale)
        if offset:
            planes[band] += np.float32(offset)
    known = replace(images.provenance, calibration=calibration.mode, scale=calibration.scale)
    return replace(images, planes=planes, provenance=known)


def flat_counts(capture: Capture, band: str) -> Array:
    """One band with its vignetting corrected, which is all that matching images needs."""
    return correct_vignetting(read(capture, [band])).planes[band]
