"""The page of a season: its maps with the plots on them, and each plot's values and curve."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from sequoia_proc.indices import INDICES
from sequoia_proc.io.index_layers import as_index
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import RGB, Raster
from sequoia_proc.mapping.grids import around, corners_of, metric_crs, overview
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.colours import colour_table
from sequoia_proc.report.page import write_page
from sequoia_proc.report.viewer import viewer
from sequoia_proc.runs.batch import run_whole
from sequoia_proc.sources.opening import Opened

_MOST_DRAWN, _MOST_LISTED, _MOST_MAPS = 300, 500, 40
_SIDE = 900
_FAR_OFF = 5.0  # times the usual distance from the median plot
_LEAST_VALID = 0.9

type Rows = Sequence[Mapping[str, Any]]
# By band, plot, and the date and name of a map.
type _Values = dict[str, dict[str, dict[tuple[str, str], Any]]]


def write_plots_page(
    path: Path,
    maps: Mapping[str, Opened],
    outlines: Boundaries,
    rows: Rows,
    season: Rows,
    notes: Sequence[str],
    paragraph: str,
) -> None:
    values: _Values = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        value = row.get("stage" if row["band"] == "stage" else "mean")
        values[row["band"]][row["plot"]][row["date"], row["map"]] = value
    view, plots = _viewer(maps, outlines, values)
    write_page(
        path,
        "sequoia_proc.report",
        "plots.html",
        title=f"{len(outlines.shapes):,} plots through the season",
        view=view,
        plots=plots,
        sections=[_section(band, of_plots) for band, of_plots in values.items()],
        season=season[:_MOST_LISTED],
        attention=[*notes, *_odd_plots(rows, values)],
        methods=paragraph,
    )


def _viewer(maps: Mapping[str, Opened], outlines: Boundaries, values: _Values) -> tuple[Any, Any]:
    """Each map is shown in the last index that was measured on it."""
    measured = {
        visit: band
        for band, of_plots in values.items()
        for visit in next(iter(of_plots.values()))
        if band != "stage"
    }
    if not (visits := sorted(measured)[-_MOST_MAPS:]):
        return None, []
    first = maps[visits[0][1]].layer
    shapes = outlines.in_crs(crs := metric_crs(first))
    seen = shapely.intersects(shapes, shapely.Polygon(corners_of(first, crs)))
    grid, shape = around(
        shapely.get_coordinates(shapes[seen] if seen.any() else shapes), first, crs, _SIDE
    )

    def small(visit: tuple[str, str]) -> Raster:
        layer, band = maps[visit[1]].layer, measured[visit]
        is_index = band in INDICES and band not in layer.bands and layer.bands != RGB
        return overview(as_index(layer, band if is_index else None), grid, shape)

    labels = [name if day in name else f"{day} {name}" for day, name in visits]
    view = viewer([*run_whole(small, visits)], labels)
    drawn = shapely.transform(
        shapely.simplify(shapes, grid.transform[0] / 4),
        lambda xy: (grid.pixels_at(xy) + 0.5).round(1),
    )
    plots = [
        {
            "name": name,
            "path": "".join(
                "M" + " ".join(map(str, shapely.get_coordinates(ring).ravel().tolist()))
                for ring in shapely.get_rings(shapely.get_parts(outline))
            ),
            "means": [values[measured[visit]][name][visit] for visit in visits],
        }
        for name, outline in zip(outlines.names(), drawn, strict=True)
    ]
    greenest = np.nan_to_num(np.array([plot["means"] for plot in plots], float)).mean(0).argmax()
    view |= {"measured": [measured[visit] for visit in visits], "first": int(greenest)}
    return view | {"plot_colours": colour_table().tobytes().hex()}, plots


def _section(band: str, plots: Mapping[str, Mapping[tuple[str, str], Any]]) -> dict[str, Any]:
    visits = [*next(iter(plots.values()))]
    by_date = len({day for day, _ in visits} - {""}) == len(visits)
    section = {
        "band": band,
        "maps": [day if by_date else name for day, name in visits],
        "plots": [*plots.items()][:_MOST_LISTED],
        "chart": None,
    }
    if band == "stage" or len(visits) < 2:
        return section
    means = np.ma.masked_invalid(
        np.array([[*of_plot.values()] for of_plot in plots.values()], float)
    )
    x = [
        date.fromisoformat(day).toordinal() if by_date else n
        for n, (day, _) in enumerate(visits, 1)
    ]
    seen = np.flatnonzero(means.count(1))
    drawn = seen[:: 1 + (len(seen) - 1) // _MOST_DRAWN].tolist() if len(seen) else []
    # The more lines, the fainter, so that they read as a band.
    faint = f"#0072b2{int(np.clip(1500 / max(len(drawn), 1), 25, 200)):02x}"
    lines = [Series("each plot", x, means[n].filled(np.nan), colour=faint) for n in drawn]
    lines.append(Series("median", x, np.ma.median(means, 0).filled(np.nan), colour="#1d2521"))
    when = Axis("date", whole=True, text=lambda day: f"{date.fromordinal(int(day)):%d %b}")
    drawing = chart(lines, when if by_date else Axis("map", whole=True), Axis(f"mean {band}"))
    return section | {"chart": drawing, "drawn": drawn}


def _odd_plots(rows: Rows, values: _Values) -> list[str]:
    causes = {
        "are only partly on a map": [
            row["plot"]
            for row in rows
            if row["band"] != "stage" and 0 < row["valid_share"] < _LEAST_VALID
        ]
    }
    for band, plots in values.items():
        if band in INDICES and len(plots) >= 10:
            means = np.ma.masked_invalid(
                np.array([[*of_plot.values()] for of_plot in plots.values()], float)
            )
            off = np.ma.abs(means - np.ma.median(means, 0))
            is_far = (off > _FAR_OFF * 1.5 * np.ma.median(off, 0)).filled(False).any(1)
            causes[f"lie far from the others in {band}"] = [*compress(plots, is_far)]
    return [
        f"{len(names)} plot(s) {cause}: {', '.join(names[:20])}{' and more' * (len(names) > 20)}."
        for cause, odd in causes.items()
        if (names := [*dict.fromkeys(odd)])
    ]
