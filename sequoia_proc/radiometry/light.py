"""The light of one sortie in every band: as recorded, and as on level ground."""

from collections.abc import Sequence
from dataclasses import astuple, replace
from datetime import timedelta

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.flight import clock
from sequoia_proc.flight.scan import Capture
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.radiometry import diffuser
from sequoia_proc.radiometry.sunshine import LightSeries, irradiance_at, light_series, seconds
from sequoia_proc.radiometry.tilt import levelled
from sequoia_proc.sun import sun_at

_UNKNOWN_SUN_DEG = (45.0, np.nan)


class Light:
    """Of all the flight's bands, whichever a job needs, so that all its products agree."""

    def __init__(self, flight: Flight, smoothing_s: float, level: bool) -> None:
        self._flight, self._smoothing_s = flight, smoothing_s
        self._in_flight: dict[str, Array] = {}
        self.recorded = {
            b: found for b in flight.bands if (found := light_series(flight.sortie, b))
        }
        self.series, self.tilt = dict(self.recorded), None
        levelling = {}
        for band, series in self.recorded.items():
            if series.behind_diffuser:
                self.series[band], levelling[band] = _before_diffuser(flight, series, level)
        if level:
            middle = seconds([flight.captures[len(flight.captures) // 2]])
            self.series, self.tilt = levelled(self.series, _sun_deg(flight, middle)[0, 0])
        if not self.tilt:  # too few records to fit the sky, so it is taken to be clear
            for band, factor in levelling.items():
                series = self.series[band]
                self.series[band] = replace(series, irradiance=series.irradiance * factor)
        self.covers_flight = any(
            np.isfinite(self.in_flight([band])).mean() >= 0.5 for band in reversed(self.series)
        )

    def in_flight(self, bands: Sequence[str]) -> Array:
        """(capture, band), NaN where nothing was recorded."""
        for band in set(bands) - self._in_flight.keys():
            self._in_flight[band] = self.at(self._flight.captures, band)
        return np.stack([self._in_flight[band] for band in bands], -1)

    def at(self, captures: Sequence[Capture], band: str) -> Array:
        if band not in self.series:
            return np.full(len(captures), np.nan)
        return irradiance_at(self.series[band], seconds(captures), self._smoothing_s)


def _before_diffuser(flight: Flight, series: LightSeries, level: bool) -> tuple[LightSeries, Array]:
    """The light that met the sensor, and the factors that would level it under a clear sky."""
    angles = series.angles_deg if level else np.zeros_like(series.angles_deg)
    on_sensor, on_ground = diffuser.sun_cosines(_sun_deg(flight, series.seconds), angles)
    arrived = replace(series, irradiance=series.irradiance / diffuser.transmission(on_sensor))
    return arrived, diffuser.clear_sky_levelling(on_sensor, on_ground)


def _sun_deg(flight: Flight, moments: Array) -> Array:
    """(moment, elevation and azimuth) over the flight."""
    fixed = next((c for c in flight.captures if c.position and clock.is_set(c)), None)
    if not (fixed and (where := fixed.position) and flight.camera.keeps_utc):
        return np.tile(_UNKNOWN_SUN_DEG, (len(moments), 1))
    times = (fixed.time + timedelta(seconds=lag) for lag in (moments - seconds([fixed])).tolist())
    return np.array([astuple(sun_at(where.latitude, where.longitude, time)) for time in times])
