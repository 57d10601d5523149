"""`inspect`: what is on a card, and how it can be calibrated. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Unpack

from sequoia_proc import stages
from sequoia_proc.constants import CalibrationMode, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.flight.clock import time_text
from sequoia_proc.flight.scan import find_frames
from sequoia_proc.io.files import IMAGE_SUFFIXES, PHOTO_SUFFIXES, as_paths
from sequoia_proc.io.flight_names import told_apart
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.survey import find_inputs, holds_raw_frames, survey
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.flights import photo_flights
from sequoia_proc.sources.opening import Opened, open_source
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
class PhotoFlightInfo:
    """`sizes` are widths and heights. `lens` is `calibrated`, `focal length` or `unknown`."""

    name: str
    camera: str | None
    start: str | None
    photos: int
    sizes: Sequence[tuple[int, int]]
    with_gps: int
    height_m: float | None
    lens: str


@dataclass(frozen=True)
class Inspection:
    flights: Sequence[FlightInfo]
    unreadable: Sequence[str]
    notes: Sequence[str]
    photo_flights: Sequence[PhotoFlightInfo] = ()


def inspect(flights: Paths, **options: Unpack[FlightOptions]) -> Inspection:
    """Describe flights as `ndvi` would see them, and photos as `mosaic` would. Nothing is written.

    Args:
        flights: A folder of raw frames or photos, searched in depth, or several.
        **options: See `FlightOptions`.

    Returns:
        Each flight's camera, captures, height and possible calibrations, and the unreadable files.

    Raises:
        InputError: If there are neither raw frames nor photos, or an option cannot be used.
    """
    settings = Settings(**options)
    photos, damaged = _photos(as_paths(flights))
    if photos and not holds_raw_frames(as_paths(flights)):
        return Inspection([], damaged, [], photos)
    found = survey(find_inputs(flights, settings.panel_settings()), settings)
    names = told_apart(flight.id for flight in found.flights)
    described = [_describe(names[flight.id], flight) for flight in found.flights]
    notes = [note for flight in found.flights for note in flight.notes]
    faults = [fault for flight in found.flights for c in flight.captures for fault in c.faults]
    return Inspection(
        described, [*faults, *found.unreadable.values()], [*found.notes, *notes], photos
    )


def _photos(sources: Sequence[Path]) -> tuple[list[PhotoFlightInfo], list[str]]:
    paths = [p for p in find_frames(sources, IMAGE_SUFFIXES) if p.suffix.lower() in PHOTO_SUFFIXES]
    opened = [*run_batch(open_source, [Source(path, Path(path.name)) for path in paths])]
    flights = photo_flights([photo for photo in opened if isinstance(photo, Opened)])
    return [*map(_describe_photos, flights)], [str(e) for e in opened if isinstance(e, FrameError)]


def _describe_photos(photos: Sequence[Opened]) -> PhotoFlightInfo:
    known = [photo.layer.provenance for photo in photos]
    heights = [tags.height_m for tags in known if tags.height_m]
    return PhotoFlightInfo(
        name=photos[0].flight,
        camera=known[0].camera,
        start=known[0].time,
        photos=len(photos),
        sizes=sorted({(photo.layer.shape[1], photo.layer.shape[0]) for photo in photos}),
        with_gps=sum(tags.latitude is not None for tags in known),
        height_m=median(heights) if heights else None,
        lens="calibrated"
        if known[0].axis_col
        else "focal length"
        if known[0].focal_px
        else "unknown",
    )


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
