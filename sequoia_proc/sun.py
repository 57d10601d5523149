"""Where the sun stands."""

from dataclasses import dataclass
from datetime import UTC, datetime

from astral import Observer
from astral.sun import zenith_and_azimuth


@dataclass(frozen=True)
class Sun:
    """In degrees: above the horizon, and clockwise from north."""

    elevation_deg: float
    azimuth_deg: float


def sun_at(latitude: float, longitude: float, time: datetime) -> Sun:
    """The sun as seen from a place, in degrees, at a time in UTC."""
    zenith, azimuth = zenith_and_azimuth(Observer(latitude, longitude), time.replace(tzinfo=UTC))
    return Sun(90 - zenith, azimuth)
