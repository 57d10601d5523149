"""One raster value (pixels, band names, provenance), and its reading and writing."""

from sequoia_proc.raster.foreign import Decoding
from sequoia_proc.raster.reading import open_raster, read_raster
from sequoia_proc.raster.value import RGB, Georeference, Layer, Provenance, Raster, Shape, Window
from sequoia_proc.raster.writing import write_raster

__all__ = [
    "RGB",
    "Decoding",
    "Georeference",
    "Layer",
    "Provenance",
    "Raster",
    "Shape",
    "Window",
    "open_raster",
    "read_raster",
    "write_raster",
]
