"""Progress of long work. Silent unless an application turns it on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

_SHOWN = ContextVar("progress shown", default=False)
_LOG_EVERY_S = 10


@contextmanager
def show_progress() -> Iterator[None]:
    """Within this block, long work shows its progress on standard error."""
    token = _SHOWN.set(True)
    try:
        yield
    finally:
        _SHOWN.reset(token)


@contextmanager
def progress(label: str | None, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step: a bar on a terminal, a rare line in a log."""
    if label is None or not _SHOWN.get():
        yield lambda: None
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        bar.add_task(label, total=total)
        (task,) = bar.tasks
        logged = monotonic()

        def step() -> None:
            nonlocal logged
            bar.advance(task.id)
            if not console.is_terminal and monotonic() - logged > _LOG_EVERY_S:
                logged = monotonic()
                left = f", {task.time_remaining:.0f} s left" if task.time_remaining else ""
                console.out(f"{label}: {task.completed:.0f} of {total}{left}", highlight=False)

        yield step
