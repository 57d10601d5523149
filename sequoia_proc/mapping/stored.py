"""A flight's placement as a file, so that it is found once and serves every product."""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from glob import escape
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from sequoia_proc.errors import InputError, OutputError
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.io.files import write_text
from sequoia_proc.mapping.anchoring import Alignment, Anchor
from sequoia_proc.mapping.placement import Ground, Placement, Pose, frame_key
from sequoia_proc.mapping.placing import place
from sequoia_proc.mapping.surface import Surface
from sequoia_proc.runs.records import RECORD_NAME
from sequoia_proc.sources.opening import Opened

FORMAT_VERSION = 1
_NAME = "placement{}.json"


@dataclass(frozen=True, eq=False)
class Stored:
    """A placement, and the alignment that its ground's correction comes from."""

    placement: Placement
    alignment: Alignment | None = None

    @cached_property
    def text(self) -> str:
        ground, poses = self.placement.ground, self.placement.poses
        return json.dumps(
            {
                "format_version": FORMAT_VERSION,
                "crs": ground.crs,
                "origin": ground.origin.tolist(),
                "figures": self.placement.figures,
                "alignment": self.alignment and asdict(self.alignment),
                "poses": {key: p if isinstance(p, str) else vars(p) for key, p in poses.items()},
                "terrain": ground.terrain.to_json(),
                "correction": ground.correction and ground.correction.to_json(),
            }
        )

    def corrected(self, correction: Surface | None, alignment: Alignment | None) -> Stored:
        ground = replace(self.placement.ground, correction=correction)
        return Stored(replace(self.placement, ground=ground), alignment)


def alignment_from_json(stored: dict[str, Any]) -> Alignment:
    return replace(Alignment(**stored), anchor=Anchor(**stored["anchor"]))


def read_stored(path: Path) -> Stored | None:
    """None if it is missing or damaged, since it can be found again."""
    try:
        stored = json.loads(path.read_bytes())
        is_newer = stored["format_version"] > FORMAT_VERSION
        if not is_newer:
            correction = stored["correction"] and Surface.from_json(stored["correction"])
            terrain = Surface.from_json(stored["terrain"])
            ground = Ground(stored["crs"], np.array(stored["origin"]), terrain, correction)
            poses = {k: p if isinstance(p, str) else Pose(**p) for k, p in stored["poses"].items()}
            alignment = stored["alignment"] and alignment_from_json(stored["alignment"])
            return Stored(Placement(ground, poses, stored["figures"]), alignment)
    except OSError, ValueError, LookupError, TypeError:
        return None
    raise InputError(f"{path} is from a newer release. Upgrade sequoia-proc to open it.")


def flight_files(frames: Sequence[Opened]) -> list[Path]:
    """Where the flight's placement may be: with its frames, or with another product beside them."""
    folder = frames[0].source.path.parent
    if not (folder / RECORD_NAME).exists():
        return []
    beside = folder.parent.parent.glob(
        f"*/{escape(frames[0].layer.provenance.flight or '')}*/{_NAME.format('*')}"
    )
    return [*dict.fromkeys([*sorted(folder.glob(_NAME.format("*"))), *sorted(beside)])]


def keep_with_flight(stored: Stored, frames: Sequence[Opened], suffix: str) -> None:
    """Only in our own folders, and not from simulated frames, whose poses are coarser."""
    first = frames[0]
    path = first.source.path.with_name(_NAME.format(suffix))
    if (
        path.with_name(RECORD_NAME).exists()
        and first.layer.provenance.calibration
        and not first.layer.provenance.simulated
    ):
        earlier = read_stored(path)
        if not earlier or (earlier.text != stored.text and not _is_part(stored, earlier)):
            with suppress(OutputError):  # an archive may be read-only
                write_text(path, stored.text)


def _is_part(part: Stored, whole: Stored) -> bool:
    return {*part.placement.poses} < {*whole.placement.poses}


def placement_for(
    frames: Sequence[Opened], files: Iterable[Path], workers: int | None, scheduler: str | None
) -> Stored:
    """From the first of these files that holds the flight, or else found now."""
    keys = {frame_key(frame): frame for frame in frames}
    for stored in filter(None, map(read_stored, files)):
        poses = stored.placement.poses
        lacking = [frame for key, frame in keys.items() if key not in poses]
        if not lacking and stored.placement.placed(frames):
            return stored
        if 0 < 2 * len(lacking) < len(frames) and _lie_within(lacking, stored.placement):
            return replace(stored, placement=place(frames, stored.placement, workers, scheduler))
    return Stored(place(frames, None, workers, scheduler))


def _lie_within(frames: Sequence[Opened], placement: Placement) -> bool:
    """Whether its terrain serves them too, as it does captures that one product rejected."""
    known = [frame.layer.provenance for frame in frames]
    degrees = np.array([(k.longitude, k.latitude) for k in known if k.latitude is not None], float)
    ground, poses = (
        placement.ground,
        [p.values for p in placement.poses.values() if isinstance(p, Pose)],
    )
    places = reprojected(degrees.reshape(-1, 2), WGS84, ground.crs) - ground.origin
    cameras = np.array(poses)
    return bool((KDTree(cameras[:, :2]).query(places)[0] < 0.5 * np.median(cameras[:, 2])).all())
