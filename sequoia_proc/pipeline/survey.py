"""From the folders that the user names to flights, each with its panel settings."""

import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Unpack

from sequoia_proc.cameras import read_frame
from sequoia_proc.constants import Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.flight.scan import Capture, find_frames, scan_frames
from sequoia_proc.flight.sorties import Flight, flights, sorties
from sequoia_proc.io.files import IMAGE_SUFFIXES, TIFF_SUFFIXES, as_paths
from sequoia_proc.pipeline.heights import with_heights
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.panel_search import with_panels_found
from sequoia_proc.radiometry.panel import group_panel_captures
from sequoia_proc.radiometry.panel_settings import PanelSettings, nearest_settings
from sequoia_proc.radiometry.request import CalibrationRequest
from sequoia_proc.stages.flights import SurveyedFlight


@dataclass(frozen=True)
class Survey:
    flights: list[SurveyedFlight]
    unreadable: dict[Path, str]
    notes: list[str]
    capture_ids: set[str]


@dataclass(frozen=True)
class Inputs:
    """The files of a job, and the `panel.toml` of each folder. No frame has been read yet."""

    frames: list[Path]
    panels: list[Path]
    settings: dict[Path, PanelSettings]
    given: PanelSettings
    other_images: list[Path]


def find_inputs(sources: Paths, given: PanelSettings, results: Collection[Path] = ()) -> Inputs:
    """The folders of earlier `results`, should they lie among the sources, are no inputs."""
    sources = as_paths(sources)
    roots = [path.resolve() for path in sources]
    images = [path for path in find_frames(sources, IMAGE_SUFFIXES) if path.parent not in results]
    frames = [path for path in images if path.suffix.lower() in TIFF_SUFFIXES]
    others = [path for path in images if path.suffix.lower() not in TIFF_SUFFIXES]
    if not frames:
        raise InputError(
            f"{', '.join(map(str, sources))} holds no raw multispectral frames. Give "
            "the folder with the camera's TIFF files."
        )
    folders = sorted({path.parent for path in frames})
    settings = {folder: nearest_settings(folder, roots) for folder in folders}
    named = given.paths or [path for saved in settings.values() for path in saved.paths]
    panels = find_frames([*dict.fromkeys(named)])
    return Inputs(frames, panels, settings, given, others)


def read_flights(flights: Paths, **options: Unpack[FlightOptions]) -> list[SurveyedFlight]:
    """Find the flights in folders of raw frames, for the functions of `sequoia_proc.stages`.

    It reads every file's tags, and only the few images that show a panel or the height.

    Args:
        flights: A folder, searched in depth, or several.
        **options: Those of `ndvi`; see `FlightOptions`. `stages.calibrate` goes by them.

    Returns:
        The flights in time order, each with its `captures`, `panels`, `bands`, `height` and
        `notes`.

    Warns:
        UserWarning: For each file that belongs to no capture because it cannot be read.

    Raises:
        InputError: If there are no raw frames, or an option cannot be used.
    """
    settings = Settings(**options)
    found = survey(find_inputs(flights, settings.panel_settings()), settings)
    for fault in found.unreadable.values():
        warnings.warn(fault, stacklevel=2)
    return found.flights


def survey(inputs: Inputs, settings: Settings) -> Survey:
    scan, named_files = scan_frames(inputs.frames, inputs.panels), set(inputs.panels)

    def is_named(capture: Capture) -> bool:
        return any(frame.path in named_files for frame in capture.frames.values())

    found, unflown = [], []
    for sortie in map(
        with_panels_found,
        sorties([c.with_black_level(settings.black_level) for c in scan.captures]),
    ):
        if any(map(is_named, sortie)):  # which rules out the sortie's other panel captures
            sortie = [capture for capture in sortie if is_named(capture) or not capture.is_panel]
        found += with_heights(flights(sortie), settings.height)
        unflown += sortie if all(capture.is_panel for capture in sortie) else []
    spare = list(filter(is_named, unflown))
    named = [*dict.fromkeys(c for flight in found for c in flight.panels if is_named(c)), *spare]
    found = [_with_named_panels(flight, found, named, spare) for flight in found]
    used = {capture for flight in found for capture in flight.panels}
    notes = scan.notes + [
        f"The panel capture {capture.first.path} belongs to no flight: its camera took no other "
        "capture within 30 minutes of it. --panel names it for use all the same."
        for capture, *_ in group_panel_captures(unflown)
        if capture not in used
    ]
    if others := inputs.other_images:
        notes.append(
            f"{len(others):,} image(s), such as {others[0]}, are no TIFF and were skipped."
        )
    if not found:
        raise InputError(
            f"{unflown[0].first.path} shows a panel. Give the flight's folder as well."
        )
    one_camera = len({flight.camera for flight in found}) == 1
    surveyed = [_surveyed(f, _settings_of(f, inputs, one_camera), settings) for f in found]
    return Survey(surveyed, scan.unreadable, notes, {capture.id for capture in scan.captures})


def _surveyed(flight: Flight, panel: PanelSettings, settings: Settings) -> SurveyedFlight:
    """With the user's request, and with each capture told of its flight and its height."""
    height, saved = flight.height, settings.calibration_from
    captures = tuple(
        replace(
            capture,
            flight_id=flight.id,
            height_m=height.of(capture) if height else None,
            height_source=height.source if height else None,
        )
        for capture in flight.captures
    )
    request = CalibrationRequest(
        mode=settings.calibration,
        panel=panel,
        black_level=settings.black_level,
        smoothing_s=settings.sunshine_smoothing,
        tilt_correction=settings.tilt_correction,
        saved=Path(saved) if saved else None,
    )
    return SurveyedFlight(captures, flight.sortie, height, flight.leg, flight.bad_fixes, request)


def _settings_of(flight: Flight, inputs: Inputs, one_camera: bool) -> PanelSettings:
    """Values given for a run of several cameras bind none of them, unless they name it."""
    saved = inputs.settings.get(flight.captures[0].first.path.parent, PanelSettings())
    chosen = inputs.given.over(saved.for_camera(f"{flight.camera.name} {flight.camera.serial}"))
    return chosen if one_camera or chosen.camera else replace(chosen, binding=False)


def _with_named_panels(
    flight: Flight, every: Sequence[Flight], named: Sequence[Capture], spare: Sequence[Capture]
) -> Flight:
    """A named panel capture is used however long before or after the flight it was taken.

    One that is `spare` (of no sortie that was flown) goes to its camera's nearest sortie. A flight
    that is still without a panel takes the nearest shot of all that are `named`.
    """

    def apart(capture: Capture, other: Flight) -> timedelta:
        return min(abs(capture.time - end.time) for end in (other.sortie[0], other.sortie[-1]))

    peers = [other for other in every if other.camera == flight.camera]
    added = [
        capture
        for capture in spare
        if capture.camera == flight.camera
        and apart(capture, flight) == min(apart(capture, other) for other in peers)
    ]
    if not (added or flight.panels):
        shots = group_panel_captures(
            [capture for capture in named if capture.camera == flight.camera]
        )
        added = min(shots, key=lambda shot: apart(shot[0], flight), default=[])
    if not added:
        return flight
    kept = [capture for capture in flight.sortie if not capture.is_panel or capture in named]
    return replace(flight, sortie=tuple(sorted([*kept, *added], key=lambda c: c.time)))


def holds_raw_frames(sources: Sequence[Path]) -> bool:
    """Whether a camera's own band file is among them, which then decides how they are read."""
    for path in find_frames(sources, IMAGE_SUFFIXES):
        if path.suffix.lower() in TIFF_SUFFIXES:
            with suppress(FrameError):
                return bool(read_frame(path))
    return False
