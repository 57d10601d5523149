"""Where the pixels of maps and frames lie on the ground."""

from collections.abc import Sequence
from dataclasses import dataclass

from sequoia_proc.arrays import Array
from sequoia_proc.errors import InputError
from sequoia_proc.geometry.homography import transform_points
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened, by_flight


@dataclass(frozen=True, eq=False)
class Footprint:
    """`to_map` takes a pixel's column and row to coordinates in `crs`."""

    crs: str
    to_map: Array

    def degrees(self, pixels: Array) -> Array:
        """The longitude and latitude of (point, column and row)."""
        return reprojected(transform_points(self.to_map, pixels), self.crs, WGS84)


def footprints(
    images: Sequence[Opened], workers: int | None = None
) -> dict[Source, Footprint | str]:
    """Each image's footprint, or why it has none. Frames are placed as for a mosaic."""
    found: dict[Source, Footprint | str] = {}
    for image in images:
        if (where := image.layer.place) and where.crs:
            found[image.source] = Footprint(where.crs, where.moved(0.5, 0.5).matrix)
    loose = [image for image in images if image.source not in found]
    return found | _placed(loose, workers) if loose else found


def _placed(images: Sequence[Opened], workers: int | None) -> dict[Source, Footprint | str]:
    from sequoia_proc.mapping.placement import PHOTOGRAMMETRY, place
    from sequoia_proc.mapping.separate_fields import by_field  # late, since both import SciPy

    found: dict[Source, Footprint | str] = {}
    for frames in (field for flight in by_flight(images) for field in by_field(flight)):
        try:
            placement = place(frames, workers)
        except InputError as error:
            why = f"it is not georeferenced ({str(error).removesuffix(PHOTOGRAMMETRY).strip('. ')})"
            found |= {image.source: why for image in frames}
        else:
            found |= {image.source: why for image, why in placement.left_out}
            found |= {f.image.source: Footprint(placement.crs, f.to_map) for f in placement.frames}
    return found
