"""`grid`: the outlines of a trial's plots, from its corners."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import shapely

from sequoia_proc.arrays import Array
from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import InputError
from sequoia_proc.fields.field_book import FieldBook
from sequoia_proc.fields.plot_grid import (
    REACH_M,
    Corners,
    Fit,
    Pattern,
    fit_to_crop,
    numbered_cells,
    parse_corners,
    parse_size,
)
from sequoia_proc.io.crs import WGS84, in_crs_or_degrees
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.index_layers import as_one_band
from sequoia_proc.io.outline_files import outline_files, write_outlines
from sequoia_proc.io.raster import Layer
from sequoia_proc.mapping.grids import corners_of, covering, metric_crs, overview
from sequoia_proc.report.outlined import write_outlined
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import replacing
from sequoia_proc.sources.maps import open_map
from sequoia_proc.sources.opening import Opened

_MOST_PLOTS = 50_000
_MOST_PIXELS = 25e6
_LEAST_FOUND = 0.6
_EDGE_PX, _EDGE_SHARE = 1.5, 0.05  # what a fitted plot keeps clear of its alleys by


@dataclass(frozen=True)
class GridResult:
    """`size_m` is along the rows and across them. `not_found` are plots that show no crop."""

    output: Path
    picture: Path
    plots: Sequence[str]
    size_m: tuple[float, float]
    not_found: Sequence[str]
    notes: Sequence[str]


def grid(
    source: PathLike,
    output: PathLike = "plots.gpkg",
    *,
    corners: Corners,
    rows: int,
    columns: int,
    plot_size: str | Sequence[float] | None = None,
    field_book: PathLike | None = None,
    serpentine: bool = False,
    fit: bool = True,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    force: bool = False,
) -> GridResult:
    """Draw a trial's plots from its four corners, and fit each to the crop between the alleys.

    Args:
        source: A map on which the plots stand out, as they do with a closed canopy.
        output: A `.gpkg`, `.geojson` or `.shp` file. A picture goes beside it.
        corners: Four X,Y in the map's coordinates or as longitude and latitude, around the trial:
            the outer corner of plot 1, then that at the other end of row 1, and so on.
        rows: How many rows of plots there are.
        columns: How many plots there are in a row.
        plot_size: Width and length in metres, such as `1.5x6`. By default, the crop's, less its
            edge.
        field_book: A table whose `plot` column names the plots; see docs/trials.md.
        serpentine: Number every other row backwards.
        fit: If false, spread the plots evenly between the corners as they are given.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        force: Also replace results that you have changed, or that cannot be made again.

    Returns:
        The plots' names and size, and those in which no crop was found.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    path, files = Path(output), outline_files(Path(output))
    if min(rows, columns) < 1 or rows * columns > _MOST_PLOTS:
        raise InputError(f"--rows and --columns must give from 1 to {_MOST_PLOTS:,} plots.")
    cells = numbered_cells(rows, columns, serpentine)
    entries = FieldBook.read(Path(field_book)).laid_out(cells) if field_book else None
    image = open_map(Path(source), Lineage(), Decoding.of(scale, offset, nodata, bands))
    layer, crs = as_one_band(image.layer, image.source.path), metric_crs(image.layer)
    given = Pattern.abutting(_on_the_map(corners, image, crs), np.array([columns, rows]))
    size = None if plot_size is None else parse_size(plot_size, given)
    if fit:
        fitted = _fitted(given, layer, crs, image.source.path)
    else:
        pattern = given if size is None else replace(given, size=size)
        fitted = Fit(
            pattern, np.zeros((rows, columns, 2)), np.ones((rows, columns), bool), [True] * 2
        )
    if size is None:
        edge_m = max(_EDGE_PX * (layer.pixel_m or 0), _EDGE_SHARE * fitted.pattern.size.min())
        size = np.maximum(fitted.pattern.size - 2 * edge_m * fit, fitted.pattern.size / 2)
    named = zip(cells, entries or [{"plot": str(n + 1)} for n in range(len(cells))], strict=True)
    table = {
        (row - 1, column - 1): entry | {"row": row, "column": column}
        for (row, column), entry in named
        if entry
    }
    shapes = shapely.polygons(
        fitted.pattern.outlines(size, fitted.offsets)[*np.transpose([*table])]
    )
    names = [str(entry["plot"]) for entry in table.values()]
    not_found = [name for name, cell in zip(names, table, strict=True) if not fitted.found[cell]]
    picture, record = path.with_suffix(".png"), f".{path.name}.json"
    with replacing(
        path.parent, "outlines", [*files, picture.name], {}, force=force, name=record
    ) as out:
        write_outlines(out.staged(path.name), shapes, crs, [*table.values()])
        write_outlined(out.staged(picture.name), layer, crs, shapes, names)
    notes = [*_notes(fitted, not_found), *layer.notes, *out.notes]
    if field_book:
        notes.append(
            f"By {field_book}, the plots run {', '.join(names[:3])} and so on to {names[-1]}."
        )
    return GridResult(path, picture, names, (float(size[0]), float(size[1])), not_found, notes)


def _on_the_map(corners: Corners, image: Opened, crs: str) -> Array:
    assert image.layer.place
    places = in_crs_or_degrees(parse_corners(corners), image.layer.place.crs, crs)
    extent = shapely.Polygon(corners_of(image.layer, crs)).buffer(5 * REACH_M)
    if not shapely.contains_xy(extent, places).all():
        middles = (corners_of(image.layer, c).mean(0) for c in (image.layer.place.crs, WGS84))
        middle = " or ".join(f"{x:.8g},{y:.8g}" for x, y in middles)
        raise InputError(
            f"--corners do not all lie on {image.source.path}, whose middle is at {middle}. "
            "Give X before Y, or longitude before latitude."
        )
    return places


def _fitted(given: Pattern, layer: Layer, crs: str, path: Path) -> Fit:
    margin = 4 * REACH_M
    bounds = np.array([given.corners.min(0) - margin, given.corners.max(0) + margin])
    least_m = max(given.cell.min() / 50, np.sqrt(np.ptp(bounds, axis=0).prod() / _MOST_PIXELS))
    vigour = overview(layer, *covering(bounds, crs, max(layer.pixel_m or 0, least_m)))
    fitted, (columns, rows) = fit_to_crop(given, vigour), given.counts
    is_poor = not any(fitted.has_alleys) or fitted.found.mean() < _LEAST_FOUND
    if is_poor or not all(fitted.has_alleys):
        other_way = fit_to_crop(Pattern.abutting(given.corners, given.counts[::-1]), vigour)
        is_swapped = all(other_way.has_alleys) and other_way.found.mean() >= _LEAST_FOUND
        if is_poor or is_swapped:
            hint = f" {columns} rows of {rows} would fit." * bool(is_swapped)
            raise InputError(
                f"{path} does not show {rows} rows of {columns} plots between alleys.{hint} Check "
                "--rows, --columns and that the first two corners are the ends of row 1. Or take a "
                "date with a closed canopy, or give --no-fit."
            )
    return fitted


def _notes(fitted: Fit, not_found: Sequence[str]) -> list[str]:
    notes = [
        f"No alleys show between the {lines}, so those are spread evenly. Check --{lines}."
        for lines, has_alleys in zip(("columns", "rows"), fitted.has_alleys, strict=True)
        if not has_alleys
    ]
    listed = ", ".join(not_found[:20]) + " and more" * (len(not_found) > 20)
    return notes + [
        f"These show no clear crop, and keep their place in the pattern: {listed}."
    ] * bool(not_found)
