"""`plots`: statistics of each plot, from one map or a season of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sequoia_proc.constants import BandNames, PathLike, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.fields.map_dates import map_dates
from sequoia_proc.fields.statistics import VALUE_COLUMNS, Row, measure_plots
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import as_paths, significant, write_csv
from sequoia_proc.io.outlines import Boundaries, read_boundaries
from sequoia_proc.io.raster import LIMITS
from sequoia_proc.report.plots import write_plots_page
from sequoia_proc.runs.fingerprints import step_key
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import open_output
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.maps import labels_of, open_maps
from sequoia_proc.sources.opening import Opened, notes_on

_NAMING = ("plot", "map", "date", "band")
_EXTENT = ("valid_share", "pixels", "area_m2", "limits")


@dataclass(frozen=True)
class PlotsResult:
    """`rows` are those of the table at `output`: one for each map, plot and band."""

    output: Path
    page: Path
    maps: int
    plots: int
    rows: Sequence[Row]
    left_out: Sequence[str]
    notes: Sequence[str]


def plots(
    maps: Paths,
    boundaries: PathLike,
    output: PathLike = "plots.csv",
    *,
    cover_above: float | None = None,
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
        output: The CSV file to write. A page goes beside it.
        cover_above: The value above which a pixel counts as vegetation; 0.4 for NDVI.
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
    table, outlines = Path(output), read_boundaries(Path(boundaries))
    if table.suffix.lower() != ".csv":
        raise InputError(f"-o {table}: the output is a table. Give a name that ends in .csv.")
    lineage = Lineage()
    listings = [find_sources(path, lineage, stage_maps=True) for path in as_paths(maps)]
    placed, faults = open_maps(listings, Decoding.of(scale, offset, nodata, bands))
    dates, notes = map_dates(placed)
    placed.sort(key=lambda image: dates[image.source])
    names, areas = outlines.names(), outlines.areas_m2()
    rows: list[Row] = []
    for image, label in zip(placed, labels_of(placed), strict=True):
        try:
            measured = measure_plots(image, outlines, cover_above, workers)
        except FrameError as error:
            faults.append(str(error))
            continue
        about = {"map": label, "date": dates[image.source]}
        for name, area, found in zip(names, areas, measured, strict=True):
            rows += [{"plot": name, **about, **row, "area_m2": area} for row in found]
    if not any(row["pixels"] for row in rows):
        raise InputError(
            faults[0]
            if faults and not rows
            else f"No plot of {boundaries} lies on {placed[0].source.path}. Check that both show "
            "the same field, and their coordinate systems."
        )
    columns, rows = _with_attributes(rows, outlines)
    notes = [*outlines.notes, *_doubts(rows, placed), *notes, *notes_on(placed)]
    notes += [note for listing in listings for note in listing.notes]
    page, paths = table.with_suffix(".html"), [image.source.path for image in placed]
    record_name, files = f".{table.stem}.json", [table.name, page.name]
    with open_output(table.parent, "plots", {"maps": paths}, force=force, name=record_name) as out:
        origins, key = lineage.origins(paths, out.earlier_steps), step_key(columns, rows, notes)
        if not out.finished(key, origins):
            out.prepare(files, origins)
            write_csv(out.staged(table.name), columns, rows)
            write_plots_page(out.staged(page.name), rows, notes)
            out.add(key, files, origins=origins)
        out.commit()
    faults = [*dict.fromkeys(faults)]
    return PlotsResult(table, page, len(placed), len(names), rows, faults, [*notes, *out.notes])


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


def _with_attributes(rows: Sequence[Row], outlines: Boundaries) -> tuple[list[str], list[Row]]:
    present = dict.fromkeys(name for row in rows for name in row)
    measured = [name for name in VALUE_COLUMNS if name in present]
    measured += [name for name in present if name not in (*_NAMING, *VALUE_COLUMNS, *_EXTENT)]
    attributes = outlines.table("plot", [*_NAMING, *measured, *_EXTENT])
    columns = ["plot", *next(iter(attributes.values())), *_NAMING[1:], *measured, *_EXTENT]
    return columns, [
        {name: significant(v) if isinstance(v, float) else v for name, v in row.items()}
        | attributes[row["plot"]]
        for row in rows
    ]
