"""The lens and attitude of an RGB photo, by the names that a raster's provenance has for them."""

import math
from functools import partial
from typing import Any

from sequoia_proc.cameras import dji, pix4d
from sequoia_proc.cameras.tags import Tags, optional

QUARTER_TURNS = (5, 6, 7, 8)  # of EXIF's orientations
_FULL_FRAME_DIAGONAL_MM = 43.27
_PLAUSIBLE_FOCAL = 0.2, 10.0  # in diagonals

# A focal length, the optical axis from the image's centre, and radial terms, if those are known.
type _Calibration = tuple[float, tuple[float, float] | None, tuple[float, ...]]


def lens_tags(tags: Tags, shape: tuple[int, int]) -> dict[str, Any]:
    """For the upright image of this shape. An axis is given only for a calibrated lens."""
    for read in (_from_pix4d_tags, _from_dji_tags, _from_sensor_size, _from_full_frame):
        focal, offset, radial = optional(partial(read, tags, shape)) or (0, None, ())
        if _PLAUSIBLE_FOCAL[0] < focal / math.hypot(*shape) < _PLAUSIBLE_FOCAL[1]:
            way = {1: 1, 3: -1}.get(tags.values.get("Orientation", 1))
            if not (offset and way):
                return {"focal_px": focal}
            return {
                "focal_px": focal,
                "axis_col": (shape[1] - 1) / 2 + way * offset[0],
                "axis_row": (shape[0] - 1) / 2 + way * offset[1],
                "distortion": ",".join(map(str, radial)),
            }
    return {}


def attitude_tags(tags: Tags) -> dict[str, Any]:
    angles = optional(lambda: dji.attitude(tags)) or optional(lambda: pix4d.angles(tags, "Camera:"))
    if angles and tags.values.get("Orientation") not in QUARTER_TURNS:
        return dict(zip(("yaw_deg", "pitch_deg", "roll_deg"), angles, strict=True))
    return {}


def _shrink(tags: Tags, shape: tuple[int, int]) -> float:
    """Programs that resize a photo leave its tags as they were."""
    size = (optional(partial(tags.positive, f"ExifImage{side}")) for side in ("Width", "Length"))
    return max(shape) / max(filter(None, size), default=max(shape))


def _from_pix4d_tags(tags: Tags, shape: tuple[int, int]) -> _Calibration:
    per_mm = tags.pixels_per_mm() * _shrink(tags, shape)
    x, y = (mm * per_mm for mm in tags.pair("Camera:PrincipalPoint"))
    focal = tags.positive("Camera:PerspectiveFocalLength") * per_mm
    radial = tags.numbers("Camera:PerspectiveDistortion", 5)[:3]
    return focal, (x - max(shape) / 2, y - min(shape) / 2), radial


def _from_dji_tags(tags: Tags, shape: tuple[int, int]) -> _Calibration:
    shrink, (fx, fy, dx, dy, k1, k2, _, _, k3) = _shrink(tags, shape), dji.dewarp_data(tags)
    if not k1:  # straightened in the camera, which changes the focal length too
        return shrink * (fx + fy) / 2, None, ()
    return shrink * (fx + fy) / 2, (shrink * dx, shrink * dy), (k1, k2, k3)


def _from_sensor_size(tags: Tags, shape: tuple[int, int]) -> _Calibration:
    return tags.ratio("FocalLength") * tags.pixels_per_mm() * _shrink(tags, shape), None, ()


def _from_full_frame(tags: Tags, shape: tuple[int, int]) -> _Calibration:
    share = tags.positive("FocalLengthIn35mmFilm") / _FULL_FRAME_DIAGONAL_MM
    return share * math.hypot(*shape), None, ()
