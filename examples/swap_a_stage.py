"""Your own stages over whole flights: another flat field, and a soil mask.

python swap_a_stage.py FLIGHT
"""

import sys

import numpy as np

import sequoia_proc


def cosine_fourth(raw):
    """In place of the camera's vignetting tags, a textbook's fall-off with the angle."""
    for band in raw.bands:
        counts = raw.band(band)  # less the black level, which has come off already
        rows, columns = counts.shape
        y, x = np.ogrid[-rows / 2 : rows / 2, -columns / 2 : columns / 2]
        tangent = np.hypot(x, y) / (1.5 * columns)
        raw = raw.with_band(band, counts * (1 + tangent**2) ** 2)
    return raw


def mask_soil(ndvi):
    values = ndvi.band("ndvi")
    return ndvi.with_band("ndvi", np.where(values > 0.4, values, np.nan))


standard = sequoia_proc.ndvi(sys.argv[1], "ndvi")
canopy = sequoia_proc.ndvi(
    sys.argv[1], "canopy", replace={"correct_vignetting": cosine_fourth}, then=[mask_soil]
)
for before, after in zip(standard.flights, canopy.flights, strict=True):
    print(f"{before.name}: median NDVI {before.median:.2f}, of the canopy alone {after.median:.2f}")
print(sequoia_proc.read_raster(next(canopy.output.glob("*/*.tif"))).provenance.steps)
