"""Giving samples their stage and groups, from a table or from the names of their folders."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePath

import numpy as np
import pandas as pd

from classify.data.label_paths import Places, path_parts
from classify.data.samples import Samples
from classify.data.stages import stage_key, tidy
from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.dates import parse_dates, readings
from sequoia_proc.io.files import LABELS_NAME, file_called, write_csv
from sequoia_proc.io.flight_names import names_from, names_of
from sequoia_proc.io.tables import Table, column_name, is_missing, read_table
from sequoia_proc.patches import store as patch_store
from sequoia_proc.runs.lineage import Lineage

_KEYS = ("path", "flight", "date")
_SURVEY_NAME = re.compile(
    r"\d{4}[-_.]?\d\d[-_.]?\d\d|^(dcim|dji|flight|survey|undated)|media$|^\d{3,}$", re.I
)
_OWN_COLUMNS = ("row", "col", "top", "left", "height_m", "size_m", "latitude", "longitude")
_TABLES_OWN = "table_"  # goes before a column of the table that is called as one of those

type Where = Sequence[str] | Mapping[str, str]
# For each image, the rows of the table about it, its folders' first, and the survey that it is in.
type Found = dict[str, tuple[list[int], str]]
type Claims = dict[object, list[int]]


def find_table(data: Path, given: Path | None) -> Path | None:
    path = given or file_called(LABELS_NAME, data)
    if path and (written := (lineage := Lineage()).writer_of(path.resolve())):
        lineage.require_current([written[0].folder / written[1]])  # a copy, made with the images
    return path


def labelled(samples: Samples, data: Path, labels: Path | None) -> Samples:
    """The samples that have a stage, with `stage`, `survey` and the table's other columns."""
    path = find_table(data, labels)
    described = (
        with_columns(samples, read_table(path, "stage")) if path else _by_folder(samples, data)
    )
    table = described.table
    has_stage = (table["stage"] != "").to_numpy()
    if not has_stage.any():
        raise InputError(f"{path} gives no image of {data} a stage. Fill in its stage column.")
    notes = list(described.notes)
    if unlabelled := table["path"][~has_stage].unique().tolist():
        notes.append(f"{len(unlabelled)} image(s) have no label, such as {unlabelled[0]}.")
    return replace(described.take(np.flatnonzero(has_stage)), notes=notes)


def with_columns(samples: Samples, table: Table) -> Samples:
    """All the samples, with the columns of the table's row for each; empty where it has none."""
    key = _key(table)
    rows = _cleaned(table, key)
    paths, find = samples.table["path"], _by_path if key == "path" else _by_value
    if key != "path" and _names_plots(samples.table, rows):
        paths, find = paths + "/" + samples.table["plot"], _by_plot  # one map shows many plots
    images = samples.table.assign(path=paths).drop_duplicates("path")
    found, used = find(images, table, rows, key)
    if not found:
        example = images[key].iloc[0] or "unknown"
        raise InputError(
            f"No {key} in {table.path} fits the data, which has {example}. Correct that column."
        )
    extended = samples.table.copy()
    extended["survey"] = paths.map({image: survey for image, (_, survey) in found.items()}).fillna(
        ""
    )
    for column in table.columns:
        if column != key and not column.startswith("_"):
            name = _TABLES_OWN * (column in _OWN_COLUMNS) + column
            cells = paths.map(
                {path: _cell(rows, numbers, column) for path, (numbers, _) in found.items()}
            )
            extended[name] = cells.where(cells.notna() & (cells != ""), extended.get(name, ""))
    notes = list(samples.notes)
    if unused := [n for n in range(len(rows)) if n not in used]:
        notes.append(
            f"{len(unused)} row(s) of {table.path} match no image in {images['_root'].iloc[0]}, "
            f"such as line {table.lines[unused[0]]} ({rows[unused[0]][key]})."
        )
    return replace(samples, table=extended, notes=notes)


def _cell(rows: list[dict[str, str]], numbers: list[int], column: str) -> str:
    """What the innermost row says. A file's own row can take its stage away, but no group."""
    cells = [rows[number][column] for number in reversed(numbers)]
    return cells[0] if column == "stage" else next(filter(None, cells), "")


def _key(table: Table) -> str:
    key = next((name for name in _KEYS if name in table.columns), None)
    if key is None:
        raise InputError(f"{table.path} has no column named path, flight or date. Add one.")
    return key


def with_one_spelling(samples: Samples) -> Samples:
    """Across the tables of several sets: `North` and `north` must be held out together."""
    table = samples.table.copy()
    for column in table.columns:
        if column not in (*patch_store.COLUMNS, "path") and not column.startswith("_"):
            key = stage_key if column == "stage" else str.casefold
            spellings = _one_spelling(table[column].unique(), key, str)
            table[column] = table[column].map(spellings | {"": ""})
    return replace(samples, table=table)


def _cleaned(table: Table, key: str) -> list[dict[str, str]]:
    """Rows with one spelling for each stage, date and group."""
    rows = [dict(row) for row in table.rows]
    for row, column in product(rows, table.columns):
        # A field may well be called NA, but nothing is called #N/A.
        if is_missing(row[column]) and (column in ("stage", "date") or not row[column].isalpha()):
            row[column] = row[column] if column == key != "date" else ""
    for column in table.columns:
        cells = [row[column] for row in rows]
        if column == "date":
            spellings = parse_dates(cells, f"{table.path}, column date")
        elif column == "stage":
            spellings = _one_spelling(cells, stage_key, lambda text: tidy(text, str(table.path)))
        else:
            spellings = {} if column == key else _one_spelling(cells, str.casefold, str)
        for row in rows:
            row[column] = spellings.get(row[column], row[column])
    return rows


def _one_spelling(
    cells: Iterable[str], key: Callable[[str], str], shown: Callable[[str], str]
) -> dict[str, str]:
    first: dict[str, str] = {}
    return {cell: first.setdefault(key(cell), shown(cell)) for cell in dict.fromkeys(cells) if cell}


def _claim(
    claims: Claims, target: object, row: int, table: Table, rows: list[dict[str, str]]
) -> None:
    claims.setdefault(target, []).append(row)
    if (first := claims[target][0]) == row:
        return
    for column in table.columns:
        cells = {rows[first][column], rows[row][column]}
        if len(cells) > 1 and column != _key(table) and (column == "stage" or all(cells)):
            raise InputError(
                f"{table.path}: lines {table.lines[first]} and {table.lines[row]} are about the "
                f"same images, but differ in {column}. Remove one, or tell them apart by path."
            )


def _by_path(
    images: pd.DataFrame, table: Table, rows: list[dict[str, str]], key: str
) -> tuple[Found, set[int]]:
    parts_of = {path: path_parts(path) for path in images["path"]}
    given = [path_parts(row[key]) for row in rows]
    claims: Claims = {}
    used = set()
    root = Path(images["_root"].iloc[0])
    places = Places(root, parts_of.values(), given, table.path.resolve().is_relative_to(root))
    for number, hits in enumerate(map(places.named_by, given)):
        if len(hits) > 1:
            raise InputError(
                f"{table.path}, line {table.lines[number]}: {rows[number][key]} fits {len(hits)} "
                "places. Put its folder in front of it."
            )
        for target in hits:
            _claim(claims, target, number, table, rows)
            used.add(number)
    found = {}
    for path, parts in parts_of.items():
        folders = [n for end in range(1, len(parts)) for n in claims.get(parts[:end], ())]
        if numbers := folders + claims.get(parts, []):
            found[path] = numbers, rows[folders[-1]][key] if folders else ""
    return found, used


def _by_value(
    images: pd.DataFrame, table: Table, rows: list[dict[str, str]], key: str
) -> tuple[Found, set[int]]:
    names = [row[key] for row in rows]
    images = images.assign(_id=images["flight_id"] if key == "flight" else "")
    answering = defaultdict(set)  # for each name, the values that it stands for
    longer = defaultdict(set)  # for a name that several flights could have, theirs
    for value, flight_id in images[[key, "_id"]].drop_duplicates().itertuples(index=False):
        for name in names_from(value, flight_id):
            answering[path_parts(name)].add(value)
        for name in set(names_of(flight_id) if flight_id else ()) - set(
            names_from(value, flight_id)
        ):
            longer[name].add(value)
    # A flight is named after its day, which a spreadsheet rewrites in its own way.
    strays = [name for name in names if path_parts(name) not in answering and any(readings(name))]
    respelt = parse_dates(strays, f"{table.path}, column {key}")
    claims: Claims = {}
    used = set()
    for number, name in enumerate(respelt.get(name, name) for name in names):
        if sharing := sorted(longer.get(name, ())):
            raise InputError(
                f"{table.path}, line {table.lines[number]}: more than one flight could be "
                f"{name}. Name each in full, as {' and '.join(sharing)}, or call the column date."
            )
        for value in answering.get(path_parts(name), ()) if name else ():
            _claim(claims, value, number, table, rows)
            used.add(number)
    pairs = zip(images["path"], images[key], strict=True)
    return {path: (claims[value], "") for path, value in pairs if value in claims}, used


def _names_plots(samples: pd.DataFrame, rows: list[dict[str, str]]) -> bool:
    named = {row.get("plot", "").casefold() for row in rows} - {""}
    return "plot" in samples and bool(samples["plot"].str.casefold().isin(named).any())


def _by_plot(
    images: pd.DataFrame, table: Table, rows: list[dict[str, str]], key: str
) -> tuple[Found, set[int]]:
    """`_by_value` for each plot's patches, among the rows of that plot."""
    of_plots = defaultdict(list)
    for number, row in enumerate(rows):
        of_plots[row["plot"].casefold()].append(number)
    found: Found = {}
    for plot, of_plot in images.groupby(images["plot"].str.casefold()):
        numbers = of_plots[str(plot)]
        part = replace(table, lines=[table.lines[n] for n in numbers])
        hits, _ = _by_value(of_plot, part, [rows[n] for n in numbers], key)
        found |= {path: ([numbers[n] for n in its], "") for path, (its, _) in hits.items()}
    return found, {number for numbers, _ in found.values() for number in numbers}


def _by_folder(samples: Samples, data: Path) -> Samples:
    """Folder names are the stages of loose images, but flights and surveys need a table."""
    table = samples.table
    if patch_store.is_store(data):
        raise InputError(_ask_for_table(table, data))
    root = table["_root"].iloc[0]
    places = {path: PurePath(path).relative_to(root).parts[:-1] for path in table["path"].unique()}
    places = {path: () if not at or is_missing(at[0]) else at for path, at in places.items()}
    tops = [place[0] for place in places.values() if place]
    tagged = set(table["flight"][table["calibration"] != ""])
    if len(set(tops)) < 2 or any(top in tagged or _SURVEY_NAME.search(top) for top in set(tops)):
        raise InputError(_ask_for_table(table, data))
    stages = _one_spelling(tops, stage_key, lambda text: tidy(text, str(data)))
    return replace(
        samples,
        table=table.assign(
            stage=table["path"].map({p: stages[at[0]] if at else "" for p, at in places.items()}),
            survey=table["path"].map({p: "/".join(at) * (len(at) > 1) for p, at in places.items()}),
        ),
    )


def _ask_for_table(table: pd.DataFrame, data: Path) -> str:
    flights = table.drop_duplicates("flight")
    rows = [
        {"flight": name, "date": day}
        for name, day in zip(flights["flight"], flights["date"], strict=True)
    ]
    path = Path("labels-to-fill.csv")  # beside the work, since inputs are never written to
    if patch_store.is_store(data):
        path = data / LABELS_NAME
    elif path.exists() and rows[0]["flight"].encode() not in path.read_bytes():  # other data's
        path = Path(f"labels-to-fill-{data.resolve().name}.csv")
    if not path.exists():
        with suppress(OutputError):
            write_csv(path, ("flight", "stage", "field", "date"), rows)
    return (
        f"{data} has no labels. Fill in the stage of each flight in {path} (and the field, for "
        f"honest scores), and run again with --labels {path}."
    )


def selected(samples: Samples, where: Where) -> Samples:
    """The samples that meet every `COLUMN=VALUE`; values of one column are alternatives."""
    conditions = [f"{c}={v}" for c, v in where.items()] if isinstance(where, Mapping) else where
    wanted = defaultdict(set)
    for condition in [conditions] if isinstance(conditions, str) else conditions:
        name, _, value = condition.partition("=")
        wanted[require_column(samples, name, "--where")].add(value.strip().casefold())
    for column, values in wanted.items():
        cells = samples.table[column].astype(str).fillna("")
        kept = cells.str.casefold().isin(values) | cells.str.removesuffix(".0").isin(values)
        if not kept.any():
            raise InputError(
                f"--where: no image has {column}={min(values)}. It takes values such as "
                f"{', '.join(cells.unique()[:5])}."
            )
        samples = samples.take(np.flatnonzero(kept))
    return samples


def require_column(samples: Samples, name: str, option: str) -> str:
    known = [column for column in samples.table.columns if not column.startswith("_")]
    if column_name(name) not in known:
        raise InputError(f"{option}: there is no column '{name}'. Choose from {', '.join(known)}.")
    return prefixed if (prefixed := _TABLES_OWN + column_name(name)) in known else column_name(name)
