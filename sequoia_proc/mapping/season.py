"""The maps of one folder as a season: which flight is aligned to which."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sequoia_proc.constants import PathLike
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import significant
from sequoia_proc.io.raster import NOT_ALIGNED
from sequoia_proc.mapping.anchoring import (
    CONTROLLED,
    REFERENCE,
    UNASKED,
    Alignment,
    Anchor,
    Reference,
    aligned,
    outline_of,
    preview_for_matching,
)
from sequoia_proc.mapping.control import Control, read_control
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.mapping.stored import Stored
from sequoia_proc.runs.fingerprints import digest_of
from sequoia_proc.sources.opening import Opened


@dataclass(frozen=True, eq=False)
class Earlier:
    """What the folder holds already: the `maps` that can serve as references, from the earliest;
    the alignment of this flight's `own` map, or its `old_map` if that is from before alignments."""

    maps: Sequence[Reference]
    own: Alignment | None = None
    old_map: Reference | None = None


@dataclass(frozen=True, eq=False)
class Aligner:
    """What the user asked for: `unaligned` maps, a `target` map, `control`, or the default."""

    unaligned: bool = False
    target: Reference | None = None
    control: Control | None = None
    workers: int | None = None

    @classmethod
    def of(
        cls, align_to: PathLike | None, control: PathLike | None, workers: int | None
    ) -> Aligner:
        unaligned = str(align_to).lower() == UNASKED and align_to is not None
        if align_to and control and not unaligned:
            raise InputError("--align-to and --control each say where the maps lie. Give only one.")
        target = Reference.at(Path(align_to)) if align_to and not unaligned else None
        return cls(unaligned, target, read_control(Path(control)) if control else None, workers)

    def anchored(self, stored: Stored, images: Sequence[Opened], earlier: Earlier) -> Stored:
        """The placement with the correction that its map is to have."""
        by_gps = stored.corrected(None, None)
        frames = by_gps.placement.placed(images)
        own, outline = _own_anchor(by_gps, frames), outline_of(frames)
        nearby = [other for other in [self.target] if other]
        nearby += [other for other in earlier.maps if other.shows(outline)]
        if self.control and (surveyed := self._surveyed(stored, images, own, nearby)):
            return surveyed
        if self.unaligned:
            return by_gps.corrected(None, Alignment(own, UNASKED))
        anchor, before = self._anchor(own, nearby, earlier), stored.alignment
        # A failed alignment gets another try until its map exists.
        open_to_change = (UNASKED,) if earlier.own else (UNASKED, NOT_ALIGNED)
        if before and before.anchor.id == anchor.id and before.status not in open_to_change:
            return Stored(stored.placement, replace(before, anchor=anchor))
        is_reference = anchor.id == own.id
        references = [other for other in nearby if other.anchor.id == anchor.id]
        if is_reference:
            references = [earlier.old_map] if earlier.old_map else []
        day, crs = frames[0].image.layer.provenance.date, frames[0].ground.crs
        moving = preview_for_matching(frames)
        alignment, found = aligned(moving, crs, day, anchor, references, self.workers)
        alignment = Alignment(anchor, REFERENCE) if is_reference else alignment
        return by_gps.corrected(found.shifts if found else None, alignment)

    def require_control_met(self, alignment: Alignment, earlier: Earlier, flight: str) -> None:
        """Control that serves no flight is a mistake, and must not unsettle the maps."""
        anchors = {other.anchor.id for other in earlier.maps}
        if self.control and alignment.status == NOT_ALIGNED and self._control_id not in anchors:
            raise InputError(
                f"{self.control.path}: {flight} shows none of its points. Check the names of its "
                "images, or its coordinates."
            )

    def _anchor(self, own: Anchor, nearby: Sequence[Reference], earlier: Earlier) -> Anchor:
        if self.target:
            return self.target.anchor
        if self.control:
            surveyed = (other.anchor for other in nearby if other.anchor.id == self._control_id)
            return next(surveyed, replace(own, id=self._control_id))
        if earlier.own and earlier.own.status != UNASKED:
            return earlier.own.anchor  # a map that exists never moves
        return nearby[0].anchor if nearby else own

    @property
    def _control_id(self) -> str:
        assert self.control
        return f"{self.control.path.stem}-{digest_of(self.control.marks, self.control.crs)[:8]}"

    def _surveyed(
        self, stored: Stored, images: Sequence[Opened], own: Anchor, nearby: Sequence[Reference]
    ) -> Stored | None:
        """None for a flight that must get there through another one."""
        assert self.control
        before, is_table = stored.alignment, self.control.marks[0].image is None
        if before and before.anchor.id == self._control_id and before.status == CONTROLLED:
            return stored
        done = [other.anchor for other in nearby if other.anchor.id == self._control_id]
        if is_table and (done or (before and before.status == NOT_ALIGNED)):
            return None
        # A table's points were read off the maps as they lie now; pixels need no map.
        frames = (stored if is_table else stored.corrected(None, None)).placement.placed(images)
        grid = done[0] if done else before.anchor if before else own
        if not (points := self.control.points(frames, grid.crs)):
            return None
        correction, errors = self.control.correction(points, frames)
        anchor = replace(grid, id=self._control_id)
        alignment = Alignment(
            anchor, CONTROLLED, None, correction.error_m, correction.shift_m, errors
        )
        return stored.corrected(correction.shifts, alignment)


def _own_anchor(by_gps: Stored, frames: Sequence[Placed]) -> Anchor:
    ground, first = by_gps.placement.ground, frames[0].image
    name, digest = first.layer.provenance.flight or first.flight, digest_of(ground.terrain.values)
    pixel_m = significant(float(np.median([frame.pixel_m for frame in frames])), 2)
    return Anchor(f"{name}-{digest[:8]}", ground.crs, (0, 0), pixel_m)
