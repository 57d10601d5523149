"""A trial's field book: a table with a row for each plot."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.tables import read_table

_PLOT = ("plot", "plot_id", "plotid", "plot_no", "plot_no.", "plot_nr", "plot_number", "plot_name")
_MOST_NAMED = 10


@dataclass(frozen=True)
class FieldBook:
    """Each of its `rows` has the `plot`, and then the table's other columns as text."""

    path: Path
    rows: Sequence[dict[str, str]]

    @classmethod
    def read(cls, path: Path) -> FieldBook:
        table = read_table(path, *_PLOT)
        # A row of dashes is no plot's.
        kept = [n for n, row in enumerate(table.rows) if re.search(r"\w", "".join(row.values()))]
        table = replace(
            table, rows=[table.rows[n] for n in kept], lines=[table.lines[n] for n in kept]
        )
        key = next(name for name in _PLOT if name in table.columns)
        columns = {"plot": [row[key] for row in table.rows]}
        columns |= {name: table.plain(name) for name in table.columns if name != key}
        rows = [
            dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)
        ]
        counts = Counter(map(_key, columns["plot"]))
        for name, line in zip(columns["plot"], table.lines, strict=True):
            if not name or counts[_key(name)] > 1:
                cause = f"plot {name} has several rows" if name else f"its {key} is empty"
                raise InputError(f"{path}, line {line}: {cause}. Give each plot one row.")
        if not rows:
            raise InputError(f"{path} has no rows. Give each plot one.")
        return cls(path, rows)

    def joined_to(self, outlines: Boundaries) -> Boundaries:
        """The outlines with these columns, and with notes that name what does not match."""
        names, by_key = outlines.names(), {_key(row["plot"]): row for row in self.rows}
        drawn = {*map(_key, names)}
        if drawn.isdisjoint(by_key):
            raise InputError(
                f"No plot of {self.path}, such as {self.rows[0]['plot']}, is in {outlines.path}, "
                f"whose plots are called {names[0]} and so on. Give them the same names."
            )
        unmatched = {
            f"row(s) of {self.path} have no outline": [
                row["plot"] for key, row in by_key.items() if key not in drawn
            ],
            f"plot(s) have no row in {self.path}": [n for n in names if _key(n) not in by_key],
        }
        notes = [
            f"{len(plots)} {cause}: {', '.join(plots[:_MOST_NAMED])}"
            f"{' and more' * (len(plots) > _MOST_NAMED)}."
            for cause, plots in unmatched.items()
            if plots
        ]
        added = {*self.rows[0]}
        attributes = [
            {column: cell for column, cell in own.items() if column.casefold() not in added}
            | by_key.get(_key(name), {})
            | {"plot": name}
            for name, own in zip(names, outlines.attributes, strict=True)
        ]
        return replace(outlines, attributes=attributes, notes=[*outlines.notes, *notes])

    def laid_out(self, cells: Sequence[tuple[int, int]]) -> list[dict[str, str] | None]:
        """The row for each of a grid's (row, column), given in the order of their numbers.

        By its own `row` and `column` if it has those, else by its plots' numbers or its order.
        """
        column = next((name for name in ("column", "col") if name in self.rows[0]), None)
        if column and "row" in self.rows[0]:
            places = {(_key(row["row"]), _key(row[column])): row for row in self.rows}
            found = [places.get((str(r), str(c))) for r, c in cells]
            if sum(row is not None for row in found) < len(self.rows):
                raise InputError(
                    f"{self.path} puts two plots in one place, or one outside the grid. Count its "
                    "rows and columns from 1, and check --rows and --columns."
                )
            return found
        if len(self.rows) != len(cells):
            raise InputError(
                f"{self.path} has {len(self.rows)} plots, and the grid {len(cells)}. Add the "
                "columns `row` and `column` to it, or a row for every plot."
            )
        numbered = [row for row in self.rows if _key(row["plot"]).isdecimal()]
        if 2 * len(numbered) < len(self.rows):
            return [*self.rows]
        numbered.sort(key=lambda row: int(_key(row["plot"])))
        # One mistyped number would move every plot after it.
        odd = [row["plot"] for row in self.rows if not _key(row["plot"]).isdecimal()]
        odd += [
            f"{before['plot']} or {after['plot']}"
            for (before, here), (after, there) in pairwise(zip(numbered, cells, strict=False))
            if here[0] == there[0] and int(_key(after["plot"])) - int(_key(before["plot"])) != 1
        ]
        if odd:
            raise InputError(
                f"{self.path}: its numbers do not run on along each row, at plot {odd[0]}. Correct "
                "that or --columns, or add the columns `row` and `column`."
            )
        return [*numbered]


def _key(name: str) -> str:
    """Spreadsheets turn 007 into 7, and 7 into 7.0."""
    number = re.fullmatch(r"0*(\d+)([.,]0+)?", name)
    return number[1] if number else " ".join(name.casefold().split())
