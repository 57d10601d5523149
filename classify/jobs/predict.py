"""`predict`: the stage of every patch or photo, and of every image and flight."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from classify.data.labels import find_table, require_column, with_columns
from classify.data.loading import Windows, load
from classify.data.samples import Samples
from classify.data.stages import UNKNOWN
from classify.model.card import (
    DEFAULT_MODEL,
    DEMO_MODEL,
    ModelCard,
    differences,
    is_synthetic,
    open_model,
    read_model_card,
    require_fit,
)
from classify.model.loaded import load_model
from classify.model.predictions import TABLE_NAME, prediction_table, summarised, write_frame
from classify.report.pictures import draw_stages, staged_rasters, write_stage_map
from classify.report.predictions import (
    PAGE_NAME,
    TO_SCORE_NAME,
    worth_scoring,
    write_predictions_page,
)
from classify.report.zones import ZONE, ZONES_NAME, Zones
from classify.season import series as season
from classify.season.entries import entry_table
from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.tables import column_name, read_table
from sequoia_proc.runs.batch import run_batch
from sequoia_proc.runs.output import replacing, require_writable
from sequoia_proc.runs.records import Record, command_line
from sequoia_proc.sources.finding import PREDICTIONS

SUMMARY_NAME = "summary.csv"
_NOTABLE_SHARE = 0.15


@dataclass(frozen=True, eq=False)
class PredictResult:
    """The two tables that were written to `output`."""

    output: Path
    model: Path
    predictions: pd.DataFrame
    summary: pd.DataFrame
    left_out: Sequence[str]
    notes: Sequence[str]


def predict(
    data: PathLike,
    output: PathLike = "predictions",
    *,
    model: PathLike = DEFAULT_MODEL,
    by: str = "flight",
    series: str | None = None,
    zones: PathLike | None = None,
    labels: PathLike | None = None,
    window: float | None = None,
    pictures: bool = True,
    bands: BandNames = None,
    force: bool = False,
) -> PredictResult:
    """Tell the stage of patches, rasters or photos. It needs no PyTorch.

    Args:
        data: A patch store, an image, or a folder of rasters or photos.
        output: The folder that gets the tables and pictures.
        model: The model's folder.
        by: What the summary groups by: `flight`, `folder`, or a column of the labels.
        series: A column, such as `plot`, whose values are each followed through their dates.
        zones: A file of outlines, to get the stage of each on each date.
        labels: A table with further columns. By default, `labels.csv` in `data`.
        window: For a photo model on a colour map, the width in metres of the ground that it takes
            in at a time. By default, that of its training photos.
        pictures: Draw the stages over each raster.
        bands: The names of the bands of other programs' rasters that do not state them.
        force: Also replace results that you have changed, or that cannot be made again.

    Returns:
        The table of samples, and its summary.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    data, output = Path(data), Path(output)
    require_writable(output, PREDICTIONS, [TABLE_NAME, SUMMARY_NAME], force)
    outlines = read_boundaries(Path(zones)) if zones else None
    folder, card, samples = model_and_samples(Path(model), data, bands, window)
    if labels or series or zones or by not in ("flight", "folder"):
        samples = _with_table(samples, data, labels, [by, series or by])
    zoned = outlines and Zones.of(samples, outlines)
    samples = zoned.marked(samples) if zoned else samples
    grouping, answers = _grouping(samples, by), load_model(folder).answers(samples)
    if series:
        series = require_column(samples, series, "--series")
        # What lies outside every zone is in no series, and keeps its own answer.
        followed = (samples.table[series] != "").to_numpy() | (series != ZONE or not zoned)
        answers, entries = card.followed(answers, samples.table, series, followed)
    table, why = prediction_table(samples, answers, card.stages), differences(card, samples.table)
    table = table.join(samples.table[[name for name in (ZONE, "plot") if name in samples.table]])
    levels = [("image", [table["path"]]), (column_name(by), [grouping])]
    summary = pd.concat(
        [summarised(table, card.stages, *level, why) for level in levels], ignore_index=True
    )
    rasters = staged_rasters(table, card.stages) if pictures else {}
    names = [f"{stem}{suffix}" for stem in rasters for suffix in (".jpg", ".tif")]
    names += [season.ENTRIES_NAME, season.PAGE_NAME] * bool(series) + [ZONES_NAME] * bool(zones)
    notes = list(samples.notes)
    if (unknown := 1 - answers.familiar.mean()) > _NOTABLE_SHARE:
        cause = why[~answers.familiar].max() or "no crop, or another one, perhaps"
        notes.append(
            f"{unknown:.0%} of the samples are unlike the training data ({cause}). Label a few "
            f"images and adapt the model: classify train {data} --from-model {folder} -o adapted"
        )

    def draw(stem: str) -> None:
        staged = rasters[stem]
        layer, side = (
            samples.source_of(staged.first_row).layer,
            samples.source_side(staged.first_row),
        )
        draw_stages(staging / f"{stem}.jpg", layer, staged, side, card.stages)
        write_stage_map(staging / f"{stem}.tif", layer, staged, side, card.stages)

    details: Record = {
        "data": data.resolve(),
        "model": folder.resolve(),
        "stages": card.stages.names,
    }
    details["settings"] = {"by": by, "series": series, "zones": zones, "labels": labels}
    words = ["classify", "predict", data, "-o", output]
    options = details["settings"] | {
        "model": str(model),
        "bands": bands,
        "pictures": pictures,
        "window": window,
    }
    command = command_line(words, options, predict.__kwdefaults__ or {})
    names += [TABLE_NAME, SUMMARY_NAME, PAGE_NAME, TO_SCORE_NAME]
    place = next(
        (column for column in (series, ZONE, "plot") if column and column in samples.table), None
    )
    chosen = worth_scoring(answers, samples.table[place or "path"])
    if folder == DEMO_MODEL:
        notes.append("This is the demo's model, which knows only synthetic fields.")
    with replacing(output, PREDICTIONS, names, details, samples.made_from, command, force) as out:
        staging = out.staging
        write_frame(staging / TABLE_NAME, table)
        write_frame(staging / SUMMARY_NAME, summary)
        write_frame(staging / TO_SCORE_NAME, table.iloc[chosen])
        groups = samples.table[place] if place else grouping
        write_predictions_page(
            staging / PAGE_NAME, samples, table, groups, chosen, why, card.stages, notes
        )
        if zoned:
            write_frame(staging / ZONES_NAME, zoned.summary(table, card.stages, why))
        if series:
            followed_table, names_of = table[followed], samples.table[series][followed]
            dates = entry_table(entries, card.stages, card.entry_temperature)
            refused = (followed_table["stage"] == UNKNOWN).groupby(names_of.astype(str)).mean()
            dates["unknown_share"] = dates["series"].map(refused)
            write_frame(staging / season.ENTRIES_NAME, dates)
            season.write_season_page(
                staging / season.PAGE_NAME, followed_table, names_of, dates, card.stages
            )
        faults = [f for f in run_batch(draw, list(rasters), "Drawing") if isinstance(f, FrameError)]
    notes += out.notes
    if faults:
        notes.append(f"{len(faults)} picture(s) could not be drawn. {faults[0]}")
    return PredictResult(output, folder, table, summary, samples.left_out, notes)


def model_and_samples(
    folder: Path, data: Path, bands: BandNames, window: float | None = None
) -> tuple[Path, ModelCard, Samples]:
    """With no model at hand, synthetic data gets the demo's model and real data gets none."""
    if folder == Path(DEFAULT_MODEL) and not folder.exists():
        samples = load(data, crop="full", bands=bands)
        if (
            is_synthetic(samples)
            and samples.input_spec == (card := read_model_card(DEMO_MODEL)).input_spec
        ):
            return DEMO_MODEL, card, samples
    card = open_model(folder, data)
    spec, sizes = card.input_spec, card.about["size_m"]
    windows = Windows(window or (sizes and sum(sizes) / 2), spec.side) if spec.is_photo else None
    samples = load(data, spec.patch_side, "full", bands, windows)
    require_fit(card, samples, folder, data)
    return folder, card, samples


def _with_table(
    samples: Samples, data: Path, labels: PathLike | None, wanted: Sequence[str]
) -> Samples:
    path = find_table(data, Path(labels) if labels else None)
    lacking = {column_name(name) for name in wanted} - {*samples.table, "folder", ZONE}
    try:
        header = (*lacking, "stage", "path", "flight")
        return with_columns(samples, read_table(path, *header)) if path else samples
    except InputError as error:
        if labels or lacking:
            raise
        return replace(samples, notes=[*samples.notes, f"The labels were not used. {error}"])


def _grouping(samples: Samples, by: str) -> pd.Series:
    paths = samples.table["path"]
    if by == "folder":
        return paths.map({path: str(Path(path).parent) for path in paths.unique()})
    return samples.table[require_column(samples, by, "--by")].astype(str).fillna("")
