"""A Dask cluster as the workers of a batch. Its machines must see files by the same paths."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import uuid4

import cv2

from sequoia_proc.errors import InputError
from sequoia_proc.version import __version__

# What starts an item and returns a function that waits for it, and how many can run at once.
type Pool[Item, Result] = tuple[Callable[[Item], Callable[[], Result]], int]

_PATIENCE_S = 10


def _connected(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--scheduler needs Dask: pip install "sequoia-proc[cluster]"') from None
    connect: Any = Client
    try:
        client = connect(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`, and give "
            "the address that it prints."
        ) from error
    return client


@contextmanager
def on_cluster[Item, Result](
    task: Callable[[Item], Result], address: str
) -> Iterator[Pool[Item, Result]]:
    with _connected(address) as client:
        from distributed import KilledWorker

        def version() -> str | None:
            from importlib import import_module, util

            found = util.find_spec("sequoia_proc") and import_module("sequoia_proc.version")
            return getattr(found, "__version__", None)

        try:
            client.wait_for_workers(1, _PATIENCE_S)
        except TimeoutError:
            raise InputError(
                f"{address} has no workers. Start some: dask worker {address}"
            ) from None
        if set(client.run(version).values()) != {__version__}:
            raise InputError(f"Install sequoia-proc {__version__} on every worker of {address}.")
        client.run(cv2.setNumThreads, 1)  # as on our own threads, and so with the same results
        # The plan travels once. As a task, not as data, it outlives a worker that dies.
        shipped = client.submit(lambda: task, key=f"plan-{uuid4().hex}")

        def submit(item: Item) -> Callable[[], Result]:
            future = client.submit(lambda run: run(item), shipped, key=f"item-{uuid4().hex}")
            wait: Callable[[], Result] = future.result
            return wait

        try:
            yield submit, sum(client.nthreads().values())
        except KilledWorker as error:
            raise InputError(
                f"Workers of {address} keep dying. Give each thread 1 GB of memory, and run again."
            ) from error
