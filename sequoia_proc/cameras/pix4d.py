"""Tags of Pix4D's `Camera` namespace, which several makers write."""

from collections.abc import Hashable
from functools import lru_cache

from sequoia_proc.cameras.frame import PolynomialVignetting, Triple
from sequoia_proc.cameras.tags import Tags
from sequoia_proc.constants import band_name
from sequoia_proc.errors import FrameError

_MAX_EXPONENT = 12
_UPSIDE_DOWN = "3"


def shared[Shared: Hashable](value: Shared) -> Shared:
    """One object for equal values, so that a long flight holds each lens once."""
    first: Shared = _first_seen(value)  # type: ignore[assignment]
    return first


@lru_cache(maxsize=256)
def _first_seen(value: Hashable) -> Hashable:
    return value


class OtherBandError(FrameError):
    """A sound frame of a band that is not processed, such as thermal. The message is its name."""


def band(tags: Tags, tag: str = "Camera:BandName") -> str:
    name = band_name(tags.text(tag))
    if name is None:
        raise OtherBandError(tags.text(tag)[:40])
    return name


def angles(tags: Tags, prefix: str) -> Triple:
    return tags.number(f"{prefix}Yaw"), tags.number(f"{prefix}Pitch"), tags.number(f"{prefix}Roll")


def mounting(tags: Tags) -> tuple[Triple, bool]:
    """The band's angles in the rig, and whether its image is stored upside down."""
    has_angles = "Camera:RigRelatives" in tags
    rig = tags.triple("Camera:RigRelatives") if has_angles else (0.0, 0.0, 0.0)
    return rig, tags.text("Orientation", "1") == _UPSIDE_DOWN


def polynomial_vignetting(tags: Tags) -> PolynomialVignetting:
    coefficients = tags.numbers("Camera:VignettingPolynomial2D")
    powers = tags.numbers("Camera:VignettingPolynomial2DName", 2 * len(coefficients))
    if min(powers) < 0 or max(powers) > _MAX_EXPONENT:
        raise tags.fault("Camera:VignettingPolynomial2DName")
    return _vignetting(powers, coefficients)


@lru_cache(maxsize=64)
def _vignetting(powers: tuple[float, ...], coefficients: tuple[float, ...]) -> PolynomialVignetting:
    terms = zip(map(int, powers[::2]), map(int, powers[1::2]), coefficients, strict=True)
    return PolynomialVignetting(tuple(terms))
