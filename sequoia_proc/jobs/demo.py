"""`demo`: a small synthetic season, and the whole job run on it."""

from dataclasses import dataclass
from pathlib import Path

from sequoia_proc.choices import PathLike
from sequoia_proc.files import write_csv
from sequoia_proc.jobs.process import RunResult, ndvi
from sequoia_proc.jobs.tile import TileResult, tile
from sequoia_proc.records import recorded
from sequoia_proc.synthetic.season import Season

CARD = "flight_dir"


@dataclass(frozen=True)
class DemoResult:
    folder: Path
    ndvi: RunResult
    patches: TileResult


def demo(output: PathLike = "demo", *, seed: int = 0) -> DemoResult:
    """Write a season of raw Sequoia frames to `output/flight_dir`, and process it in `output`."""
    folder, season = Path(output), Season(seed)
    files = [f"{CARD}/{name}" for name in season.file_names()]
    with recorded(folder, "demo", files, {"seed": seed}):
        season.write(folder / CARD)
    frames = ndvi(folder / CARD, folder / "ndvi")
    patches = tile(frames.output, folder / "patches")
    if not (labels := patches.output / "labels.csv").exists():
        rows = [{"flight": name, "stage": stage} for name, stage in season.stages().items()]
        write_csv(labels, ("flight", "stage"), rows)
    return DemoResult(folder, frames, patches)
