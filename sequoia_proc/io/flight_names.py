"""A flight's identity, and its name for people.

An id such as `2024-06-18_0130_60m-3fa9c2d1` is the flight's date, start and leg, then a digest of
its camera and captures. Its name is as little of that as tells it from the flights that it meets.
"""

import re
from collections import Counter
from collections.abc import Iterable


def names_of(flight_id: str) -> tuple[str, str, str]:
    """Plainest first."""
    timed = flight_id.rpartition("-")[0]
    return re.sub(r"_\d{4}", "", timed, count=1), timed, flight_id


def names_from(name: str, flight_id: str) -> tuple[str, ...]:
    """The name that a flight has been given, and its longer ones."""
    names = names_of(flight_id) if flight_id else ()
    return names[names.index(name) :] if name in names else (name, *names[1:])


def told_apart(flight_ids: Iterable[str]) -> dict[str, str]:
    """For each id, the plainest name that none of the others could have."""
    names = {flight_id: names_of(flight_id) for flight_id in flight_ids}
    claims = Counter(name for candidates in names.values() for name in set(candidates))
    return {
        flight_id: next(name for name in candidates if claims[name] == 1)
        for flight_id, candidates in names.items()
    }


def name_among(name: str, flight_id: str, apart: dict[str, str]) -> str:
    """A flight keeps its `name`, unless `told_apart` found that it needs a longer one."""
    needed = apart.get(flight_id, name)
    return needed if needed in names_from(name, flight_id) else name
