"""Kills, clusters and damaged headers, for the tests and for the longer runs of the benchmarks."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

from sequoia_proc.io.files import visible_files

PROGRAM = [sys.executable, "-m", "sequoia_proc"]
ODD_NUMBERS = (b"0", b"-1", b"9e9", b"-99", b"999", b"1e99", b"nan", b"inf", b"1e-99", b",", b"")


def rasters_in(folder):
    paths = visible_files(Path(folder), [".tif"]) if Path(folder).exists() else ()
    return {path.relative_to(folder): sha256(path.read_bytes()).digest() for path in paths}


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start(*arguments):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([*PROGRAM, *map(str, arguments)], **quiet)


@contextmanager
def cluster(workers=2):
    """A real scheduler and worker processes on this machine. Yields its address and the workers."""
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=0,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
        silence_logs=50,
    ) as own:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", own.scheduler_address]
        command += ["--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for _ in range(workers)]
        try:
            wait_for(lambda: len(own.scheduler.workers) == workers)
            yield own.scheduler_address, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def mutated(content, rng):
    """A camera TIFF with damage in its directory, its tags or the numbers of its XMP."""
    first = int.from_bytes(content[4:8], "little")
    span = range(first, min(len(content), first + 12_000))
    xmp = content.index(b"<x:xmpmeta"), content.index(b"</x:xmpmeta")
    changed, kind = bytearray(content), rng.randrange(4)
    if kind == 0:
        for _ in range(rng.randint(1, 4)):
            changed[rng.choice(span[:500])] = rng.choice([0, 1, 255, rng.randrange(256)])
    elif kind == 1:
        for _ in range(rng.randint(1, 8)):
            changed[rng.choice(span)] = rng.randrange(256)
    elif kind == 2:
        at = rng.choice(span[:-4])
        changed[at : at + 4] = rng.choice([b"\0\0\0\0", b"\xff\xff\xff\xff", b"\xff\xff\xff\x7f"])
    else:
        number = rng.choice([*re.compile(rb"-?\d[\d.]{2,}").finditer(content, *xmp)])
        size = len(number[0])
        changed[number.start() : number.end()] = rng.choice(ODD_NUMBERS).ljust(size)[:size]
    return bytes(changed)
