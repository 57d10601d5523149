"""One capture through the stages, with a picture of each.

    python one_capture.py FLIGHT [FOLDER]

The pictures go into FOLDER, which is `pictures` by default. `sequoia-proc demo` writes flights to
try it on, such as `demo/flight_dir`.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

import sequoia_proc
from sequoia_proc import stages

source, folder = sys.argv[1], Path(*sys.argv[2:] or ["pictures"])
folder.mkdir(parents=True, exist_ok=True)

flight = sequoia_proc.read_flights(source)[0]
calibration = stages.calibrate(flight)
rig = stages.fit_rig(flight)

raw = stages.read(flight.captures[0], bands=["red", "nir"])
flat = stages.correct_vignetting(raw)
reflectance = stages.to_reflectance(flat, calibration)
straight = stages.undistort(reflectance)
stack = stages.register(straight, rig)
ndvi = stages.ndvi(stack)
high = stages.simulate_altitude(ndvi, to=100, from_height=30)
patches = stages.tile(ndvi, size=50)

sequoia_proc.write_raster(folder / "ndvi.tif", ndvi)
print(ndvi.band("ndvi").shape, ndvi.provenance.steps, stack.residual_px, len(patches))


def grey(values, low=None, high=None):
    """From black at `low` to white at `high`; by default, over all but the extremes."""
    if high is None:
        low, high = np.nanpercentile(values, [0.5, 99.5])
    return np.nan_to_num(255 * (values - low) / (high - low)).clip(0, 255).astype(np.uint8)


def overlay(images):
    """A detail with red in magenta and near infrared, reversed, in green."""
    red, nir = (grey(images.band(band)[380:530, 640:840]) for band in ("red", "nir"))
    return np.dstack([red, 255 - nir, red])


framed = np.pad(patches.band("ndvi")[:48], ((0, 0), (2, 2), (2, 2)), constant_values=1)
pictures = {
    "read": grey(raw.band("nir")),
    "vignetting": grey(flat.band("nir")),
    "reflectance": grey(reflectance.band("nir"), 0, 1),
    "undistorted": grey(straight.band("nir"), 0, 1),
    "unregistered": overlay(straight),
    "registered": overlay(stack),
    "ndvi": grey(ndvi.band("ndvi"), 0, 1),
    "altitude": grey(high.band("ndvi"), 0, 1),
    "patches": grey(np.vstack([np.hstack(row) for row in np.split(framed, 6)]), 0, 1),
}
for name, pixels in pictures.items():
    picture = Image.fromarray(pixels)
    picture.resize((400, 400 * picture.height // picture.width)).save(folder / f"stage-{name}.jpg")
