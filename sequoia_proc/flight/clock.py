"""Times for captures that were taken before the camera's clock was set by GPS."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta

from sequoia_proc.flight.scan import Capture

SORTIE_GAP = timedelta(minutes=30)
_SHORT_RUN = 10


def is_set(capture: Capture) -> bool:
    """Without a fix, cameras count from 1970, 2000 or the first day of 2016."""
    return capture.time.year > 2000 and capture.time.date() != date(2016, 1, 1)


def time_text(capture: Capture) -> str | None:
    return capture.time.isoformat(timespec="milliseconds") if is_set(capture) else None


def runs(captures: Sequence[Capture]) -> list[list[Capture]]:
    """One camera's captures by the run that took them, in the order of the card."""
    by_run: dict[str, list[Capture]] = defaultdict(list)
    for capture in sorted(captures, key=lambda c: (c.first.path.parent, c.first.uptime_s or 0)):
        by_run[capture.first.run_id].append(capture)
    return list(by_run.values())


def with_clock_repaired(captures: Sequence[Capture]) -> list[Capture]:
    """Date one camera's early captures by their time since boot, where a fix came later.

    Panels are often photographed before the first fix, in a short run of their own. Such a run
    takes its boot time from the next one, if it can have come just before it.
    """
    repaired: list[Capture] = []
    later: Capture | None = None
    for run in reversed(runs(captures)):
        anchor = next((c for c in run if is_set(c) and c.first.uptime_s is not None), None)
        if anchor is None and later and len(run) <= _SHORT_RUN:
            leads = [_lead(capture, later) for capture in run]
            anchor = later if all(timedelta(0) < lead < SORTIE_GAP for lead in leads) else None
        dated = [replace(c, time=_time(c, anchor)) for c in run] if anchor else run
        repaired += dated
        later = min(dated, key=lambda capture: capture.time) if anchor else None
    return repaired


def _lead(capture: Capture, anchor: Capture) -> timedelta:
    uptime_s, other = capture.first.uptime_s, anchor.first.uptime_s
    return SORTIE_GAP if uptime_s is None or other is None else timedelta(seconds=other - uptime_s)


def _time(capture: Capture, anchor: Capture) -> datetime:
    if is_set(capture) or capture.first.uptime_s is None:
        return capture.time
    return anchor.time - _lead(capture, anchor)
