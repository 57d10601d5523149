"""The page of `plots`: each plot's values through the season."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.page import write_page

_MOST_DRAWN, _MOST_NAMED, _MOST_LISTED = 200, 8, 500


def write_plots_page(path: Path, rows: Sequence[Mapping[str, Any]], notes: Sequence[str]) -> None:
    curves: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    dated = all(row["date"] for row in rows)
    for row in rows:
        value = row.get("stage" if row["band"] == "stage" else "mean")
        curves[row["band"]][row["plot"]][f"{row['date']} {row['map']}" if dated else row["map"]] = (
            value
        )
    sections = []
    for band, plots in curves.items():
        maps = list(next(iter(plots.values())))
        days = [date.fromisoformat(name[:10]).toordinal() for name in maps] if dated else []
        by_date = len(set(days)) == len(maps)
        lines = [
            Series(
                plot if len(plots) <= _MOST_NAMED else "",
                days if by_date else range(1, len(maps) + 1),
                list(by_map.values()),
            )
            for plot, by_map in list(plots.items())[:_MOST_DRAWN]
        ]
        when = (
            Axis("date", whole=True, text=lambda day: f"{date.fromordinal(int(day)):%d %b}")
            if by_date
            else Axis("map", whole=True)
        )
        drawn = band != "stage" and len(maps) > 1
        sections.append(
            {
                "band": band,
                "maps": [name[:10] if by_date else name[11 * dated :] for name in maps],
                "plots": list(plots.items())[:_MOST_LISTED],
                "chart": chart(lines, when, Axis(f"mean {band}")) if drawn else None,
            }
        )
    write_page(
        path, "sequoia_proc.report", "plots.html", title="Plots", sections=sections, notes=notes
    )
