"""The frames or photos under a path, as the flights that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.files import PHOTO_SUFFIXES, TIFF_SUFFIXES
from sequoia_proc.io.flight_names import told_apart
from sequoia_proc.runs.fingerprints import digest_of
from sequoia_proc.runs.lineage import Lineage
from sequoia_proc.sources.finding import find_sources
from sequoia_proc.sources.opening import Opened, by_flight, open_all

_LONGEST_PAUSE = timedelta(minutes=30)


def find_flights(
    source: Path, lineage: Lineage, skip: Path, photos: bool
) -> tuple[list[list[Opened]], list[str], list[str]]:
    """Its finished frames, or its `photos` if those are asked for or all that it has.

    Also returns what was left out, and notes.
    """
    found = find_sources(source, lineage, TIFF_SUFFIXES + PHOTO_SUFFIXES, skip=[skip])
    photos = photos or all(each.is_photo for each in found.sources)
    if not (chosen := [each for each in found.sources if each.is_photo == photos]):
        raise InputError(f"{source} holds no photos. Leave out --photos.")
    notes, others = list(found.notes), len(found.sources) - len(chosen)
    hint = f"{source} also holds {others:,} photo(s); --photos maps those." * bool(
        others and not photos
    )
    try:
        images, faults = open_all(chosen)
    except FrameError as error:
        raise FrameError(f"{error} {hint}".strip()) from error
    frames = [image for image in images if not image.layer.place]
    if not frames:
        raise InputError(
            f"{source} holds maps already. Name a folder of frames, such as ndvi. {hint}".strip()
        )
    if len(frames) < len(images):
        notes.append(f"{len(images) - len(frames)} raster(s) are maps already, and were not used.")
    flights = photo_flights(frames) if photos else by_flight(frames)
    return flights, [*faults, *found.left_out], [*notes, *filter(None, [hint])]


def photo_flights(photos: Sequence[Opened]) -> list[list[Opened]]:
    """Those of one camera with no long pause between them, in whatever folders.

    Each is in order of time, and named after its date. Photos with no time go by their folder.
    """
    by_camera, untimed = defaultdict(list), defaultdict(list)
    for photo in sorted(photos, key=lambda photo: photo.layer.provenance.time or ""):
        known = photo.layer.provenance
        if known.time:
            by_camera[known.camera, known.serial, known.simulated].append(photo)
        else:
            untimed[photo.flight].append(photo)
    flights: dict[str, list[Opened]] = {}
    for camera, series in by_camera.items():
        last = datetime.min
        for photo in series:
            moment = datetime.fromisoformat(photo.layer.provenance.time or "")
            if moment - last > _LONGEST_PAUSE:
                flight = flights[f"{moment:%Y-%m-%d_%H%M}-{digest_of(camera, moment)[:8]}"] = []
            flight.append(photo)
            last = moment
    names = told_apart(flights)
    return [
        *(
            [_of_flight(photo, key, names[key]) for photo in flight]
            for key, flight in flights.items()
        ),
        *untimed.values(),
    ]


def _of_flight(photo: Opened, flight_id: str, name: str) -> Opened:
    known = replace(photo.layer.provenance, flight=name, flight_id=flight_id)
    return Opened(photo.source, replace(photo.layer, provenance=known), name)
