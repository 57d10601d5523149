"""Dates as people type them into tables and file names."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta

from dateutil import parser

from sequoia_proc.errors import InputError

_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_IN_A_NAME = re.compile(
    r"(?<!\d)(?:"
    r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d(?=(?:\d{4}|\d{6})?(?!\d))"  # 20240815, and a time
    r"|(?:19|20)\d\d([-_.])\d\d?\1\d\d?(?!\d|m\b)"  # 2024-8-15, but no height of 15m
    r"|\d\d?([-_.])\d\d?\2(?:19|20)?\d\d(?!\d|m\b)"  # 15.08.2024
    rf"|\d\d?[-_. ]?{_MONTH}[-_. ]?(?:19|20)?\d\d(?!\d)"  # 15-Aug-24
    rf"|(?<![a-z]){_MONTH}[-_. ]?\d\d?[-_., ]+(?:19|20)\d\d(?!\d)"  # Aug 15 2024
    r")",
    re.IGNORECASE,
)


def parse_dates(texts: Iterable[str], source: str) -> dict[str, str]:
    """Each spelling as YYYY-MM-DD. They are day-first or month-first throughout.

    Raises `InputError`, which starts with `source`, if one is no date or could be two.
    """
    spellings = {text: readings(text) for text in set(texts) if text}
    if others := sorted(text for text, both in spellings.items() if not any(both)):
        raise InputError(f"{source}: '{others[0]}' is not a whole date. Write it as 2024-07-31.")
    ways = [
        found
        for way in (0, 1)
        if all((found := {text: both[way] for text, both in spellings.items()}).values())
    ]
    if not ways:
        raise InputError(
            f"{source} mixes day-first and month-first dates. Write them as 2024-07-31."
        )
    if doubtful := sorted(text for text in spellings if ways[0][text] != ways[-1][text]):
        raise InputError(
            f"{source}: {doubtful[0]} could be day-first or month-first. Write dates as 2024-07-31."
        )
    return ways[0]


def dates_in_name(name: str) -> set[str]:
    """Every date that the name of a file or folder could stand for, as YYYY-MM-DD."""
    found = set()
    for text in (match[0].replace("_", "-") for match in _IN_A_NAME.finditer(name)):
        found |= set(readings(text))
        if re.fullmatch(r"\d\d\W\d\d\W\d\d", text):  # names often have the year first
            found |= set(readings(f"20{text}"))
    return found - {""}


def readings(text: str) -> tuple[str, str]:
    """The date if days come first, and if months do; empty where that makes no date."""
    if re.fullmatch(r"[3-6]\d{4}([.,]\d+)?", text):
        day = (_SPREADSHEET_DAY_ZERO + timedelta(days=int(text[:5]))).isoformat()
        return day, day
    plain = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", re.sub(r"[年月]", "-", text).replace("日", ""))
    if numeric := re.match(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b", plain):
        # By hand, since dateutil swaps day and month without a word when one order fails.
        first, second, year = (int(numeric[group]) for group in (1, 3, 4))
        year += 2000 if year < 100 else 0
        day_first, month_first = _valid(year, second, first), _valid(year, first, second)
        return day_first, day_first if numeric[2] == "." else month_first  # dots are day-first
    with suppress(ValueError, OverflowError):
        # Parts that are missing would come from the default, and so differ between these two.
        days = {
            parser.parse(
                plain, default=datetime(n, n, n), yearfirst=plain[:4].isdigit(), ignoretz=True
            ).date()
            for n in (1, 3)
        }
        if len(days) == 1:
            return min(days).isoformat(), min(days).isoformat()
    return "", ""


def _valid(year: int, month: int, day: int) -> str:
    try:
        return date(year, month, day).isoformat()
    except ValueError:
        return ""
