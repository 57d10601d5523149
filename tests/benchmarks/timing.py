"""Timing a command beside its floor, in the same run."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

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


def call(function, *arguments, **options):
    """The same job through Python, such as `call("classify.predict", data)`."""
    given = json.dumps([arguments, options], default=str)
    package = function.partition(".")[0]
    return python(f"import json, {package}; a, o = json.loads({given!r}); {function}(*a, **o)")


def measure(command):
    """Wall seconds and peak resident megabytes of one command."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode in (0, 3), command
    return time.perf_counter() - start, peak / 1e6


def compare(label, command, floor=None, function=None, *, out, repeats=3):
    """Print the median time and ratio of a command and of its function. All write under `out`."""
    runs = {"floor": floor, "function": function, "command": command}
    measured = {name: [] for name, own in runs.items() if own}
    for _ in range(repeats):
        for name, own in measured.items():
            shutil.rmtree(out, ignore_errors=True)
            own.append(measure(runs[name]))
    times = {name: np.array(own)[:, 0] for name, own in measured.items()}
    seconds, peak = np.median(times["command"]), max(own[1] for own in measured["command"])
    line = f"{label}: {seconds:.2f} s, {peak:.0f} MB"
    if floor:
        ratios = times["command"] / times["floor"]
        line += (
            f", {np.median(ratios):.2f} times its floor ({min(ratios):.2f} to {max(ratios):.2f})"
        )
    if function:
        share = np.median(times["function"] / times["command"])
        line += f"; the function {share:.2f} times the command"
    print(line, flush=True)
    return seconds, peak


def run_sections(sections):
    """Run the sections named on the command line, or all, each in a folder of its own."""
    for section in sections:
        if section.__name__ in sys.argv[1:] or len(sys.argv) == 1:
            print(f"\n{section.__name__}", flush=True)
            with tempfile.TemporaryDirectory() as folder:
                section(Path(folder))
