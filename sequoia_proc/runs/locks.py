"""One run at a time in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sequoia_proc.errors import OutputError
from sequoia_proc.io.files import writing_to
from sequoia_proc.runs.records import RECORD_NAME


@contextmanager
def locked(folder: Path, name: str = RECORD_NAME) -> Iterator[None]:
    """Keep other runs out of a folder. The system lifts the lock if this one is killed.

    The folder is made if need be, and removed again if the block leaves it empty.
    """
    from filelock import FileLock, Timeout

    path = folder.resolve() / f".{name.lstrip('.')}.lock"
    lock = FileLock(path, blocking=False, is_singleton=True)
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise OutputError(
                f"Another run is writing to {folder}. Wait for it to end, or choose another "
                "folder with -o."
            ) from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            if not lock.is_locked and [*path.parent.iterdir()] == [path]:
                path.unlink()
                folder.rmdir()
