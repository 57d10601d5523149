"""Tables as people save them: any separator, letter case, spacing and title rows."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, product
from pathlib import Path
from unicodedata import normalize

from charset_normalizer import from_bytes

from sequoia_proc.errors import InputError
from sequoia_proc.io.files import FORMULA_GUARD

MAX_BYTES = 100_000_000
MAX_ROWS = 1_000_000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits; guessing misreads short tables
_HEADER_WITHIN = 30
_NUMBER = r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d{1,2})?"
_THOUSANDS = r"(?<=\d)[.\s](?=\d{3}([.\s]\d{3})*,\d+$)"  # before a decimal comma
_MISSING = re.compile(
    r"|[-–—?./_]+|<?n[./]?[ad]\.?>?|nan|null|missing|#(n/?[avbd]|\w+[!?]|div/0!)", re.I
)


@dataclass(frozen=True)
class Table:
    """Cells by lower-case column name, and the line of the file that each row came from."""

    path: Path
    columns: list[str]
    rows: list[dict[str, str]]
    lines: list[int]

    def number(self, row: dict[str, str], line: int, column: str) -> float:
        """With a point or a comma before its decimals."""
        if column not in row:
            raise InputError(f"{self.path} has no column named '{column}'. Add one.")
        if not re.fullmatch(_NUMBER, text := row[column].replace("−", "-")):
            raise InputError(
                f"{self.path}, line {line}: its {column} '{text}' is not a number. Write it as "
                "1234.56, with nothing between the thousands."
            )
        return float(text.replace(",", "."))

    def plain(self, column: str) -> list[str]:
        """Its cells. If they are numbers: with a decimal point, and empty where they say so."""
        cells = [row[column] for row in self.rows]
        numbers = [
            "" if is_missing(c) else re.sub(_THOUSANDS, "", c.replace("−", "-")) for c in cells
        ]
        if not (any(numbers) and all(re.fullmatch(f"|{_NUMBER}", n) for n in numbers)):
            return cells
        # 1,250 may be a thousand and a quarter, and so stays as it was written.
        is_unclear = all(re.fullmatch(r"[^,]*|-?[1-9]\d{0,2},\d{3}", n) for n in numbers)
        return numbers if is_unclear else [number.replace(",", ".") for number in numbers]


def is_missing(cell: str) -> bool:
    """Whether a cell says that there is no value, as people, R and spreadsheets say it."""
    return bool(_MISSING.fullmatch(cell))


def column_name(text: str) -> str:
    return re.sub(r"\s+", "_", _cell(text).casefold())


def read_table(path: Path, *required: str) -> Table:
    """Read a CSV file. Its header is the first row that has one of the `required` columns."""
    text = read_text(path)
    try:
        separator = _separator(path, text, required)
        reader = csv.reader(
            io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True
        )
        headers = ([*map(column_name, row)] for row in reader)
        header = next(names for names in headers if _is_header(names, required))
        numbered = [(reader.line_num, [*map(_cell, row)]) for row in islice(reader, MAX_ROWS + 1)]
    except (csv.Error, StopIteration) as error:
        raise InputError(f"{path} is not a readable table. Save it again as CSV.") from error
    columns = [name for name in header if name]
    if len(numbered) > MAX_ROWS:
        raise InputError(f"{path} has over {MAX_ROWS:,} rows. Label folders or flights instead.")
    if len(set(columns)) < len(columns):
        raise InputError(f"{path} has two columns of the same name. Rename one.")
    rows, lines = [], []
    for line, cells in numbered:
        if any(cells[len(header) :]) or any("\n" in cell and separator in cell for cell in cells):
            raise InputError(
                f"{path}, line {line}: the cells do not fit the header. Put quotes around a value "
                f"that holds '{separator}', and close every quote."
            )
        if any(cells) and [*map(column_name, cells)] != header:
            named = dict(zip(header, cells, strict=False))
            rows.append({name: named.get(name, "") for name in columns})
            lines.append(line)
    return Table(path, columns, rows, lines)


def read_text(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV.")
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(
                f"{path} is over {MAX_BYTES // 10**6} MB. Keep only the rows that are needed."
            )
        readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=10)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check its name.") from error
    if not readings:
        raise InputError(f"{path} is not text. Save it as CSV in UTF-8.")
    return str(min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)))


def _is_header(names: Sequence[str], required: Sequence[str]) -> bool:
    return any(name in names for name in required) and sum(map(bool, names)) > 1


def _separator(path: Path, text: str, required: Sequence[str]) -> str:
    start = [line for line in text[:100_000].splitlines() if line.strip(",; \t")][:_HEADER_WITHIN]
    for line, separator in product(start, ",;\t|"):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        if _is_header([*map(column_name, cells)], required):
            return separator
    wanted = " or ".join(f"'{name}'" for name in required)
    raise InputError(f"{path} has no header with a column named {wanted} and another. Add one.")


def _cell(text: str) -> str:
    """Without stray spaces, or the apostrophe that keeps a spreadsheet from running it."""
    return re.sub(FORMULA_GUARD, "", normalize("NFC", text).strip(" \t\r\n\xa0\ufeff\u200b\0"))
