"""MicaSense RedEdge and Altum tags to a `Frame`. The formulas are in docs/cameras.md."""

import math
from dataclasses import replace
from datetime import datetime
from statistics import fmean

import numpy as np

from sequoia_proc.cameras import pix4d
from sequoia_proc.cameras.frame import (
    Frame,
    Optics,
    PanelTag,
    PerspectiveLens,
    RadialVignetting,
    Response,
    Sunshine,
)
from sequoia_proc.cameras.tags import Tags, optional
from sequoia_proc.errors import FrameError
from sequoia_proc.sun import sun_at

_SATURATION = {16: 65001, 12: 4063}
# Real sensors read up to a quarter high beside a sound panel. A shadow takes far more.
_SENSOR_RANGE = (1 / 1.2, 1.4)
_MISTAGGED_EXPOSURE_S, _TRUE_EXPOSURE_S = 1 / 6329, 0.000274
_FIRST_SOUND_HORIZONTAL = {"Altum": (1, 2, 3), "RedEdge": (5, 1, 7), "RedEdge-M": (5, 1, 7)}


def read(tags: Tags) -> Frame:
    band = pix4d.band(tags)
    if "MicaSense:RadiometricCalibration" not in tags:
        raise FrameError(
            f"{tags.path} has no calibration tags, which need firmware 2.1.0 or later. Update the "
            "camera; if its files were saved by an editor, copy them from the card again."
        )
    return Frame(
        path=tags.path,
        camera=replace(tags.camera(), absolute=True, sensor_range=_SENSOR_RANGE),
        band=band,
        capture_id=tags.text("MicaSense:CaptureId"),
        run_id=tags.text("MicaSense:FlightId", ""),
        time=_time(tags),
        uptime_s=optional(lambda: tags.number("MicaSense:BootTimestamp")),
        position=optional(tags.position),
        attitude_deg=None,  # the angles in its tags are the light sensor's
        heading_deg=optional(lambda: tags.number("Camera:IrradianceYaw")),
        optics=pix4d.shared(Optics(tags.shape(), _lens(tags), *pix4d.mounting(tags))),
        response=_response(tags),
        sunshine=optional(lambda: _sunshine(tags)),
        is_panel=tags.text("Camera:CalibrationPicture", "0") == "2",
        wavelength_nm=optional(lambda: tags.positive("Camera:CentralWavelength")),
        panel=optional(lambda: _panel(tags)),
    )


def _time(tags: Tags) -> datetime:
    return tags.moment("DateTimeOriginal", "SubsecTime")


def _lens(tags: Tags) -> PerspectiveLens:
    per_mm = tags.pixels_per_mm()
    in_mm = tags.text("Camera:PerspectiveFocalLengthUnits", "") == "mm"
    focal = tags.positive("Camera:PerspectiveFocalLength") * (per_mm if in_mm else 1)
    x, y = tags.pair("Camera:PrincipalPoint")
    k1, k2, k3, p1, p2 = tags.numbers("Camera:PerspectiveDistortion", 5)
    return PerspectiveLens((focal, focal), (x * per_mm, y * per_mm), (k1, k2, p1, p2, k3))


def _response(tags: Tags) -> Response:
    a1, a2, a3 = tags.triple("MicaSense:RadiometricCalibration")
    exposure = tags.ratio("ExposureTime")
    if "Altum" not in tags.text("Model") and abs(exposure - _MISTAGGED_EXPOSURE_S) < 1e-6:
        exposure = _TRUE_EXPOSURE_S
    bits = int(tags.number("BitsPerSample"))
    if a1 <= 0 or bits not in _SATURATION:
        raise tags.fault("MicaSense:RadiometricCalibration" if a1 <= 0 else "BitsPerSample")
    black = fmean(tags.numbers("BlackLevel"))
    if black >= 2**bits:  # a 12-bit file may give it in the counts of a 16-bit one
        black /= 2 ** (16 - bits)
    return Response(
        black=black,
        model_black=black,
        saturation=_SATURATION[bits],
        scale=a1 / (2**bits * tags.positive("ISOSpeed") / 100 * exposure),
        vignetting=pix4d.polynomial_vignetting(tags)
        if "Camera:VignettingPolynomial2D" in tags
        else RadialVignetting(
            tags.pair("Camera:VignettingCenter"), tags.numbers("Camera:VignettingPolynomial")
        ),
        row_slope=a2 / exposure - a3,
    )


def _sunshine(tags: Tags) -> Sunshine:
    to_si = optional(lambda: tags.positive("DLS:IrradianceScaleToSIUnits"))
    if "DLS:HorizontalIrradiance" in tags:  # a DLS 2, which levels its own reading
        return Sunshine.single(_horizontal_irradiance(tags) * (to_si or 0.01))
    angles = optional(lambda: pix4d.angles(tags, "Camera:Irradiance"))
    light = tags.positive("DLS:SpectralIrradiance") * (to_si or 1)
    return Sunshine.single(light, angles, behind_diffuser=True)


def _horizontal_irradiance(tags: Tags) -> float:
    if tags.firmware(default="99") >= _FIRST_SOUND_HORIZONTAL.get(tags.text("Model"), ()):
        return tags.positive("DLS:HorizontalIrradiance")
    # On this firmware the tag of the sun's elevation is as faulty as that of the sum.
    if not (where := tags.position()):
        raise tags.fault("GPSLatitude")
    elevation = math.radians(sun_at(where.latitude, where.longitude, _time(tags)).elevation_deg)
    direct = tags.number("DLS:DirectIrradiance") * math.sin(elevation)
    return max(direct, 0) + tags.positive("DLS:ScatteredIrradiance")


def _panel(tags: Tags) -> PanelTag:
    corners = tuple(np.clip(tags.numbers("Camera:ReflectArea", 8), -1e4, 1e4).tolist())
    albedo = optional(lambda: tags.positive("Camera:Albedo"))
    return PanelTag(corners, albedo if albedo and albedo <= 1 else None)
