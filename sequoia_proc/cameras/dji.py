"""DJI P4 Multispectral and Mavic 3M tags to a `Frame`. The formulas are in docs/cameras.md."""

import math
from functools import partial
from statistics import fmean

from sequoia_proc.cameras import pix4d
from sequoia_proc.cameras.frame import (
    Camera,
    Frame,
    Optics,
    PerspectiveLens,
    RadialVignetting,
    Response,
    Sunshine,
    Triple,
)
from sequoia_proc.cameras.tags import Tags, optional

_SATURATION = {8: 255, 16: 65408}
_BLACK_TAGS = ("DJI:BlackLevel", "BlackLevel", "Camera:BlackCurrent", "DJI:BlackCurrent")


def read(tags: Tags) -> Frame:
    band = pix4d.band(tags, "DJI:BandName" if "DJI:BandName" in tags else "Camera:BandName")
    serial = tags.text("DJI:DroneSerialNumber", tags.camera().serial)
    centre = (
        tags.number("DJI:CalibratedOpticalCenterX"),
        tags.number("DJI:CalibratedOpticalCenterY"),
    )
    has_light = tags.text("DJI:LS_status", "1") != "0"
    # The sensor's gain adjustment is in the response, so its reading is used as it stands.
    light = optional(lambda: tags.positive("DJI:Irradiance")) if has_light else None
    return Frame(
        path=tags.path,
        camera=Camera("DJI", tags.text("Model"), serial, keeps_utc=False),
        band=band,
        capture_id=tags.text("DJI:CaptureUUID"),
        run_id="",
        time=tags.moment("DateTimeOriginal", "SubsecTimeOriginal"),
        uptime_s=None,
        position=optional(tags.position),
        attitude_deg=optional(lambda: attitude(tags)),
        optics=pix4d.shared(_optics(tags, centre)),
        response=_response(tags, centre),
        sunshine=Sunshine.single(math.pi * light) if light else None,
        is_panel=False,
        height_m=optional(lambda: tags.number("DJI:RelativeAltitude")),
        wavelength_nm=optional(lambda: tags.positive("Camera:CentralWavelength")),
    )


def attitude(tags: Tags) -> Triple:
    yaw, pitch, roll = (tags.number(f"DJI:Gimbal{name}Degree") for name in ("Yaw", "Pitch", "Roll"))
    return yaw + roll, pitch + 90, 0.0  # looking down, a gimbal's roll turns the image as yaw does


def dewarp_data(tags: Tags) -> tuple[float, ...]:
    """Focal lengths and offset from the centre in pixels, then the distortion that is left."""
    numbers = Tags(tags.path, {"DewarpData": tags.text("DJI:DewarpData").rpartition(";")[2]})
    values = numbers.numbers("DewarpData", 9)
    if min(values[:2]) <= 0:
        raise tags.fault("DJI:DewarpData")
    return (*values[:4], *[0.0] * 5) if tags.text("DJI:DewarpFlag", "0") == "1" else values


def _optics(tags: Tags, centre: tuple[float, float]) -> Optics:
    fx, fy, dx, dy, *distortion = dewarp_data(tags)
    x, y = (
        optional(partial(tags.number, f"DJI:RelativeOpticalCenter{axis}")) or 0 for axis in "XY"
    )
    # The turn that puts what NIR sees at the calibrated centre where this band sees it.
    rig = math.degrees(math.atan2(y - dy, fy)), math.degrees(math.atan2(dx - x, fx)), 0.0
    lens = PerspectiveLens((fx, fy), (centre[0] + dx, centre[1] + dy), tuple(distortion))
    return Optics(tags.shape(), lens, rig, turned=False)


def _response(tags: Tags, centre: tuple[float, float]) -> Response:
    bits = int(tags.number("BitsPerSample"))
    if bits not in _SATURATION:
        raise tags.fault("BitsPerSample")
    black = fmean(tags.numbers(next((name for name in _BLACK_TAGS if name in tags), "BlackLevel")))
    exposure = tags.positive("DJI:SensorGain") * tags.positive("DJI:ExposureTime") / 1e6
    is_flat = tags.text("DJI:VignettingFlag", "0") == "1"
    gain = () if is_flat else tags.numbers("DJI:VignettingData")
    return Response(
        black=black,
        model_black=black,
        saturation=_SATURATION[bits],
        scale=tags.positive("DJI:SensorGainAdjustment") / (2**bits * exposure),
        vignetting=RadialVignetting(centre, gain, is_gain=True),
    )
