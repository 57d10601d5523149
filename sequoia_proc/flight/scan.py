"""The files of a card, grouped into captures by their tags."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from pathlib import Path

from sequoia_proc.cameras import NotRawError, read_frames
from sequoia_proc.cameras.frame import Camera, Frame, Position
from sequoia_proc.cameras.pix4d import OtherBandError
from sequoia_proc.constants import BANDS, BlackLevel, Paths
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.files import TIFF_SUFFIXES, as_paths, visible_files

_BAND_SUFFIX = re.compile(r"([_ -]MS)?[_ -](GRE|RED|REG|NIR|G|R|RE|\d|1[01])$", re.IGNORECASE)


@dataclass(frozen=True, slots=True, eq=False)
class Capture:
    """The bands of one trigger. `faults` says why files that seem to be its own are missing.

    Its flight's id and its height in metres are filled in once the flight is known.
    """

    name: str
    frames: Mapping[str, Frame]
    time: datetime
    is_panel: bool
    faults: tuple[str, ...] = ()
    flight_id: str | None = None
    height_m: float | None = None
    height_source: str | None = None

    @property
    def first(self) -> Frame:
        return next(iter(self.frames.values()))

    @property
    def id(self) -> str:
        return self.first.capture_id

    @property
    def camera(self) -> Camera:
        return self.first.camera

    @property
    def position(self) -> Position | None:
        return next((frame.position for frame in self.frames.values() if frame.position), None)

    @property
    def day(self) -> date:
        """The date where it was taken: a morning in Japan is still the day before in UTC."""
        hours = self.position.longitude / 15 if self.position and self.camera.keeps_utc else 0
        return (self.time + timedelta(hours=hours)).date()

    def without_position(self) -> Capture:
        frames = {band: replace(frame, position=None) for band, frame in self.frames.items()}
        return replace(self, frames=frames)

    def with_black_level(self, black_level: BlackLevel) -> Capture:
        """The same capture, with the sensor model's fixed black level if that is asked for."""
        if black_level == "frame":
            return self
        frames = {
            band: replace(frame, response=replace(frame.response, black=frame.response.model_black))
            for band, frame in self.frames.items()
        }
        return replace(self, frames=frames)

    def frame(self, band: str) -> Frame:
        if band not in self.frames:
            absent = f"{self.first.path} has no {band} band beside it. Copy it from the card."
            raise FrameError(" ".join(self.faults) or absent)
        return self.frames[band]


@dataclass(frozen=True)
class Scan:
    """`unreadable` holds the files that belong to no capture, each with its fault."""

    captures: list[Capture]
    unreadable: dict[Path, str]
    notes: list[str]


def spread_sample(captures: Sequence[Capture], count: int) -> list[Capture]:
    """Captures from the middles of equal stretches, which avoids take-off and landing."""
    places = {int((number + 0.5) * len(captures) / count) for number in range(count)}
    return [captures[place] for place in sorted(places)]


def find_frames(sources: Paths, suffixes: Sequence[str] = TIFF_SUFFIXES) -> list[Path]:
    """Every file with one of these suffixes in these folders, at any depth, once."""
    found: dict[Path, None] = {}
    for source in as_paths(sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Give the folder that holds the frames.")
        root = source.resolve()
        found.update(dict.fromkeys(visible_files(root, suffixes) if root.is_dir() else [root]))
    return list(found)


def scan_frames(files: Sequence[Path], panels: Sequence[Path] = ()) -> Scan:
    """Read the tags of all frames. Captures with a file in `panels` count as panel captures."""
    in_sources, panel_files = dict.fromkeys(files), set(panels)
    paths = in_sources | dict.fromkeys(_beside(panel_files))
    frames, faults = read_frames(paths)
    damaged = {
        path: str(e)
        for path, e in faults.items()
        if not isinstance(e, NotRawError | OtherBandError)
    }
    named = {frame.capture_id for frame in frames if frame.path in panel_files}
    frames = [f for f in frames if f.path in in_sources or f.capture_id in named]
    damaged = {p: why for p, why in damaged.items() if p in in_sources or p in panel_files}
    if not frames:
        raise InputError(_why_none({path: faults[path] for path in files}))
    captures, copies = _group(frames, named)
    captures, unreadable = _assign_faults(captures, damaged)
    notes = []
    if skipped := sorted({str(e) for e in faults.values() if isinstance(e, OtherBandError)}):
        notes.append(f"These bands are not processed and were skipped: {', '.join(skipped)}.")
    if processed := [
        p for p, e in faults.items() if isinstance(e, NotRawError) and p in in_sources
    ]:
        notes.append(
            f"{len(processed):,} processed raster(s), such as {processed[0]}, were skipped."
        )
    if copies:
        notes.append(f"{copies} files are second copies of other files and were used once.")
    return Scan(_named_apart(captures), unreadable, notes)


def _why_none(faults: Mapping[Path, FrameError]) -> str:
    """The commonest reasons, each with the first file that it holds for."""
    alike: dict[str, list[str]] = defaultdict(list)
    for path, error in faults.items():
        is_band = isinstance(error, OtherBandError)
        text = (
            f"{path} is of the band {error}. Add the capture's other bands." if is_band else error
        )
        alike[str(text).replace(str(path), "")].append(str(text))
    return "\n".join(
        first + (f" The same holds for {len(others)} more file(s)." if others else "")
        for first, *others in sorted(alike.values(), key=len, reverse=True)[:3]
    )


def _beside(files: Iterable[Path]) -> list[Path]:
    """One band names a panel capture; the others are looked for in its folder."""
    return find_frames(sorted({path.parent for path in files}))


def _stem(path: Path) -> str:
    return _BAND_SUFFIX.sub("", path.stem) or path.stem


def _group(frames: Sequence[Frame], panel_ids: set[str]) -> tuple[list[Capture], int]:
    groups: dict[str, dict[str, Frame]] = defaultdict(dict)
    for frame in frames:
        groups[frame.capture_id].setdefault(frame.band, frame)
    captures = []
    for capture_id, by_band in groups.items():
        ordered = {band: by_band[band] for band in BANDS if band in by_band}
        first = next(iter(ordered.values()))
        is_panel = capture_id in panel_ids or any(frame.is_panel for frame in ordered.values())
        captures.append(Capture(_stem(first.path), ordered, first.time, is_panel))
    return captures, len(frames) - sum(map(len, groups.values()))


def _assign_faults(
    captures: list[Capture], damaged: dict[Path, str]
) -> tuple[list[Capture], dict[Path, str]]:
    """A damaged file has no tags to group it by, so its name has to do."""
    if not damaged:
        return captures, {}
    owners: dict[tuple[Path, str], int] = {}
    for index, capture in enumerate(captures):
        folders = {frame.path.parent for frame in capture.frames.values()}
        if len(folders) > 1:  # one folder per band
            folders |= {folder.parent for folder in folders}
        owners |= {(folder, capture.name): index for folder in folders}
    unreadable = {}
    for path, why in damaged.items():
        places = [(folder, _stem(path)) for folder in path.parents[:2]]
        owner = next((owners[place] for place in places if place in owners), None)
        if owner is None:
            unreadable[path] = why
        else:
            captures[owner] = replace(captures[owner], faults=(*captures[owner].faults, why))
    return captures, unreadable


def _named_apart(captures: list[Capture]) -> list[Capture]:
    """Cameras restart their numbering, and some file systems ignore letter case."""
    seen: Counter[str] = Counter()
    renamed = []
    for capture in captures:
        name = capture.name
        while seen[name.casefold()]:
            seen[capture.name.casefold()] += 1
            name = f"{capture.name}-{seen[capture.name.casefold()]}"
        seen[name.casefold()] += 1
        renamed.append(replace(capture, name=name))
    return renamed
