"""Many of anything: workers, progress, and going on past what is broken."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cache, partial
from itertools import islice

import cv2
from threadpoolctl import ThreadpoolController

from sequoia_proc.errors import FrameError
from sequoia_proc.runs.cluster import Pool, on_cluster
from sequoia_proc.runs.progress import progress


def run_batch[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Generator[Result | FrameError]:
    """Yield `work(item)` in order, or the `FrameError` that it raised. Other errors stop all.

    Workers are threads: the heavy calls release the interpreter's lock, nothing is copied
    between processes, and callers need no `__main__` guard. With `scheduler` they are those of a
    Dask cluster. Only a few items are under way at once, so memory does not grow with their number.
    """
    task = partial(_surviving, work)
    pool = on_cluster(task, scheduler) if scheduler and items else _on_threads(task, workers)
    with pool as (submit, count), progress(label, len(items)) as step:
        waiting = map(submit, items)
        running = deque(islice(waiting, 3 * count))
        while running:
            result = running.popleft()()
            running.extend(islice(waiting, 1))
            step()
            yield result


def run_all[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
) -> list[Result]:
    """`run_batch` for work in which a broken item is simply left out."""
    return [r for r in run_batch(work, items, label, workers) if not isinstance(r, FrameError)]


def run_whole[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    label: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[Result]:
    """`run_batch` for the parts of one thing, which a single broken item spoils."""
    with closing(run_batch(work, items, label, workers, scheduler)) as results:
        for result in results:
            if isinstance(result, FrameError):
                raise result
            yield result


def _surviving[Item, Result](work: Callable[[Item], Result], item: Item) -> Result | FrameError:
    try:
        return work(item)
    except FrameError as error:
        return FrameError(str(error))  # a fresh one, since a traceback would hold on to pixels


@contextmanager
def _on_threads[Item, Result](
    task: Callable[[Item], Result], workers: int | None
) -> Iterator[Pool[Item, Result]]:
    count, before = workers or os.cpu_count() or 1, cv2.getNumThreads()
    threads = ThreadPoolExecutor(count)
    cv2.setNumThreads(1)  # the libraries' own threads would only compete with the workers
    with _thread_pools().limit(limits=1, user_api="blas"):
        try:
            yield lambda item: threads.submit(task, item).result, count
        finally:
            threads.shutdown(cancel_futures=True)
            cv2.setNumThreads(before)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
