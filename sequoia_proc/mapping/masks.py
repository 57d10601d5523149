"""Which pixels of a raster to keep: by a mask image, a polygon of pixels, or a field's outline."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.errors import FrameError, InputError
from sequoia_proc.io.decoding import Decoding
from sequoia_proc.io.files import PHOTO_SUFFIXES, TIFF_SUFFIXES, visible_files
from sequoia_proc.io.gdal import open_dataset, placeless_allowed
from sequoia_proc.io.outlines import Boundaries
from sequoia_proc.io.raster import Georeference, Layer, Window
from sequoia_proc.io.reading import open_raster
from sequoia_proc.mapping.footprints import Footprint
from sequoia_proc.patches.tiling import Keep
from sequoia_proc.sources.finding import Source
from sequoia_proc.sources.opening import Opened

_PIXELS = Georeference("", (1, 0, 0, 0, 1, 0))


def window_transform(place: Georeference, window: Window) -> Any:
    from rasterio import Affine

    return Affine(*place.moved(window[0].start, window[1].start).transform)


def _pixel_centres(window: Window) -> tuple[Array, Array]:
    return np.arange(window[0].start, window[0].stop), np.arange(window[1].start, window[1].stop)


def inside_shapes(shapes: Sequence[Any] | Array, place: Georeference, window: Window) -> Array:
    """True for the pixels of a window whose centres lie in one of the shapes."""
    from rasterio.features import geometry_mask

    shape = tuple(map(len, _pixel_centres(window)))
    if not len(shapes):
        return np.zeros(shape, bool)
    with placeless_allowed():
        return np.asarray(
            geometry_mask(shapes, shape, window_transform(place, window), invert=True)
        )


def within_boundary(shapes: Array, footprint: Footprint) -> Keep:
    """`shapes` are in the footprint's coordinate system."""
    import shapely

    def keep(window: Window) -> Array:
        rows, columns = window
        box = shapely.box(columns.start - 1, rows.start - 1, columns.stop, rows.stop)
        step = box.length / 64  # over terrain, a straight line in one is bent in the other
        ground = shapely.make_valid(shapely.transform(box.segmentize(step), footprint.to_map))
        # Cut first: far parts of an outline can lie beyond a tilted frame's horizon.
        near = shapely.intersection(shapes[shapely.intersects(shapes, ground)], ground)
        near = shapely.segmentize(near, ground.length / 64)
        seen = shapely.transform(near, lambda xy: footprint.to_pixels(xy) + 0.5)
        return inside_shapes(seen[shapely.area(seen) > 0], _PIXELS, window)

    return keep


class Plots:
    """Outlines, for images whose footprints are known."""

    def __init__(self, outlines: Boundaries, grounds: Mapping[Source, Footprint | str]) -> None:
        import shapely

        self._names, self._grounds = np.array(outlines.names(), object), grounds
        self._tree = cache(lambda crs: shapely.STRtree(outlines.in_crs(crs)))

    def keep(self, image: Opened) -> Keep:
        ground = self._ground(image)
        return within_boundary(self._tree(ground.crs).geometries, ground)

    def at(self, image: Opened, pixels: Array) -> list[str]:
        """The name of the outline at each (column, row), or of the nearest."""
        import shapely

        if not len(pixels):
            return []
        ground = self._ground(image)
        return [*self._names[self._tree(ground.crs).nearest(shapely.points(ground.to_map(pixels)))]]

    def _ground(self, image: Opened) -> Footprint:
        if isinstance(ground := self._grounds[image.source], str):
            raise FrameError(f"{image.source.path}: {ground}. Use --mask or --polygon for it.")
        return ground


def parse_polygon(text: str) -> Array:
    numbers = re.findall(r"-?\d+\.?\d*", text)
    if len(numbers) < 6 or len(numbers) % 2:
        raise InputError(
            f"--polygon: cannot read '{text}'. Give three or more x,y pairs of pixels."
        )
    return np.array(numbers, float).reshape(-1, 2)


def within_polygon(corners: Array, layer: Layer) -> Keep:
    """`corners` are pixels of the frame as it was before any simulation shrank it."""
    ring = np.vstack([corners, corners[:1]]) * (layer.provenance.shrink or 1)
    shapes = [{"type": "Polygon", "coordinates": [ring.tolist()]}]
    return lambda window: inside_shapes(shapes, _PIXELS, window)


@dataclass(frozen=True)
class Masks:
    """One mask for every raster, or a folder of them named after the captures. Black is out."""

    path: Path
    by_name: dict[str, Path]

    @classmethod
    def at(cls, path: Path) -> Masks:
        if not path.exists():
            raise InputError(f"{path} does not exist. Give a mask image, or a folder of them.")
        files = visible_files(path, TIFF_SUFFIXES + PHOTO_SUFFIXES) if path.is_dir() else ()
        return cls(path, {file.stem.casefold(): file for file in files})

    def keep(self, layer: Layer, capture: str) -> Keep:
        path = self.by_name.get(capture.casefold()) if self.path.is_dir() else self.path
        if path is None:
            raise FrameError(f"{self.path} has no mask for {capture}. Add {capture}.png to it.")
        if path.suffix.lower() not in TIFF_SUFFIXES:
            return _stretched(_picture(path), layer, path)
        mask = open_raster(path, Decoding(scale=1, nodata=np.nan))
        if mask.place and mask.place.crs and layer.place and layer.place.crs:
            return _reprojected(path, mask.place.crs, layer.place)
        return _stretched(mask, layer, path)


def _picture(path: Path) -> Layer:
    grey = (
        cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE)
        if path.stat().st_size
        else None
    )
    if grey is None:
        raise InputError(f"{path} is not an image. Save the mask as a PNG or a TIFF.")
    white = grey > grey.max() / 2  # JPEG leaves faint greys in the black
    return Layer((grey.shape[0], grey.shape[1]), ("mask",), lambda window: white[window][None])


def _stretched(mask: Layer, layer: Layer, path: Path) -> Keep:
    down, across = np.divide(mask.shape, layer.shape)
    if abs(down / across - 1) > 0.02:
        raise FrameError(
            f"{path} is {mask.shape[1]} × {mask.shape[0]} px, which is not the shape of a raster "
            f"of {layer.shape[1]} × {layer.shape[0]}. Paint the mask over one of the rasters."
        )

    def keep(window: Window) -> Array:
        rows, columns = _pixel_centres(window)
        rows, columns = ((rows + 0.5) * down).astype(int), ((columns + 0.5) * across).astype(int)
        part = mask.read((slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)))[0]
        return np.asarray(part[np.ix_(rows - rows[0], columns - columns[0])] > 0)

    return keep


def _reprojected(path: Path, crs: str, place: Georeference) -> Keep:
    from rasterio.vrt import WarpedVRT

    def keep(window: Window) -> Array:
        height, width = map(len, _pixel_centres(window))
        grid = {"transform": window_transform(place, window), "height": height, "width": width}
        with open_dataset(path) as mask, WarpedVRT(mask, crs, place.crs, **grid) as moved:
            return np.asarray(moved.read(1, masked=True).filled(0) > 0)

    return keep
