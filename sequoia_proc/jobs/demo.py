"""`demo`: a small synthetic trial, and the whole job run on it."""

from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from sequoia_proc.constants import PathLike
from sequoia_proc.io.files import LABELS_NAME
from sequoia_proc.jobs.mosaic import MosaicResult
from sequoia_proc.jobs.plots import PlotsResult
from sequoia_proc.jobs.process import RunResult
from sequoia_proc.jobs.run import run
from sequoia_proc.jobs.tile import TileResult, tile
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.output import open_output
from sequoia_proc.synthetic.season import Season

CARD, OUTLINES, FIELD_BOOK = "flight_dir", "plots.geojson", "field_book.csv"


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
    files = [OUTLINES, FIELD_BOOK, *(f"{CARD}/{name}" for name in season.file_names())]
    with open_output(folder, "demo", {"seed": seed}) as out:
        if not out.finished(key := step_key(seed)):
            out.prepare(files)
            season.write(out.staged(CARD))
            season.write_plots(out.staged(OUTLINES))
            season.write_field_book(out.staged(FIELD_BOOK))
            out.add(key, files)
        out.commit()
    model = Path(str(resources.files("classify") / "demo_model"))
    made = run(
        folder / CARD, folder, plots=folder / OUTLINES, join=folder / FIELD_BOOK, model=model
    )
    assert made.ndvi
    assert made.plots
    patches = tile(made.ndvi.output, folder / "patches")
    if not (labels := patches.output / LABELS_NAME).exists():
        season.write_labels(labels, "flight")
    return DemoResult(folder, made.ndvi, patches, made.maps[0], made.plots, folder / "stages")
