"""A panel, checked against the light sensor and against the ground that it is to calibrate."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.radiometry.agreement import TOLERANCE, PanelEvidence

_MOST_BAND_SPREAD = 1.6  # clouds change the colour of daylight by far less
_MOST_PANEL_SPREAD = 3.0  # real panels are nearly grey; the least grey spans a factor of 2
_LEVEL_SLACK = (0.5, 1.25)  # on the camera's range, since the sky changes after the panel shot


@dataclass(frozen=True, eq=False)
class Witnesses:
    """The light in each band: at the panel `readings`, and `in_flight` as (capture, band).

    `sensor_range` is that of `Camera`. NaN stands for a light that was not recorded.
    """

    bands: Sequence[str]
    readings: PanelEvidence
    in_flight: Array
    sensor_range: tuple[float, float]

    def of_readings(self, kept: Array) -> Witnesses:
        return replace(self, readings=self.readings.only(kept))

    @property
    def sensor_share(self) -> Array:
        """For each reading, what the sensor read as a share of what the panel implies."""
        return np.asarray(np.median(self.readings.sensed / self.readings.implied, 1))

    @property
    def usual_light(self) -> Array:
        lit = self.in_flight[np.isfinite(self.in_flight).all(1)]
        return np.asarray(np.median(lit, 0) if len(lit) else np.full(len(self.bands), np.nan))

    @property
    def panel_shaded(self) -> Array:
        """A shadow never brightens, so a sensor that reads too much is the one to believe."""
        return self.sensor_share > self.sensor_range[1]

    @property
    def sensor_shaded(self) -> Array:
        """It read too little for the panel, and less than it did in flight."""
        dimmed = np.median(self.usual_light / self.readings.sensed, 1) > 1 + TOLERANCE
        return np.asarray(dimmed & (self.sensor_share < self.sensor_range[0]))

    def band_objection(self, reflectance: Array, use_sensor: bool) -> str | None:
        """Which band's panel `reflectance` (band) does not go with the others', if any.

        The ratios between bands are a witness even where the sensor's level is only relative.
        """
        lights = np.vstack(
            [self.readings.sensed, np.tile(self.usual_light, (len(self.readings), 1))]
        )
        shares = lights / np.tile(self.readings.implied, (2, 1))
        shares = shares[np.isfinite(shares).all(1) & use_sensor]
        if len(shares):
            # The sensor may have been in shade, which is bluer, so its kindest reading counts.
            logs = np.log(shares[np.ptp(np.log(shares), axis=1).argmin()])
            low, high = self.sensor_range
            witness, limit = "by the light sensor", _MOST_BAND_SPREAD
            expected = math.log(low * high) / 2 if low else None
        else:
            logs = np.log(reflectance)
            witness, limit, expected = "for a grey panel", _MOST_PANEL_SPREAD, None
        if np.ptp(logs) <= math.log(limit):
            return None
        # Two bands alone cannot outvote each other. A slipped digit usually makes a value smaller.
        middle = np.median([*logs, logs.max() if expected is None else expected])
        odd = int(np.abs(logs - middle).argmax())
        factor = math.exp(logs[odd] - np.median(np.delete(logs, odd)))
        others = ", ".join(band for band in self.bands if band != self.bands[odd])
        return (
            f"the panel's {self.bands[odd]} reflectance of {reflectance[odd]:.3g} is "
            f"{max(factor, 1 / factor):.1f} times too {'high' if factor > 1 else 'low'} beside "
            f"that in {others}, {witness}"
        )

    def level_objection(self, with_sun: bool) -> str | None:
        """Why the level of the calibration cannot be right, by the light sensor."""
        if self.panel_shaded.all():
            return (
                f"the light sensor read {self.sensor_share[0] - 1:.0%} more than the panel "
                "implies, so the panel lay in shadow, or is darker than its given reflectance"
            )
        in_flight = np.median(self.usual_light / self.readings.implied, 1)
        share = float(np.median(self.sensor_share if with_sun else in_flight))
        low, high = np.multiply(self.sensor_range, _LEVEL_SLACK)
        if share < low or share > high:
            return (
                f"the panel gives reflectances {share:.2g} times those of the light sensor, so "
                "it was not in the flight's light, or its given reflectance is wrong"
            )
        return None
