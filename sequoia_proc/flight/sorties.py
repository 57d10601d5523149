"""Captures into sorties, which share their panels, and sorties into flights."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from sequoia_proc.cameras.frame import Camera
from sequoia_proc.constants import BANDS
from sequoia_proc.flight import clock
from sequoia_proc.flight.height import Height, ground_altitude, legs
from sequoia_proc.flight.scan import Capture
from sequoia_proc.io.flight_names import names_of
from sequoia_proc.runs.fingerprints import digest_of


@dataclass(frozen=True)
class Flight:
    """`captures` of the ground in time order; `sortie` adds the panels and the other flights."""

    captures: tuple[Capture, ...]
    sortie: tuple[Capture, ...]
    height: Height | None = None
    leg: int | None = None  # its number from the lowest, in a sortie flown at several heights
    bad_fixes: tuple[str, ...] = ()  # the captures whose GPS position was set aside

    @property
    def camera(self) -> Camera:
        return self.captures[0].camera

    @property
    def panels(self) -> list[Capture]:
        return [capture for capture in self.sortie if capture.is_panel]

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(b for b in BANDS if any(b in capture.frames for capture in self.captures))

    @property
    def notes(self) -> list[str]:
        """What was assumed of its camera, and which of its tags were not believed."""
        notes = sorted(
            {n for c in self.captures for frame in c.frames.values() for n in frame.notes}
        )
        if self.bad_fixes:
            notes.append(
                f"The GPS fix of {', '.join(self.bad_fixes)} fits neither the other fixes nor the "
                "motion of the images, and was set aside."
            )
        return notes

    def without_fixes(self, bad: Collection[Capture]) -> Flight:
        """The same flight, with no position for these captures."""
        unplaced = {capture: capture.without_position() for capture in bad}
        return replace(
            self,
            captures=tuple(unplaced.get(capture, capture) for capture in self.captures),
            sortie=tuple(unplaced.get(capture, capture) for capture in self.sortie),
            bad_fixes=(*self.bad_fixes, *(c.name for c in self.captures if c in unplaced)),
        )

    @cached_property
    def id(self) -> str:
        """The same whatever the folder or the order of runs; see `io.flight_names`."""
        first = self.captures[0]
        placed = next((capture for capture in self.captures if capture.position), first)
        day = placed.day.isoformat() if clock.is_set(first) else "undated"
        level = "" if self.leg is None else f"_leg{self.leg}"
        if level and self.height:
            step = 5 if self.height.metres > 20 else 1
            level = f"_{step * round(self.height.metres / step)}m"
        digest = digest_of(self.camera.serial, sorted(capture.id for capture in self.captures))
        return f"{day}_{first.time:%H%M}{level}-{digest[:8]}"

    @property
    def name(self) -> str:
        """Its date, with its height if it is a leg."""
        return names_of(self.id)[0]


def sorties(captures: Sequence[Capture]) -> list[list[Capture]]:
    """Each camera's captures with no gap of over 30 minutes, in time order."""
    by_camera: dict[Camera, list[Capture]] = defaultdict(list)
    for capture in captures:
        by_camera[capture.camera].append(capture)
    found: list[list[Capture]] = []
    for of_camera in by_camera.values():
        dated = clock.with_clock_repaired(of_camera)
        ordered = sorted(filter(clock.is_set, dated), key=lambda capture: capture.time)
        # An unset clock starts again at every boot, so only the card's order can be trusted.
        for run in clock.runs([capture for capture in dated if not clock.is_set(capture)]):
            ordered += sorted(run, key=lambda capture: capture.time)
        for before, capture in zip([None, *ordered], ordered, strict=False):
            if not before or not timedelta(0) <= capture.time - before.time <= clock.SORTIE_GAP:
                found.append([])
            found[-1].append(capture)
    return sorted(found, key=lambda sortie: sortie[0].time)


def flights(sortie: Sequence[Capture]) -> list[Flight]:
    """A sortie's flights, one for each leg and image size. Panels alone make none."""
    by_size: dict[tuple[int, int], list[Capture]] = defaultdict(list)
    for capture in sortie:
        if not capture.is_panel:
            by_size[capture.first.optics.shape].append(capture)
    found = []
    for captures in by_size.values():
        by_level = legs(captures, ground_altitude(sortie))
        numbers = range(1, len(by_level) + 1) if len(by_level) > 1 else [None]
        found += [
            Flight(tuple(leg), tuple(sortie), leg=n)
            for leg, n in zip(by_level, numbers, strict=True)
        ]
    return found
