"""`run`: from cards to a trial's results, by the other commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from sequoia_proc.constants import PathLike, Paths
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import as_paths
from sequoia_proc.jobs.mosaic import MosaicResult, mosaic
from sequoia_proc.jobs.plots import PlotsResult, plot_outlines
from sequoia_proc.jobs.plots import plots as measure
from sequoia_proc.jobs.process import NOTHING_TO_DO, RunResult, ndvi
from sequoia_proc.pipeline.options import FlightOptions, Settings
from sequoia_proc.pipeline.survey import holds_raw_frames
from sequoia_proc.runs.fingerprints import stamps_under
from sequoia_proc.runs.records import RECORD_NAME, read_record, relocated
from sequoia_proc.sources.finding import MAPS


@dataclass(frozen=True)
class SeasonResult:
    """What each command returned. Photos need no `ndvi`, and give `maps` for each folder."""

    output: Path
    ndvi: RunResult | None
    maps: Sequence[MosaicResult]
    stages: Sequence[Path]
    plots: PlotsResult | None
    left_out: Sequence[str]
    notes: Sequence[str]


def run(
    flights: Paths,
    output: PathLike = "results",
    *,
    plots: PathLike | None = None,
    join: PathLike | None = None,
    buffer: float = 0.0,
    model: PathLike | None = None,
    **options: Unpack[FlightOptions],
) -> SeasonResult:
    """Take cards to maps, and on to plots, curves and stages. Run again, it does only what is new.

    Args:
        flights: A folder of raw frames or of photos, searched in depth, or several.
        output: The folder that gets `ndvi`, `maps`, `stages`, `plots.csv` and the season's page.
        plots: A file of the plots' outlines, such as `grid` writes.
        join: A field book, whose columns are added to the tables.
        buffer: Shrink each plot by so many metres.
        model: The folder of a model from `classify train`, for a stage map of each date.
        **options: See `FlightOptions`.

    Returns:
        The result of each command. The maps of earlier runs into `output` count in `plots` too.

    Raises:
        CalibrationError: If no flight can be calibrated as asked.
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    folder, settings, sources = Path(output), Settings(**options), as_paths(flights)
    if (join or buffer) and not plots:
        raise InputError("--join and --buffer are for plots. Give their outlines with --plots.")
    if plots:  # a mistake here should not show only after the long work
        plot_outlines(Path(plots), buffer, join)
    frames = ndvi(sources, folder / "ndvi", **options) if holds_raw_frames(sources) else None
    maps = [
        mosaic(
            source,
            folder / MAPS,
            compress=settings.compress,
            force=settings.force,
            workers=settings.workers,
            scheduler=settings.scheduler,
        )
        for source in ([frames.output] if frames else sources)
    ]
    notes = [note for flight in (frames.flights if frames else ()) for note in flight.notes]
    left_out = [why for flight in (frames.flights if frames else ()) for why in flight.failures]
    every = sorted((folder / MAPS).glob("*.tif"))
    stages = [folder / "stages" / path.stem for path in every] if model else []
    for path, staged in zip(every, stages, strict=False):
        notes += _predict(path, staged, Path(model or ""), settings.force)
    table = None
    if plots:
        table = measure(
            [folder / MAPS, *stages],
            plots,
            folder / "plots.csv",
            buffer=buffer,
            join=join,
            index=None if frames else "gcc",
            force=settings.force,
            workers=settings.workers,
        )
    elif (folder / "plots.csv").exists():
        notes.append(f"{folder / 'plots.csv'} was not renewed. Give --plots again for that.")
    for result in filter(None, (frames, *maps, table)):
        notes += result.notes
        left_out += result.left_out
    notes = [note for note in notes if note != NOTHING_TO_DO]
    return SeasonResult(folder, frames, maps, stages, table, left_out, notes)


def _predict(source: Path, output: Path, model: Path, force: bool) -> Sequence[str]:
    """`classify predict`, unless its results are newer than the map and the model. Returns
    notes."""
    import classify  # the one place where this package calls the other

    record = read_record(output)
    if (
        record
        and record["complete"]
        and relocated(record["model"], record, output) == model.resolve()
    ):
        newest = max(modified for *_, modified in stamps_under(source, model))
        if (output / RECORD_NAME).stat().st_mtime_ns > newest:
            return ()
    return classify.predict(source, output, model=model, force=force).notes
