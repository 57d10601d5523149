"""The light of one outing in every band: as recorded, and as on level ground."""

from collections.abc import Sequence
from datetime import UTC

import numpy as np
from astral import Observer
from astral.sun import elevation

from sequoia_proc.arrays import Array
from sequoia_proc.flight import clock
from sequoia_proc.flight.card import Capture
from sequoia_proc.flight.outings import Flight
from sequoia_proc.radiometry.sunshine import irradiance_at, light_series, seconds
from sequoia_proc.radiometry.tilt import levelled

_TYPICAL_ELEVATION_DEG = 45.0


class Light:
    """`in_flight` is (capture, band) for the bands of a job, NaN where nothing was recorded."""

    def __init__(
        self, flight: Flight, bands: Sequence[str], smoothing_s: float, level: bool
    ) -> None:
        self._smoothing_s = smoothing_s
        # The last band decides on tilt whichever bands are asked for, so that all products agree.
        wanted = dict.fromkeys([*bands, flight.bands[-1]])
        self.recorded = {b: series for b in wanted if (series := light_series(flight.outing, b))}
        self.series, self.tilt = (
            levelled(self.recorded, sun_elevation(flight)) if level else (self.recorded, None)
        )
        self.in_flight = np.stack([self.at(flight.captures, band) for band in bands], -1)
        self.covers_flight = bool(np.isfinite(self.in_flight).all(1).mean() >= 0.5)

    def at(self, captures: Sequence[Capture], band: str) -> Array:
        if band not in self.series:
            return np.full(len(captures), np.nan)
        return irradiance_at(self.series[band], seconds(captures), self._smoothing_s)


def sun_elevation(flight: Flight) -> float:
    middle = flight.captures[len(flight.captures) // 2]
    if not (middle.position and clock.is_set(middle) and flight.camera.keeps_utc):
        return _TYPICAL_ELEVATION_DEG
    where = Observer(middle.position.latitude, middle.position.longitude)
    return float(elevation(where, middle.time.replace(tzinfo=UTC)))
