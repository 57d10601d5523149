"""`demo`: a small synthetic season, and the whole job run on it."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import LABELS_NAME
from sequoia_proc.jobs.mosaic import MosaicResult, mosaic
from sequoia_proc.jobs.plots import PlotsResult, plots
from sequoia_proc.jobs.process import RunResult, ndvi
from sequoia_proc.jobs.tile import TileResult, tile
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.output import open_output
from sequoia_proc.synthetic.season import Season

CARD, OUTLINES, STAGE_MAPS = "flight_dir", "plots.geojson", "stages"


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    ndvi: RunResult
    patches: TileResult
    maps: MosaicResult
    plots: PlotsResult
    stage_maps: Path


def demo(output: PathLike = "demo", *, seed: int = 0) -> DemoResult:
    """Write a small synthetic season of raw Sequoia frames, and run the whole job on it.

    Args:
        output: The folder that gets the frames, in `flight_dir`, and all results.
        seed: Another seed gives another field.

    Returns:
        The result of each command.

    Raises:
        OutputError: If the output cannot be written.
    """
    folder, season = Path(output), Season(seed)
    files = [OUTLINES, *(f"{CARD}/{name}" for name in season.file_names())]
    with open_output(folder, "demo", {"seed": seed}) as out:
        if not out.finished(key := step_key(seed)):
            out.prepare(files)
            season.write(out.staged(CARD))
            season.write_plots(out.staged(OUTLINES))
            out.add(key, files)
        out.commit()
    frames = ndvi(folder / CARD, folder / "ndvi")
    patches = tile(frames.output, folder / "patches")
    if not (labels := patches.output / LABELS_NAME).exists():
        season.write_labels(labels, "flight")
    maps = mosaic(frames.output, folder / "maps")
    stages = _stage_maps(maps.output, folder / STAGE_MAPS)
    table = plots([maps.output, stages], folder / OUTLINES, folder / "plots.csv")
    return DemoResult(folder, frames, patches, maps, table, stages)


def _stage_maps(maps: Path, output: Path) -> Path:
    """By the other program, as a user would run it: this package does not import that one."""
    command = [sys.executable, "-m", "classify", "predict", ".", "-o", str(output.resolve())]
    # In the maps' folder, no model of the user's can stand in for the demo's.
    done = subprocess.run(command, cwd=maps, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise InputError(done.stderr.strip().removeprefix("Error: "))
    return output / "pictures"
