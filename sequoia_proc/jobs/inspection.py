"""`inspect`: what is on a card, and how it can be calibrated. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

from sequoia_proc import stages
from sequoia_proc.constants import CalibrationMode, Paths
from sequoia_proc.errors import InputError
from sequoia_proc.flight.clock import time_text
from sequoia_proc.io.flight_names import told_apart
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.survey import find_inputs, survey
from sequoia_proc.stages.flights import SurveyedFlight

_MODES: tuple[CalibrationMode, ...] = ("panel+sun", "panel", "sun", "none")


@dataclass(frozen=True)
class FlightInfo:
    """`calibration` is what `ndvi` would choose, or None if it would stop; `reason` says why."""

    name: str
    camera: str
    serial: str
    start: str | None
    duration_s: float
    height_m: float | None
    height_source: str | None
    captures: int
    incomplete: int
    panel_captures: Sequence[str]
    bands: Sequence[str]
    size: tuple[int, int]
    with_gps: int
    with_sunshine: int
    calibration: str | None
    reason: str
    possible_calibrations: Sequence[str]


@dataclass(frozen=True)
class Inspection:
    flights: Sequence[FlightInfo]
    unreadable: Sequence[str]
    notes: Sequence[str]


def inspect(flights: Paths, **options: Unpack[FlightOptions]) -> Inspection:
    """Describe flights as `ndvi` would see them. Nothing is written.

    Args:
        flights: A folder of raw frames, searched in depth, or several.
        **options: See `FlightOptions`.

    Returns:
        Each flight's camera, captures, height and possible calibrations, and the unreadable files.

    Raises:
        InputError: If there are no raw frames, or an option cannot be used.
    """
    settings = Settings(**options)
    found = survey(find_inputs(flights, settings.panel_settings()), settings)
    names = told_apart(flight.id for flight in found.flights)
    described = [_describe(names[flight.id], flight) for flight in found.flights]
    notes = [note for flight in found.flights for note in flight.notes]
    faults = [fault for flight in found.flights for c in flight.captures for fault in c.faults]
    return Inspection(described, [*faults, *found.unreadable.values()], [*found.notes, *notes])


def _describe(name: str, flight: SurveyedFlight) -> FlightInfo:
    def attempt(mode: CalibrationMode) -> tuple[str | None, str]:
        try:
            found = stages.calibrate(replace(flight, request=replace(flight.request, mode=mode)))
        except InputError as error:
            return None, str(error)
        return found.mode, found.reason

    captures, bands = flight.captures, flight.bands
    rows, columns = captures[0].first.optics.shape
    calibration, reason = attempt(flight.request.mode)
    return FlightInfo(
        name=name,
        camera=flight.camera.name,
        serial=flight.camera.serial,
        start=time_text(captures[0]),
        duration_s=round((captures[-1].time - captures[0].time).total_seconds(), 1),
        height_m=flight.height.metres if flight.height else None,
        height_source=flight.height.source if flight.height else None,
        captures=len(captures),
        incomplete=sum(len(capture.frames) < len(bands) for capture in captures),
        panel_captures=[capture.name for capture in flight.panels],
        bands=bands,
        size=(columns, rows),
        with_gps=sum(capture.position is not None for capture in captures),
        with_sunshine=sum(capture.first.sunshine is not None for capture in captures),
        calibration=calibration,
        reason=reason,
        possible_calibrations=[mode for mode in _MODES if attempt(mode)[0]],
    )
