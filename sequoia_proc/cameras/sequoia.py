"""Parrot Sequoia tags to a `Frame`. The formulas are in docs/method.md."""

import base64
import math
from dataclasses import replace
from datetime import datetime
from functools import lru_cache
from statistics import fmean

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import pix4d
from sequoia_proc.cameras.frame import (
    FisheyeLens,
    Frame,
    Optics,
    Response,
    SensorModelOrigin,
    Sunshine,
    Triple,
)
from sequoia_proc.cameras.tags import Tags, optional

SENSOR_MODEL = "Camera:SensorModel"
FULL_WIDTH = 1280
RECORD = np.dtype(
    [("us", "<u8"), ("counts", "<u2", 2), ("gain", "<u2"), ("ms", "<u2"), ("angles", "<f4", 3)]
)
OLD_RECORD = np.dtype([("us", "<u8"), ("counts", "<u2", 2), ("angles", "<f4", 2)])

_SATURATION = {8: 255, 16: 65472}
_LARGE_A = 1e7
_FIRST_WITH_SENSOR_MODEL = (1, 2, 1)
_UNIT_SCALE = 1.7873713395012918
_SENSITIVITY_FACTOR = 1.02
_FULL_COUNT = 65535
# What each gain index gives, against index 1, on a healthy sensor. Index 3 cannot be measured.
_TYPICAL_GAINS = (1 / 24, 1.0, 17.0)
# For files that do not name their reference unit: the figures of one that others do name.
REFERENCE_SENSITIVITY = {"green": 282.39, "red": 367.85, "red_edge": 114.85, "nir": 614.22}
_LARGE_A_NOTE = "This camera's sensor model has the large form of A, which is read as A / 1000."
# What the firmware holds for a camera that was never calibrated.
_GENERIC_SENSOR_MODELS = {
    "green": (310316.1, 3067.5, 4773.6),
    "red": (280652.5, 4863.1, 2764.2),
    "red_edge": (78630.0, 5078.8, 623.5),
    "nir": (271665.8, 5008.3, 2581.1),
}
_GENERIC_NOTE = (
    "This firmware wrote no sensor model, so Parrot's generic one was used. One capture that the "
    "same camera took with firmware 1.2.1 or later, among the inputs, would lend its own."
)
# Without a panel, real cameras put crops at 0.65 to 1.04 in near infrared, for about 0.55.
_SENSOR_RANGE = (0.5, 1.4)


def read(tags: Tags, lender: Tags | None = None) -> Frame:
    """`lender` is a newer file of the same camera and band, for one that has no sensor model."""
    uptime = optional(lambda: _uptime_s(tags))
    time = tags.moment("DateTimeOriginal", "SubsecTimeOriginal")
    model, origin = _sensor_model(tags, lender)
    notes = {_GENERIC_NOTE: origin == "generic", _LARGE_A_NOTE: model[0] > _LARGE_A}
    return Frame(
        path=tags.path,
        camera=replace(tags.camera(), sensor_range=_SENSOR_RANGE),
        band=pix4d.band(tags),
        capture_id=tags.text("Camera:CaptureUUID", "")
        or f"{tags.camera().serial} {time:%F} {_uptime_s(tags)}",
        run_id=tags.text("Camera:FlightUUID", ""),
        time=time,
        uptime_s=uptime,
        position=optional(tags.position),
        attitude_deg=optional(lambda: pix4d.angles(tags, "Camera:")),
        optics=pix4d.shared(Optics(tags.shape(), _lens(tags), *pix4d.mounting(tags))),
        response=replace(_response(tags, model), sensor_model=origin),
        sunshine=None if uptime is None else optional(lambda: _sunshine(tags, uptime)),
        is_panel=tags.text("Camera:CalibrationPicture", "0") in ("1", "2"),
        wavelength_nm=optional(lambda: tags.positive("Camera:CentralWavelength")),
        notes=tuple(note for note, applies in notes.items() if applies),
    )


def _sensor_model(tags: Tags, lender: Tags | None) -> tuple[Triple, SensorModelOrigin]:
    """Firmware before 1.2.1 wrote none. A camera's own never changes."""
    if SENSOR_MODEL in tags:
        return tags.triple(SENSOR_MODEL), "own"
    if lender:
        return lender.triple(SENSOR_MODEL), "borrowed"
    band = pix4d.band(tags)
    if tags.firmware() >= _FIRST_WITH_SENSOR_MODEL or band not in _GENERIC_SENSOR_MODELS:
        raise tags.fault(SENSOR_MODEL)
    return _GENERIC_SENSOR_MODELS[band], "generic"


def _uptime_s(tags: Tags) -> float:
    since_boot = tags.moment("DateTimeDigitized", "SubsecTimeDigitized")
    return (since_boot - datetime(1970, 1, 1)).total_seconds()


def _lens(tags: Tags) -> FisheyeLens:
    # Half-size files keep the tags of the full sensor.
    shrink = tags.shape()[1] / FULL_WIDTH
    affine = tags.numbers("Camera:FisheyeAffineMatrix", 4)
    if min(affine[0], affine[3]) <= 0:
        raise tags.fault("Camera:FisheyeAffineMatrix")
    x, y = (
        (mm * tags.pixels_per_mm() + 0.5) * shrink - 0.5
        for mm in tags.pair("Camera:PrincipalPoint")
    )
    polynomial = tags.numbers("Camera:FisheyePolynomial")
    return FisheyeLens(polynomial, tuple(value * shrink for value in affine), (x, y))


def _response(tags: Tags, model: Triple) -> Response:
    bits = int(tags.number("BitsPerSample"))
    if bits not in _SATURATION:
        raise tags.fault("BitsPerSample")
    a, b, c = model
    if a > _LARGE_A:
        a /= 1000
    exposure = tags.ratio("ExposureTime")
    sensitivity = a * exposure * tags.positive("ISOSpeedRatings") + c
    if sensitivity <= 0:
        raise tags.fault(SENSOR_MODEL)
    to_16_bits = 2 ** (16 - bits)
    model_black = b / to_16_bits
    return Response(
        black=fmean(tags.numbers("BlackLevel")) if "BlackLevel" in tags else model_black,
        model_black=model_black,
        saturation=_SATURATION[bits],
        scale=to_16_bits * tags.ratio("FNumber") ** 2 / sensitivity,
        vignetting=pix4d.polynomial_vignetting(tags),
    )


def _sunshine(tags: Tags, uptime_s: float) -> Sunshine | None:
    firmware = tags.firmware()
    is_old = bool(firmware) and firmware < (1, 1)
    try:
        packed = base64.b64decode(tags.text("Camera:IrradianceList"))
        records: Array = np.frombuffer(packed, OLD_RECORD if is_old else RECORD)
    except ValueError:
        raise tags.fault("Camera:IrradianceList") from None
    table = optional(lambda: tags.numbers("Camera:IrradianceCalibrationMeasurement", 16))
    gains = _gains(table)
    if is_old:
        exposure, angles = gains[0] * 100, np.full((len(records), 3), np.nan, np.float32)
    else:
        exposure, angles = (
            gains.take(records["gain"], mode="clip") * records["ms"],
            records["angles"],
        )
    counts = records["counts"][:, 0]
    usable = (counts > 0) & (counts < _FULL_COUNT) & (exposure > 0)
    if not usable.any():
        return None
    scale = 1000 * _UNIT_SCALE / _sensitivity(tags, table)
    irradiance = scale * counts / np.maximum(exposure, 1e-9)
    return Sunshine((records["us"] / 1e6 - uptime_s)[usable], irradiance[usable], angles[usable])


@lru_cache(maxsize=64)
def _gains(table: tuple[float, ...] | None) -> Array:
    """The gain of each index against index 1; 0 for index 3 and beyond, which are unusable."""
    gains = [*_TYPICAL_GAINS, 0.0]
    if table and min(table[1::4]) > 0 and table[6] > 0:
        for index, typical in enumerate(_TYPICAL_GAINS):
            measured = table[4 * index + 2] / table[4 * index + 1] / (table[6] / table[5])
            if math.isclose(measured, typical, rel_tol=0.12):  # some units' tables are nonsense
                gains[index] = measured
    return np.array(gains)


def _sensitivity(tags: Tags, table: tuple[float, ...] | None) -> float:
    """This unit's sensitivity in this band: tagged, or the reference unit's scaled by the lamp."""
    tagged = optional(lambda: tags.pair("Camera:IrradianceSensitivities")[0])
    if tagged is not None and tagged > 0:
        return tagged
    reference = optional(lambda: tags.pair("Camera:IrradianceSensitivitiesGolden")[0])
    if reference is None or reference <= 0:
        reference = REFERENCE_SENSITIVITY.get(pix4d.band(tags), math.nan)
    lamp = optional(lambda: tags.numbers("Camera:IrradianceCalibrationMeasurementGolden", 16))
    if table and lamp and min(table[6], lamp[6]) > 0:
        return reference * table[6] / lamp[6] * _SENSITIVITY_FACTOR
    return reference
