"""`plots`: statistics of each plot, from one map or a season of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from sequoia_proc.constants import NDVI_COVER, PathLike, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.fields.statistics import VALUE_COLUMNS, Outline, Row, band_rows, stage_row
from sequoia_proc.io.files import as_paths, write_csv
from sequoia_proc.io.foreign import Decoding
from sequoia_proc.io.outlines import Boundaries, read_boundaries
from sequoia_proc.report.plots import write_plots_page
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.runs.records import recorded
from sequoia_proc.sources.finding import Opened, find_sources, open_all

_NAMING = ("plot", "map", "date", "band")
_EXTENT = ("valid_share", "pixels", "area_m2")
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?:\d{4}|\d{6})?(?!\d|m\b)")
_DAY_FIRST = re.compile(r"(?<!\d)(\d\d?)\.(\d\d?)\.(\d{4})(?!\d)")
_LONE_DIGIT = re.compile(r"(?<=\d[-_.])\d(?!\d)")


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
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    workers: int | None = None,
) -> PlotsResult:
    """Measure every outline of `boundaries` on every map, stage maps included."""
    table, outlines = Path(output), read_boundaries(Path(boundaries))
    if table.suffix.lower() != ".csv":
        raise InputError(f"-o {table}: the output is a table. Give a name that ends in .csv.")
    placed, faults = _maps(as_paths(maps), Decoding(scale, offset, nodata))
    names, areas = outlines.names(), outlines.areas_m2()
    rows: list[Row] = []
    for image, label in zip(placed, _labels(placed), strict=True):
        about = {"map": label, "date": _date(image)}
        try:
            measured = _measured(image, outlines, cover_above, workers)
        except FrameError as error:
            faults.append(str(error))
            continue
        for name, area, found in zip(names, areas, measured, strict=True):
            rows += [{"plot": name, **about, **row, "area_m2": area} for row in found]
    seen = {row["plot"] for row in rows if row["pixels"]}
    if not seen:
        raise InputError(
            faults[0]
            if faults and not rows
            else f"No plot of {boundaries} lies on {placed[0].source.path}. Check that both show "
            "the same field, and their coordinate systems."
        )
    columns, rows = _with_attributes(rows, outlines)
    page, details = table.with_suffix(".html"), {"maps": [own.source.path for own in placed]}
    with recorded(
        table.parent, "plots", [table.name, page.name], details, name=f".{table.stem}.json"
    ):
        write_csv(table, columns, rows)
        write_plots_page(page, rows)
    empty = [name for name in names if name not in seen]
    notes = list(outlines.notes)
    if empty:
        notes.append(f"{len(empty)} plot(s) hold no pixel of any map, such as {empty[0]}.")
    if len(placed) > 1 and (undated := [row["map"] for row in rows if not row["date"]]):
        notes.append(f"{undated[0]} has no date. Put one such as 2024-08-01 in each map's name.")
    if missed := sorted({row["map"] for row in rows} - {r["map"] for r in rows if r["pixels"]}):
        notes.append(f"{len(missed)} map(s) show none of the plots, such as {missed[0]}.")
    if len({own.layer.provenance.calibration for own in placed} - {None}) > 1:
        notes.append("The maps were calibrated in different ways, so compare dates with care.")
    return PlotsResult(table, page, len(placed), len(names), rows, [*dict.fromkeys(faults)], notes)


def _maps(paths: Sequence[Path], decoding: Decoding) -> tuple[list[Opened], list[str]]:
    found = {s.path: s for path in paths for s in find_sources(path, stage_maps=True)}
    opened, faults = open_all(list(found.values()), decoding)
    placed = [own for own in opened if own.layer.place and own.layer.pixel_m]
    faults += [
        f"{own.source.path} has no coordinate system of the Earth in its tags. Assign one in "
        "a GIS or, for frames, make a map first: sequoia-proc mosaic"
        for own in opened
        if not (own.layer.place and own.layer.pixel_m)
    ]
    if not placed:
        raise InputError(faults[-1])
    return sorted(placed, key=_date), faults


def _date(image: Opened) -> str:
    """Other programs' maps are dated by their names: their tags tell when they were processed."""
    for part in reversed(image.source.path.parts[-3:]):
        padded = _LONE_DIGIT.sub(r"0\g<0>", _DAY_FIRST.sub(r"\3-\2-\1", part))
        if not image.layer.provenance.date and (found := _DATE.search(padded)):
            with suppress(ValueError):
                return date(int(found[1]), int(found[3]), int(found[4])).isoformat()
    return image.layer.provenance.date or ""


def _labels(maps: Sequence[Opened]) -> list[str]:
    """Their names, or whole paths where two would give rows that are alike."""
    kinds = [(own.source.path.stem, bool(own.layer.provenance.stages)) for own in maps]
    return [
        kind[0] if kinds.count(kind) == 1 else str(own.source.path)
        for own, kind in zip(maps, kinds, strict=True)
    ]


def _measured(
    image: Opened, outlines: Boundaries, cover_above: float | None, workers: int | None
) -> list[list[Row]]:
    """The rows of each plot. A map that is damaged anywhere gives none."""
    layer, place = image.layer, image.layer.place
    assert place

    def measure(shape: object) -> list[Row]:
        outline = Outline(layer, place, shape)
        if layer.provenance.stages:
            return [stage_row(outline)]
        return band_rows(outline, cover_above, NDVI_COVER)

    shapes = list(outlines.in_crs(place.crs))
    return list(run_whole(measure, shapes, image.source.path.stem, workers))


def _with_attributes(rows: Sequence[Row], outlines: Boundaries) -> tuple[list[str], list[Row]]:
    present = dict.fromkeys(name for row in rows for name in row)
    measured = [name for name in VALUE_COLUMNS if name in present]
    measured += [name for name in present if name not in (*_NAMING, *VALUE_COLUMNS, *_EXTENT)]
    attributes = outlines.table("plot", [*_NAMING, *measured, *_EXTENT])
    columns = ["plot", *next(iter(attributes.values())), *_NAMING[1:], *measured, *_EXTENT]
    return columns, [
        {name: round(v, 6) if isinstance(v, float) else v for name, v in row.items()}
        | attributes[row["plot"]]
        for row in rows
    ]
