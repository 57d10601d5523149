"""Many of anything: workers, progress, and going on past what is broken."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from itertools import islice
from typing import TypeVar

import cv2
from threadpoolctl import ThreadpoolController

from sequoia_proc.errors import FrameError
from sequoia_proc.progress import progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_batch(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
) -> Iterator[Result | FrameError]:
    """Yield `work(item)` in order, or the `FrameError` that it raised. Other errors stop all.

    Workers are threads: the heavy calls release the interpreter's lock, nothing is copied
    between processes, and callers need no `__main__` guard. Only a few items are under way at
    once, so memory does not grow with their number.
    """
    count = max(1, min(workers or os.cpu_count() or 1, len(items)))
    with _libraries_on_one_thread(), progress(label, len(items)) as step:
        pool = ThreadPoolExecutor(count)
        try:
            waiting = (pool.submit(partial(_surviving, work, item)) for item in items)
            running: deque[Future[Result | FrameError]] = deque(islice(waiting, 3 * count))
            while running:
                result = running.popleft().result()
                running.extend(islice(waiting, 1))
                step()
                yield result
        finally:
            pool.shutdown(cancel_futures=True)


def run_all(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
) -> list[Result]:
    """`run_batch` for work in which a broken item is simply left out."""
    return [r for r in run_batch(work, items, label, workers) if not isinstance(r, FrameError)]


def _surviving(work: Callable[[Item], Result], item: Item) -> Result | FrameError:
    try:
        return work(item)
    except FrameError as error:
        return FrameError(str(error))  # a fresh one, since a traceback would hold on to pixels


@contextmanager
def _libraries_on_one_thread() -> Iterator[None]:
    """Their own threads would only compete with the workers."""
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        with _thread_pools().limit(limits=1, user_api="blas"):
            yield
    finally:
        cv2.setNumThreads(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
