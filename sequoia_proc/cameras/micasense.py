"""MicaSense RedEdge and Altum tags to a `Frame`. The formulas are in docs/cameras.md."""

import math
from dataclasses import replace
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

_SATURATION = 65001
_MISTAGGED_EXPOSURE_S, _TRUE_EXPOSURE_S = 1 / 6329, 0.000274
_DIFFUSER_TRANSMISSION = 0.9416  # Fresnel, head on, through indices 1.000277, 1.6 and 1.38
_FIRST_SOUND_HORIZONTAL = {"Altum": (1, 2, 3), "RedEdge": (5, 1, 7), "RedEdge-M": (5, 1, 7)}


def read(tags: Tags) -> Frame:
    band = pix4d.band(tags)
    if "MicaSense:RadiometricCalibration" not in tags:
        raise FrameError(
            f"{tags.path} has no calibration tags, which need firmware 2.1.0 or later. Update the "
            "camera; if its files were saved by an editor, copy them from the card again."
        )
    attitude = optional(lambda: pix4d.angles(tags, "Camera:Irradiance"))
    return Frame(
        path=tags.path,
        camera=replace(tags.camera(), absolute=True),
        band=band,
        capture_id=tags.text("MicaSense:CaptureId"),
        run_id=tags.text("MicaSense:FlightId", ""),
        time=tags.moment("DateTimeOriginal", "SubsecTime"),
        uptime_s=optional(lambda: tags.number("MicaSense:BootTimestamp")),
        position=optional(tags.position),
        attitude_deg=attitude,
        optics=pix4d.shared(Optics(tags.shape(), _lens(tags), *pix4d.mounting(tags))),
        response=_response(tags),
        sunshine=optional(lambda: _sunshine(tags)),
        is_panel=tags.text("Camera:CalibrationPicture", "0") == "2",
        wavelength_nm=optional(lambda: tags.positive("Camera:CentralWavelength")),
        panel=optional(lambda: _panel(tags)),
    )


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
    if a1 <= 0 or tags.number("BitsPerSample") != 16:
        raise tags.fault("MicaSense:RadiometricCalibration" if a1 <= 0 else "BitsPerSample")
    black = fmean(tags.numbers("BlackLevel"))
    return Response(
        black=black,
        model_black=black,
        saturation=_SATURATION,
        scale=a1 / (2**16 * tags.positive("ISOSpeed") / 100 * exposure),
        vignetting=pix4d.polynomial_vignetting(tags)
        if "Camera:VignettingPolynomial2D" in tags
        else RadialVignetting(
            tags.pair("Camera:VignettingCenter"), tags.numbers("Camera:VignettingPolynomial")
        ),
        row_slope=a2 / exposure - a3,
    )


def _sunshine(tags: Tags) -> Sunshine:
    is_dls2 = "DLS:HorizontalIrradiance" in tags
    to_si = optional(lambda: tags.positive("DLS:IrradianceScaleToSIUnits"))
    firmware = tags.firmware(default="99")
    angles = None  # the DLS 2 levels its own reading
    if not is_dls2:
        light = tags.positive("DLS:SpectralIrradiance") / _DIFFUSER_TRANSMISSION
        angles = optional(lambda: pix4d.angles(tags, "Camera:Irradiance"))
    elif firmware >= _FIRST_SOUND_HORIZONTAL.get(tags.text("Model"), ()):
        light = tags.positive("DLS:HorizontalIrradiance")
    else:
        direct = tags.number("DLS:DirectIrradiance") * math.sin(tags.number("DLS:SolarElevation"))
        light = max(direct, 0) + tags.positive("DLS:ScatteredIrradiance")
    return Sunshine.single(light * (to_si or (0.01 if is_dls2 else 1)), angles)


def _panel(tags: Tags) -> PanelTag:
    corners = tuple(np.clip(tags.numbers("Camera:ReflectArea", 8), -1e4, 1e4).tolist())
    albedo = optional(lambda: tags.positive("Camera:Albedo"))
    return PanelTag(corners, albedo if albedo and albedo <= 1 else None)
