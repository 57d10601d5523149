"""Which panel shots to believe when they disagree."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import CalibrationError

TOLERANCE = 0.2


@dataclass(frozen=True, eq=False)
class PanelEvidence:
    """The light at each (reading, band), as the panel implies it and as the sensor read it."""

    names: Sequence[str]
    implied: Array
    sensed: Array

    def __len__(self) -> int:
        return len(self.names)

    def only(self, kept: Array) -> PanelEvidence:
        """Of the readings with these indices."""
        names = [self.names[index] for index in kept.tolist()]
        return PanelEvidence(names, self.implied[kept], self.sensed[kept])


def differ(first: Array, second: Array | float) -> Array:
    """Whether the larger of two values is over 20 % above the smaller."""
    apart: Array = np.abs(np.log(first / second)) > np.log1p(TOLERANCE)
    return apart


def _close_in_every_band(values: Array, others: Array) -> Array:
    return np.asarray(~differ(values, others).any(-1))


def _disagree(values: Array) -> bool:
    return bool(differ(values.max(0), values.min(0)).any())


def trusted_readings(
    evidence: PanelEvidence, with_sun: bool, absolute: bool
) -> tuple[Array, list[str]]:
    """The indices of the readings to use, and a note on each of the others."""
    has_light = np.isfinite(evidence.sensed.sum(1))
    usable = np.flatnonzero(has_light) if with_sun else np.arange(len(has_light))
    implied, sensed = evidence.implied[usable], evidence.sensed[usable]
    k = sensed / implied if with_sun else 1 / implied
    good, why = np.ones(len(usable), bool), "it has no sunshine records"
    if _disagree(k):
        good, why = _judge(k, implied, sensed, absolute)
        if not good.any() or (with_sun and _disagree(k[good])):
            spread = (k.max(0) / k.min(0)).max() - 1
            raise CalibrationError(
                f"the panel shots {', '.join(evidence.names[i] for i in usable.tolist())} give "
                f"calibrations {spread:.0%} apart, and nothing shows which is right. InputSpec at "
                "them, and name the evenly lit one with --panel."
            )
    kept = usable[good]
    left_out = [name for index, name in enumerate(evidence.names) if index not in kept]
    return kept, [f"The panel shot {name} was left out: {why}." for name in left_out]


def _judge(k: Array, implied: Array, sensed: Array, absolute: bool) -> tuple[Array, str]:
    has_light = np.isfinite(sensed).all()
    if has_light and not _disagree(sensed / implied):
        return np.ones(len(k), bool), ""  # the light itself changed, and both instruments saw it
    agreeing = _close_in_every_band(k[:, None], k[None])
    if agreeing.sum(1).max() > len(k) / 2:
        return agreeing[agreeing.sum(1).argmax()], "it disagrees with most of the others"
    if not has_light:
        return np.zeros(len(k), bool), ""
    if absolute and (fits := ~differ(np.median(sensed / implied, 1), 1)).any():
        return fits, "its panel and the light sensor disagree"
    # A shadow only ever darkens, so the instrument whose reading fell alone was in one.
    if not _disagree(sensed):
        return _close_in_every_band(
            implied, implied.max(0)
        ), "the panel was shaded; the sensor was not"
    if not _disagree(implied):
        return _close_in_every_band(
            sensed, sensed.max(0)
        ), "the sensor was shaded; the panel was not"
    return np.zeros(len(k), bool), ""


def sensor_doubts(sensed: Array, in_flight: Array) -> list[str]:
    """With one reading and no absolute scale, the flight's own light is the only check there is."""
    if len(sensed) > 1:
        return []
    low, high = np.nanpercentile(in_flight[:, -1], [5, 95])
    reading = float(sensed[0, -1])
    if not differ(np.clip(np.array(reading), low, high), reading):
        return []
    return [
        f"At the panel the sunshine sensor read {reading / np.nanmedian(in_flight[:, -1]):.0%} of "
        "its usual value in flight. If the sky did not change, a shadow fell on it and reflectance "
        "is off by that much; a second panel shot would settle it."
    ]
