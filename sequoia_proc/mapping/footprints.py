"""Where the pixels of maps and frames lie on the ground."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.runs.fingerprints import stamps
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened, by_flight


@dataclass(frozen=True, eq=False)
class Footprint:
    """Between (point, column and row) and coordinates in `crs`. `alignment` is as in provenance."""

    crs: str
    to_map: Callable[[Array], Array]
    to_pixels: Callable[[Array], Array]
    alignment: str | None

    def degrees(self, pixels: Array) -> Array:
        """The longitude and latitude of (point, column and row)."""
        return reprojected(self.to_map(pixels), self.crs, WGS84)


def footprints(
    images: Sequence[Opened], workers: int | None = None
) -> dict[Source, Footprint | str]:
    """Each image's footprint, or why it has none. Frames lie as on the map last made of them."""
    found: dict[Source, Footprint | str] = {}
    for image in images:
        if (where := image.layer.place) and where.crs:
            alignment = image.layer.provenance.alignment
            found[image.source] = Footprint(where.crs, where.centres, where.pixels_at, alignment)
    loose = [image for image in images if image.source not in found]
    return found | _placed(loose, workers) if loose else found


def placements_in(folder: Path) -> list[tuple[str, int, int]]:
    """Stamps that change when the frames of this folder come to lie elsewhere."""
    return stamps(sorted(folder.parent.parent.glob("*/*/placement*.json")))


def _placed(images: Sequence[Opened], workers: int | None) -> dict[Source, Footprint | str]:
    from sequoia_proc.mapping import placing, stored  # late, since they import SciPy
    from sequoia_proc.mapping.separate_fields import by_field

    found: dict[Source, Footprint | str] = {}
    for suffix, frames in (
        field for flight in by_flight(images) for field in by_field(flight).items()
    ):
        try:
            known = stored.placement_for(frames, stored.flight_files(frames), workers, None)
        except InputError as error:
            why = str(error).removesuffix(placing.PHOTOGRAMMETRY).strip(". ")
            found |= {image.source: f"it is not georeferenced ({why})" for image in frames}
            continue
        stored.keep_with_flight(known, frames, suffix)
        found |= {image.source: why for image, why in known.placement.left_out(frames)}
        status = known.alignment.status if known.alignment else None
        for frame in known.placement.placed(frames):
            to_map = partial(frame.ground.seen, frame.camera)
            found[frame.image.source] = Footprint(frame.ground.crs, to_map, frame.pixels_at, status)
    return found
