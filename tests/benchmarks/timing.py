"""Timing a command beside its floor, in the same run."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from support import SHARED

BIN = Path(sys.executable).parent


def tool(name, *arguments):
    return [sys.executable, SHARED / "tools" / f"{name}.py", *arguments]


def script(name, *arguments):
    return [sys.executable, Path(__file__).with_name(f"{name}.py"), *arguments]


def product(*arguments):
    return [BIN / "sequoia-proc", *arguments]


def classify(*arguments):
    return [BIN / "classify", *arguments]


def python(statement):
    return [sys.executable, "-c", statement]


def measure(command):
    """Wall seconds and peak resident megabytes of one command."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode in (0, 3), command
    return time.perf_counter() - start, peak / 1e6


def compare(label, command, floor=None, *, out, repeats=3):
    """Print the median time and the median ratio. Both commands write under `out`."""
    times, floors, peaks = [], [], []
    for _ in range(repeats):
        if floor:
            shutil.rmtree(out, ignore_errors=True)
            floors.append(measure(floor)[0])
        shutil.rmtree(out, ignore_errors=True)
        seconds, peak = measure(command)
        times.append(seconds)
        peaks.append(peak)
    line = f"{label}: {median(times):.2f} s, {max(peaks):.0f} MB"
    if floor:
        ratios = [own / other for own, other in zip(times, floors, strict=True)]
        line += f", {median(ratios):.2f} times its floor ({min(ratios):.2f} to {max(ratios):.2f})"
    print(line, flush=True)
    return median(times)


def run_sections(sections):
    """Run the sections named on the command line, or all, each in a folder of its own."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{section.__name__}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                section(Path(folder))
