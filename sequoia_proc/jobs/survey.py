"""From the folders that the user names to flights, each with its panel settings."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sequoia_proc.choices import Paths
from sequoia_proc.errors import InputError
from sequoia_proc.files import as_paths
from sequoia_proc.flight.card import Capture, find_frames, read_card
from sequoia_proc.flight.outings import Flight, flights, outings
from sequoia_proc.jobs.heights import with_heights
from sequoia_proc.jobs.panel_search import with_panels_found
from sequoia_proc.radiometry.panel_settings import PanelSettings, nearest_settings

_SAME_PANEL = 0.05


@dataclass(frozen=True)
class Survey:
    flights: list[tuple[Flight, PanelSettings]]
    unreadable: dict[Path, str]
    notes: list[str]


@dataclass(frozen=True)
class Inputs:
    """The files of a job, and the panel settings of each folder. No frame has been read yet."""

    frames: list[Path]
    panels: list[Path]
    settings: dict[Path, PanelSettings]
    given: PanelSettings


def find_inputs(sources: Paths, given: PanelSettings) -> Inputs:
    sources = as_paths(sources)
    roots, frames = [path.resolve() for path in sources], find_frames(sources)
    if not frames:
        raise InputError(
            f"{', '.join(map(str, sources))} holds no raw multispectral frames. Give "
            "the folder with the camera's TIFF files."
        )
    folders = sorted({path.parent for path in frames})
    settings = {folder: given.over(nearest_settings(folder, roots)) for folder in folders}
    panels = find_frames([*dict.fromkeys(path for own in settings.values() for path in own.paths)])
    return Inputs(frames, panels, settings, given)


def survey(inputs: Inputs, height: float | None = None) -> Survey:
    card, named = read_card(inputs.frames, inputs.panels), set(inputs.panels)
    found, notes = [], list(card.notes)
    several_cameras = len({capture.camera for capture in card.captures}) > 1
    for outing in outings(card.captures):
        own = with_heights(
            flights(_with_named_panels_only(with_panels_found(outing), named)), height
        )
        for flight in own:
            panel = inputs.settings.get(flight.captures[0].first.path.parent, inputs.given)
            if _contradicts_tags(panel, flight):
                # Values given for a card of several cameras are for the one that needs them.
                panel = replace(panel, reflectance=()) if several_cameras else panel
                notes.append(
                    f"The panel in {flight.panels[0].first.path} states another reflectance than "
                    f"the one given. {'Its own' if several_cameras else 'The given one'} was used."
                )
            found.append((flight, panel))
        if not own:
            notes.append(
                f"The panel capture {outing[0].first.path} belongs to no flight: its camera took "
                "no other capture within 30 minutes of it."
            )
    if not found:
        raise InputError(f"{notes[-1]} Give the folder of the flight as well.")
    return Survey(found, card.unreadable, notes)


def _contradicts_tags(given: PanelSettings, flight: Flight) -> bool:
    return len(given.reflectance) == 1 and any(
        not math.isclose(given.reflectance[0].get(band, tagged), tagged, rel_tol=_SAME_PANEL)
        for capture in flight.panels
        for band, frame in capture.frames.items()
        if frame.panel and (tagged := frame.panel.reflectance)
    )


def _with_named_panels_only(outing: Sequence[Capture], named: set[Path]) -> list[Capture]:
    """Naming a panel capture also rules out the outing's other ones."""

    def is_named(capture: Capture) -> bool:
        return any(frame.path in named for frame in capture.frames.values())

    if not any(map(is_named, outing)):
        return list(outing)
    return [capture for capture in outing if is_named(capture) or not capture.is_panel]
