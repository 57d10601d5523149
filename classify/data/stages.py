"""Growth stages: names and BBCH codes however they are typed, and their order of growth."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import pandas as pd

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError

MAX_STAGES = 100
UNKNOWN = "unknown"
_BBCH = re.compile(
    r"(?:bbch[\s:_-]*)?(\d\d?)(?:[.,]0+)?(?:\s*(?:[-‐-―−_~]|to|\.\.)\s*(?:bbch\s*)?(\d\d?))?"
)
# As spreadsheets shorten them in English, German, Dutch, Nordic and Romance languages.
_MONTH = (
    r"(?:jan(?:uary|v)?|ene|gen|feb(?:ruary)?|f[eé]vr?|mar(?:ch|s)?|märz?|mr[zt]|apr(?:il)?|a[bv]r"
    r"|ma[gijy]|mei|ju[nl][eiy]?|jui[nl]|giu|lug|aug(?:ust)?|ago|août|sep(?:t|tember)?|set"
    r"|oct(?:ober)?|o[ktu]t|nov(?:ember)?|dec(?:ember)?|déc|de[sz]|dic)\.?"
)
# Two digits or more for the year, since 10.5.4 is a stage of the Feekes scale.
_DATE_LIKE = re.compile(
    rf"(\d+[./-]\d+[./-]\d\d+|\d{{4}}[./-]\d+[./-]\d)( .*)?|\d\d?[./-]? ?{_MONTH}([ /-]\d+)?"
    rf"|{_MONTH}[ /-]\d+|\d\d?\. ?\d\d?\.|.*\d[月월].*\d[日일]|[34]\d{{4}}"
)
_MONTHS_IN_YEAR = 12

type Interval = tuple[int, int]


def bbch(label: str) -> Interval | None:
    """The first and last code of `19`, `16–19` or `BBCH 16-19`; None for a name."""
    found = _BBCH.fullmatch(label.strip().casefold())
    if not found:
        return None
    first, last = sorted((int(found[1]), int(found[2] or found[1])))
    return first, last


def stage_key(label: str) -> str:
    """What two spellings of one stage have in common."""
    interval = bbch(label)
    return str(interval) if interval else re.sub(r"[\s_‐-―-]+", "-", label.strip().casefold())


def tidy(label: str, source: str) -> str:
    """A label as it is shown and stored."""
    if interval := bbch(label):
        first, last = interval
        if first == last:
            return str(first)
        # A spreadsheet would make a date of 10-12.
        return f"{'BBCH ' * (first <= _MONTHS_IN_YEAR)}{first}-{last}"
    if _DATE_LIKE.fullmatch(label.casefold()):
        raise InputError(
            f"{source}: the stage '{label}' is a date, which is what spreadsheets make of BBCH "
            "ranges such as 10-12. Type it as BBCH 10-12."
        )
    if stage_key(label) == UNKNOWN:
        raise InputError(f"{source}: '{label}' is not a stage. Leave the cell empty instead.")
    return label


@dataclass(frozen=True)
class Stages:
    """`order_from` says where the order of `names` comes from; None if they have no order."""

    names: tuple[str, ...]
    order_from: str | None

    @classmethod
    def of(
        cls, labels: Iterable[str], given: str | Sequence[str] | None, days: Mapping[str, float]
    ) -> Self:
        """The stages among `labels`, ordered as `given`, by BBCH or by their median `days`."""
        names = list(dict.fromkeys(labels))
        if not 2 <= len(names) <= MAX_STAGES:
            raise InputError(
                f"The labels name {len(names)} stage(s), such as '{names[0]}'. A model needs from "
                f"2 to {MAX_STAGES}."
            )
        if given:
            keys = [*map(stage_key, re.split("[,;]", given) if isinstance(given, str) else given)]
            if absent := [name for name in names if stage_key(name) not in keys]:
                raise InputError(f"--stages leaves out '{absent[0]}'. List every stage, in order.")
            return cls(tuple(sorted(names, key=lambda name: keys.index(stage_key(name)))), "given")
        if all(map(bbch, names)):
            return cls(tuple(sorted(names, key=lambda name: (midpoint(name), bbch(name)))), "BBCH")
        if len({days[name] for name in names if name in days}) == len(names):
            return cls(tuple(sorted(names, key=days.__getitem__)), "dates")
        return cls(tuple(names), None)

    def with_those_of(self, other: Stages) -> Stages:
        """The stages of both, in the one order that fits both if there is just one."""
        names = [*dict.fromkeys([*self.names, *other.names])]
        if all(map(bbch, names)) or None in (self.order_from, other.order_from):
            return Stages.of(names, None, {})
        steps = {*pairwise(self.names), *pairwise(other.names)}
        ordered: list[str] = []
        while left := [name for name in names if name not in ordered]:
            ready = [name for name in left if not any((earlier, name) in steps for earlier in left)]
            if len(ready) != 1:
                return Stages(tuple(names), None)
            ordered += ready
        return Stages(tuple(ordered), other.order_from)

    @property
    def are_bbch(self) -> bool:
        return all(map(bbch, self.names))

    def numbers(self, labels: pd.Series) -> Array:
        """Each label's place in the order, from 0; -1 for any other text."""
        return pd.Index(self.names).get_indexer(pd.Index(labels))

    def spelt_as_here(self, label: str) -> str:
        return next((name for name in self.names if stage_key(name) == stage_key(label)), label)

    def gaps(self) -> list[str]:
        """BBCH codes between the classes, which a model can only call a neighbouring class."""
        intervals = sorted(filter(None, map(bbch, self.names))) if self.are_bbch else []
        gaps, reached = [], 0
        for before, after in pairwise(intervals):
            reached = max(reached, before[1])
            if after[0] > reached + 1:
                gaps.append(tidy(f"{reached + 1}-{after[0] - 1}", "gap"))
        return gaps


def midpoint(label: str) -> float:
    return sum(bbch(label) or (float("nan"),)) / 2


def lies_within(stage: str, reference: str) -> bool:
    """Whether a BBCH class counts as right for a wider reference interval."""
    interval = bbch(reference)
    return bool(interval and interval[0] <= midpoint(stage) <= interval[1])
