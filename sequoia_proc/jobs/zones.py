"""`zones`: management zones from a map, and a prescription for them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sequoia_proc.constants import BandNames, PathLike
from sequoia_proc.errors import InputError
from sequoia_proc.fields.management_zones import CELLS_PER_WIDTH, management_zones
from sequoia_proc.fields.statistics import Row
from sequoia_proc.io.crs import WGS84
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import significant
from sequoia_proc.io.index_layers import as_one_band
from sequoia_proc.io.outline_files import moved_shapes, outline_files, write_outlines
from sequoia_proc.io.outlines import read_boundaries
from sequoia_proc.io.raster import LIMITS, Layer, Raster
from sequoia_proc.mapping.grids import corners_of, covering, metric_crs, overview
from sequoia_proc.report.outlined import write_outlined
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.runs.output import replacing
from sequoia_proc.sources.maps import open_map

_LEAST_COUNT, _MOST_COUNT = 2, 7
_MOST_CELLS = 25e6
_LEAST_STEP = 0.03
_UNTRIED = "The prescription has not been tried on any machine's terminal. Check it there first."


@dataclass(frozen=True)
class ZonesResult:
    """`zones` has a row for each: `zone`, `area_ha`, `mean` and, with rates, `rate` and
    `amount`."""

    output: Path
    picture: Path
    band: str
    zones: Sequence[Row]
    prescription: Path | None
    total: float | None
    notes: Sequence[str]


def zones(
    source: PathLike,
    output: PathLike = "zones.gpkg",
    *,
    boundary: PathLike | None = None,
    count: int | None = None,
    rates: str | Sequence[float] | None = None,
    width: float = 10.0,
    index: str | None = None,
    bands: BandNames = None,
    scale: float | None = None,
    offset: float = 0.0,
    nodata: float | None = None,
    force: bool = False,
) -> ZonesResult:
    """Split a field into management zones, numbered from the lowest value.

    Args:
        source: A map. Of a stack it takes NDVI, and of a colour map ExG.
        output: A `.gpkg`, `.geojson` or `.shp` file. A picture goes beside it.
        boundary: The field's outline. By default, all that the map shows.
        count: From 2 to 7. By default, as many as there are `rates`, or else 3.
        rates: An amount per hectare for each zone, from the lowest. It gives a prescription.
        width: The machine's working width in metres. Each part of a zone has room for it.
        index: Another index of a stack or a colour map.
        bands: The names of the bands of other programs' rasters that do not state them.
        scale: For other programs' rasters, what a stored 1 stands for.
        offset: With `scale`, what a stored 0 stands for.
        nodata: A stored value that means no data, if the file does not declare it.
        force: Also replace results that you have changed, or that cannot be made again.

    Returns:
        Each zone's area and mean, and with rates the total amount.

    Raises:
        InputError: If the input or an option cannot be used, or is out of date.
        OutputError: If the output cannot be written, or a result that is protected is in the way.
    """
    path, files, per_ha = Path(output), outline_files(Path(output)), _rates(rates)
    count = count or len(per_ha) or 3
    if not _LEAST_COUNT <= count <= _MOST_COUNT or len(per_ha) not in (0, count):
        raise InputError(
            f"{count} zone(s) and {len(per_ha)} rate(s) were asked for. Give a --count from 2 to "
            f"7, and as many --rates."
        )
    image = open_map(Path(source), Lineage(), Decoding.of(scale, offset, nodata, bands))
    layer, crs = as_one_band(image.layer, image.source.path, index), metric_crs(image.layer)
    field = shapely.union_all(read_boundaries(Path(boundary)).in_crs(crs)) if boundary else None
    found = management_zones(_coarse(layer, crs, field, width, image.source.path), field, count)
    if len(found) < count:
        raise InputError(
            f"{image.source.path} has only {len(found)} zone(s) that a machine of {width:g} m can "
            f"work. "
            "Give a smaller --count or --width, or check the boundary."
        )
    limits = layer.provenance.limits(layer.bands[0])
    shapes = np.array([zone.shape for zone in found])
    rows: list[Row] = [
        {
            "zone": n,
            "area_ha": significant(zone.shape.area / 1e4, 5),
            "mean": significant(zone.mean, 4),
        }
        for n, zone in enumerate(found, 1)
    ]
    for row, rate in zip(rows, per_ha, strict=False):
        row |= {"rate": rate, "amount": significant(rate * row["area_ha"], 5)}
    picture = path.with_suffix(".png")
    prescription = path.with_name(f"{path.stem}-prescription.shp") if per_ha else None
    files += [picture.name, *(outline_files(prescription) if prescription else ())]
    labels = [f"{r['zone']}: {r['rate']:g}/ha" if per_ha else str(r["zone"]) for r in rows]
    parts, owners = shapely.get_parts(shapes, return_index=True)
    with replacing(path.parent, "zones", files, {}, force=force, name=f".{path.name}.json") as out:
        write_outlines(
            out.staged(path.name), shapes, crs, [r | {"limits": ", ".join(limits)} for r in rows]
        )
        write_outlined(
            out.staged(picture.name), layer, crs, parts, [labels[n] for n in owners], owners
        )
        if prescription:  # terminals take plain polygons in longitude and latitude
            doses = [{"zone": rows[n]["zone"], "rate": rows[n]["rate"]} for n in owners]
            write_outlines(
                out.staged(prescription.name), moved_shapes(parts, crs, WGS84), WGS84, doses
            )
    notes = [LIMITS[word] for word in limits]
    if prescription:
        notes.append(_UNTRIED)
    notes += [*layer.notes, *out.notes]
    if field is not None and (bare := 1 - shapely.area(shapes).sum() / field.area) > 0.005:
        notes.append(f"{bare:.0%} of {boundary} is not on the map, and so is in no zone.")
    means = np.array([zone.mean for zone in found])
    if np.diff(means).min() < _LEAST_STEP * np.abs(means).max():
        notes.append("Two zones hardly differ in their mean. Fewer zones may serve better.")
    if field is None:
        notes.append("Without --boundary, any road or hedge on the map is in a zone too.")
    total = significant(sum(row["amount"] for row in rows), 5) if per_ha else None
    return ZonesResult(path, picture, layer.bands[0], rows, prescription, total, notes)


def _rates(typed: str | Sequence[float] | None) -> list[float]:
    words = re.split(r"[,;\s]+", typed.strip()) if isinstance(typed, str) else typed or ()
    with suppress(ValueError):
        if all(0 <= rate < 1e9 for rate in map(float, words)):
            return [*map(float, words)]
    raise InputError(f"--rates: cannot read '{typed}'. Give amounts per hectare, as in 120,100,80.")


def _coarse(layer: Layer, crs: str, field: Any | None, width: float, path: Path) -> Raster:
    extent = shapely.Polygon(corners_of(layer, crs))
    if (extent := extent if field is None else extent & field).is_empty:
        raise InputError(
            f"The boundary does not lie on {path}. Check that both show the same field."
        )
    if not width > 0 or extent.envelope.area * (CELLS_PER_WIDTH / width) ** 2 > _MOST_CELLS:
        raise InputError(
            f"--width {width:g} is too fine for {path}. Give the machine's, in metres."
        )
    return overview(
        layer, *covering(np.reshape(extent.bounds, (2, 2)), crs, width / CELLS_PER_WIDTH)
    )
