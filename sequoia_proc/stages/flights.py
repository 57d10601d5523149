"""A flight with what the user asked of it, and its calibration."""

from dataclasses import dataclass, field, replace

from sequoia_proc.constants import BANDS
from sequoia_proc.errors import InputError
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.indices import find_indices
from sequoia_proc.radiometry import calibration
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.radiometry.request import CalibrationRequest


@dataclass(frozen=True)
class SurveyedFlight(Flight):
    """A flight with the `request` that the user's options and `panel.toml` make for it."""

    request: CalibrationRequest = field(default_factory=CalibrationRequest)


def calibrate(flight: SurveyedFlight, product: str = "ndvi") -> Calibration:
    """Choose and work out a flight's calibration, from its panel and its light sensor.

    Each is checked against the other, and against the ground; see docs/method.md.

    Args:
        flight: One of those that `sequoia_proc.read_flights` returned, whose options apply.
        product: The index or indices that are to be made, or `reflectance` for all bands. It does
            not change the calibration, only whether that is good enough.

    Returns:
        The calibration, for `to_reflectance`. Its `mode`, `scale` and `reason` say what was chosen.

    Raises:
        CalibrationError: If the flight cannot be calibrated as asked, or its witnesses disagree.
        InputError: If it lacks a band of the product.
    """
    indices = [] if product.endswith("reflectance") else find_indices(product)
    bands = tuple(b for b in BANDS if any(b in index.bands for index in indices)) or flight.bands
    if absent := [band for band in bands if band not in flight.bands]:
        cause = next((fault for capture in flight.captures for fault in capture.faults), None)
        remedy = "Add those files, or choose an index of the bands that it has."
        needing = next(index.name for index in indices if absent[0] in index.bands)
        raise InputError(f"it has no {absent[0]} band, which {needing} needs. {cause or remedy}")
    request = replace(flight.request, ratios_only=bool(indices) and all(i.ratio for i in indices))
    return calibration.calibrate(flight, bands, request)
