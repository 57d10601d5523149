"""`plots`: statistics of each plot, from one map or a season of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sequoia_proc.constants import BandNames, PathLike, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.fields.crops import write_crops
from sequoia_proc.fields.field_book import FieldBook
from sequoia_proc.fields.map_dates import map_dates
from sequoia_proc.fields.season_table import season_rows
from sequoia_proc.fields.statistics import VALUE_COLUMNS, Measuring, Row, measure_plots
from sequoia_proc.indices import find_indices
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import as_paths, significant, write_csv
from sequoia_proc.io.outline_files import write_outlines
from sequoia_proc.io.outlines import Boundaries, read_boundaries
from sequoia_proc.io.raster import LIMITS
from sequoia_proc.report.methods import methods
from sequoia_proc.report.plots import write_plots_page
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import Output, open_output
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.maps import labels_of, open_maps
from sequoia_proc.sources.opening import Opened, notes_on
from sequoia_proc.sources.stacks import stacked

_NAMING = ("plot", "map", "date", "band")
_EXTENT = ("valid_share", "pixels", "area_m2", "limits")


@dataclass(frozen=True)
class PlotsResult:
    """`rows` are those of the table at `output`: one for each map, plot and band.

    With enough dates, `season` has the rows of `season_table`: one for each plot and index.
    """

    output: Path
    page: Path
    maps: int
    plots: int
    rows: Sequence[Row]
    left_out: Sequence[str]
    notes: Sequence[str]
    season_table: Path | None = None
    season: Sequence[Row] = ()


def plots(
    maps: Paths,
    boundaries: PathLike,
    output: PathLike = "plots.csv",
    *,
    buffer: float = 0.0,
    index: str | Sequence[str] | None = None,
    join: PathLike | None = None,
    crops: PathLike | None = None,
    cover_above: float | None = None,
    soil_below: float | None = None,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    force: bool = False,
    workers: int | None = None,
) -> PlotsResult:
    """Measure every plot on every map, stage maps included.

    Args:
        maps: Georeferenced TIFFs, or folders of them.
        boundaries: A GeoJSON, GeoPackage, Shapefile or KML file of the plots.
        output: A CSV file, or a `.gpkg` or `.geojson` that keeps the outlines. A page goes beside
            it, and with five dates or more, `season.csv`.
        buffer: Shrink each plot by so many metres.
        index: Measure these indices of stacks or colour maps, in place of their bands.
        join: A field book, whose columns are added by its `plot` column.
        crops: A folder that gets each plot's own raster from each map.
        cover_above: The value above which a pixel counts as vegetation; 0.4 for NDVI.
        soil_below: The index below which a pixel is left out of `canopy_mean`. By default it is
            found from each map.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many images to work on at a time. By default, one for each core.

    Returns:
        The table's rows: one for each map, plot and band.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    table, outlines = Path(output), plot_outlines(Path(boundaries), buffer, join)
    if (
        table.suffix.lower() not in (".csv", ".gpkg", ".geojson")
        or table.resolve() == outlines.path.resolve()
    ):
        raise InputError(
            f"-o {table}: give a name of its own that ends in .csv, .gpkg or .geojson."
        )
    lineage, asked = (
        Lineage(),
        Measuring(cover_above, soil_below, find_indices(index) if index else ()),
    )
    skip = [Path(crops)] if crops else []
    listings = [find_sources(path, lineage, skip=skip, stage_maps=True) for path in as_paths(maps)]
    placed, faults = open_maps(listings, Decoding.of(scale, offset, nodata, bands))
    paths = [image.source.path for image in placed]
    placed = [image for image, _ in stacked(placed)] if index else placed
    dates, notes = map_dates(placed)
    placed.sort(key=lambda image: dates[image.source])
    labels, names, areas = labels_of(placed), outlines.names(), outlines.areas_m2()
    rows, used = list[Row](), list[tuple[str, Opened]]()
    for image, label in zip(placed, labels, strict=True):
        try:
            measured = measure_plots(image, outlines, asked, workers)
        except FrameError as error:
            faults.append(str(error))
            continue
        about = {"map": label, "date": dates[image.source]}
        used.append((label, image))
        for name, area, found in zip(names, areas, measured, strict=True):
            rows += [{"plot": name, **about, **row, "area_m2": area} for row in found]
    if not any(row["pixels"] for row in rows):
        raise InputError(
            faults[0]
            if faults and not rows
            else f"No plot of {boundaries} lies on {placed[0].source.path}. Check that both show "
            "the same field, and their coordinate systems."
        )
    season, on_curves = season_rows(rows)
    rows, season = (
        _with_attributes(rows, _columns(rows), outlines),
        _with_attributes(season, [*season[0]] if season else [], outlines),
    )
    notes = [*outlines.notes, *_doubts(rows, placed), *on_curves, *notes, *notes_on(placed)]
    notes += [note for listing in listings for note in listing.notes]
    page, record_name = table.with_suffix(".html"), f".{table.stem}.json"
    with open_output(table.parent, "plots", {"maps": paths}, force=force, name=record_name) as out:
        beside = _season_table(table, out) if season else None
        files = [table.name, page.name, *([beside.name] if beside else [])]
        origins = lineage.origins(paths, out.earlier_steps)
        if not out.finished(key := step_key(files, rows, notes, outlines.shapes), origins):
            out.prepare(files, origins)
            _write_table(out.staged(table.name), rows, outlines)
            if beside:
                _write_table(out.staged(beside.name), season, outlines)
            shown = {label: image for label, image in used if not image.layer.provenance.stages}
            paragraph = methods([image for _, image in used], rows, buffer, bool(season))
            write_plots_page(out.staged(page.name), shown, outlines, rows, season, notes, paragraph)
            out.add(key, files, origins=origins)
        out.commit()
    notes += [*out.notes, *(write_crops(Path(crops), used, outlines, force) if crops else ())]
    faults = [*dict.fromkeys(faults)]
    return PlotsResult(table, page, len(placed), len(names), rows, faults, notes, beside, season)


def plot_outlines(path: Path, buffer: float, join: PathLike | None) -> Boundaries:
    if not buffer >= 0:
        raise InputError("--buffer is how many metres to shrink each plot by. Give 0 or more.")
    outlines = read_boundaries(path)
    outlines = outlines.shrunk(buffer) if buffer else outlines
    return FieldBook.read(Path(join)).joined_to(outlines) if join else outlines


def _season_table(table: Path, output: Output) -> Path:
    """`season.csv`, unless that name belongs to another table."""
    plain, ours = table.with_name("season.csv"), (output.earlier or {}).get("files", ())
    is_free = plain != table and (plain.name in ours or not plain.exists())
    return plain if is_free else table.with_name(f"{table.stem}-season.csv")


def _write_table(path: Path, rows: Sequence[Row], outlines: Boundaries) -> None:
    if path.suffix.lower() == ".csv":
        return write_csv(path, [*rows[0]], rows)
    shapes = dict(zip(outlines.names(), outlines.shapes, strict=True))
    return write_outlines(path, np.array([shapes[row["plot"]] for row in rows]), outlines.crs, rows)


def _doubts(rows: Sequence[Row], maps: Sequence[Opened]) -> list[str]:
    def lacking(column: str) -> list[str]:
        seen = {row[column] for row in rows if row["pixels"]}
        return [name for name in dict.fromkeys(row[column] for row in rows) if name not in seen]

    notes = []
    if empty := lacking("plot"):
        notes.append(f"{len(empty)} plot(s) hold no pixel of any map, such as {empty[0]}.")
    if missed := lacking("map"):
        notes.append(f"{len(missed)} map(s) show none of the plots, such as {missed[0]}.")
    if unnamed := [row["map"] for row in rows if row["band"] == "band1"]:
        notes.append(f"{unnamed[0]} does not say what it holds. --bands names its band(s).")
    if len({image.layer.provenance.calibration for image in maps} - {None}) > 1:
        notes.append("The maps were calibrated in different ways, so compare dates with care.")
    anchors = {image.layer.provenance.aligned_to for image in maps}
    if len(anchors - {None}) > 1 or (None in anchors and len({row["date"] for row in rows}) > 1):
        notes.append(
            "The maps have no common reference, and may lie metres apart. See: sequoia-proc align"
        )
    for word, meaning in LIMITS.items():
        if limited := dict.fromkeys(row["map"] for row in rows if word in row["limits"]):
            notes.append(f"{', '.join(limited)}: {meaning}")
    return notes


def _columns(rows: Sequence[Row]) -> list[str]:
    present = dict.fromkeys(name for row in rows for name in row)
    measured = [name for name in VALUE_COLUMNS if name in present]
    measured += [name for name in present if name not in (*_NAMING, *VALUE_COLUMNS, *_EXTENT)]
    return [*_NAMING, *measured, *_EXTENT]


def _with_attributes(
    rows: Sequence[Row], columns: Sequence[str], outlines: Boundaries
) -> list[Row]:
    """With each plot's attributes after its name, and then all these columns."""
    attributes = outlines.table("plot", columns)
    return [
        {"plot": row["plot"]}
        | attributes[row["plot"]]
        | {name: significant(v) if isinstance(v := row.get(name), float) else v for name in columns}
        for row in rows
    ]
