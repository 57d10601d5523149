"""The rows of `season.csv`, from those of `plots`."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from itertools import product
from statistics import fmean

import numpy as np

from sequoia_proc.constants import BANDS
from sequoia_proc.fields.curves import LEAST_DATES, season_traits
from sequoia_proc.fields.statistics import Row
from sequoia_proc.io.files import significant
from sequoia_proc.io.raster import NOT_ALIGNED, RGB, merged_limits

_NEW_SEASON_DAYS = 200  # longer than a winter crop goes unflown
_LEAST_VALID = 0.5
_DATES = ("green_up", "peak_date", "senescence")


def season_rows(rows: Sequence[Row]) -> tuple[list[Row], list[str]]:
    """A row for each plot, index and season that has enough dates; and notes."""
    means: dict[str, dict[int, dict[str, list[Row]]]] = defaultdict(
        lambda: defaultdict(lambda: defaultdict(list))
    )
    for row in rows:
        is_index = row["band"] not in (*BANDS, *RGB, "stage")
        if (
            is_index
            and row["date"]
            and row["valid_share"] >= _LEAST_VALID
            and NOT_ALIGNED not in row["limits"]
        ):
            means[row["band"]][date.fromisoformat(row["date"]).toordinal()][row["plot"]].append(row)
    found, notes = [], []
    for band, by_day in means.items():
        every = np.array(sorted(by_day))
        for days in np.split(every, 1 + np.flatnonzero(np.diff(every) > _NEW_SEASON_DAYS)):
            if len(days) >= LEAST_DATES:
                of_season, bad = _one_season(band, {day: by_day[day] for day in days.tolist()})
                found += of_season
                notes += [
                    f"The flight of {bad} fits no {band} curve, and was left out of them."
                ] * bool(bad)
    for band, name in product(means, ("green_up", "senescence")):
        if empty := sum(row["band"] == band and row[name] is None for row in found):
            notes.append(f"The flights do not bracket the {name} of {empty} plot(s) in {band}.")
    return found, notes


def _one_season(
    band: str, by_day: dict[int, dict[str, list[Row]]]
) -> tuple[list[Row], date | None]:
    days, plots = [*by_day], [*dict.fromkeys(plot for visit in by_day.values() for plot in visit)]
    values = np.array(
        [
            [
                fmean(r["mean"] for r in visit[plot]) if plot in visit else np.nan
                for visit in by_day.values()
            ]
            for plot in plots
        ]
    )
    traits = season_traits(np.subtract(days, days[0], dtype=float), values, band == "ndvi")
    marks = {row["limits"] for visit in by_day.values() for same in visit.values() for row in same}
    rows = []
    for number, plot in enumerate(plots):
        row: Row = {"plot": plot, "band": band}
        row |= {"first": str(date.fromordinal(days[0])), "last": str(date.fromordinal(days[-1]))}
        row["flights"] = int(np.isfinite(values[number]).sum())
        for name, of_plots in traits.values.items():
            value, margin = float(of_plots[number]), float(traits.margins[name][number])
            if not math.isfinite(value + margin):
                row |= {name: None, f"{name}_margin": None}
            elif name in _DATES:  # rounding to a day adds to the margin
                margin = round(math.hypot(margin, 0.5), 1)
                row |= {
                    name: str(date.fromordinal(days[0] + round(value))),
                    f"{name}_margin": margin,
                }
            else:
                row |= {name: significant(value, 4), f"{name}_margin": significant(margin, 2)}
        rows.append(row | {"limits": merged_limits(marks)})
    return rows, None if traits.set_aside is None else date.fromordinal(days[traits.set_aside])
