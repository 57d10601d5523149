"""Captures into outings, which share their panels, and outings into flights."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

from sequoia_proc.cameras.frame import Camera
from sequoia_proc.choices import BANDS
from sequoia_proc.flight import clock
from sequoia_proc.flight.card import Capture


@dataclass(frozen=True)
class Flight:
    """`captures` of the ground in time order; `outing` adds the panels and the other flights."""

    captures: tuple[Capture, ...]
    outing: tuple[Capture, ...]

    @property
    def camera(self) -> Camera:
        return self.captures[0].camera

    @property
    def panels(self) -> list[Capture]:
        return [capture for capture in self.outing if capture.is_panel]

    @property
    def bands(self) -> tuple[str, ...]:
        return tuple(b for b in BANDS if any(b in capture.frames for capture in self.captures))

    def names(self) -> Iterator[str]:
        """Names for its folder, plainest first, for as long as others have taken them."""
        first = self.captures[0]
        day = f"{first.time:%Y-%m-%d}" if clock.is_set(first) else "undated"
        yield day
        timed = f"{day}_{first.time:%H%M}"
        yield timed
        yield from (f"{timed}-{number}" for number in range(2, 100_000))


def outings(captures: Sequence[Capture]) -> list[list[Capture]]:
    """Each camera's captures with no gap of over 30 minutes, in time order."""
    by_camera: dict[Camera, list[Capture]] = defaultdict(list)
    for capture in captures:
        by_camera[capture.camera].append(capture)
    found: list[list[Capture]] = []
    for own in by_camera.values():
        dated = clock.with_clock_repaired(own)
        ordered = sorted(filter(clock.is_set, dated), key=lambda capture: capture.time)
        # An unset clock starts again at every boot, so only the card's order can be trusted.
        for run in clock.runs([capture for capture in dated if not clock.is_set(capture)]):
            ordered += sorted(run, key=lambda capture: capture.time)
        for before, capture in zip([None, *ordered], ordered, strict=False):
            if not before or not timedelta(0) <= capture.time - before.time <= clock.OUTING_GAP:
                found.append([])
            found[-1].append(capture)
    return sorted(found, key=lambda outing: outing[0].time)


def flights(outing: Sequence[Capture]) -> list[Flight]:
    """The flights of an outing: none if it holds only panels, and one for each image size."""
    by_size: dict[tuple[int, int], list[Capture]] = defaultdict(list)
    for capture in outing:
        if not capture.is_panel:
            by_size[capture.first.optics.shape].append(capture)
    return [Flight(tuple(captures), tuple(outing)) for captures in by_size.values()]
