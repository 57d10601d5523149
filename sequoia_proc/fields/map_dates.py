"""The day that each map shows."""

from collections.abc import Sequence

from sequoia_proc.io.dates import dates_in_name
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened


def map_dates(maps: Sequence[Opened]) -> tuple[dict[Source, str], list[str]]:
    """Each map's date, empty if unknown, and notes on those.

    Another program's map is dated by its name, or else by one of the two folders above it: its
    tags tell when it was processed.
    """
    dates, notes = {}, []
    for image in maps:
        path, tagged = image.source.path, image.layer.provenance.date
        named = [found for part in path.parts[:-4:-1] if (found := dates_in_name(part))]
        possible = {tagged} if tagged else next(iter(named), set())
        for of_folder in named[1:]:  # which may settle a name that can be read in two ways
            possible = possible & of_folder or possible
        dates[image.source] = min(possible) if len(possible) == 1 else ""
        if len(possible) > 1:
            notes.append(
                f"{path} could be of {' or '.join(sorted(possible))}, so it has no date. Put just "
                "one, written as 2024-08-01, in its name."
            )
    undated = [source.path for source, day in dates.items() if not day]
    if undated and len(maps) > 1 and not notes:
        notes.append(f"{undated[0]} has no date. Put one such as 2024-08-01 in each map's name.")
    return dates, notes
