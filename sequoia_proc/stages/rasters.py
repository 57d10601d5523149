"""The stages that take any raster: an index, a simulated height, and patches."""

from dataclasses import replace

import numpy as np

from sequoia_proc import altitude
from sequoia_proc.constants import (
    LENS_BLUR_PX,
    MAX_NO_DATA,
    PATCH_SIDE,
    SENSOR_NOISE,
    STUDY_CROP,
    AltitudeMethod,
)
from sequoia_proc.errors import InputError
from sequoia_proc.indices import find_index
from sequoia_proc.io.index_layers import as_index, index_provenance, spectral_names
from sequoia_proc.io.raster import HasRaster, Layer, Raster, band_number
from sequoia_proc.patches.tiling import Patches, Tiling, cut
from sequoia_proc.stages.geometry import on_grid
from sequoia_proc.stages.images import CaptureImages
from sequoia_proc.stages.order import then


def ndvi(stack: CaptureImages | Raster) -> Raster:
    """NDVI = (nir − red) / (nir + red), from −1 to 1. The same as `index(stack, "ndvi")`.

    Args:
        stack: What `register` or an earlier stage returned, or a raster with those two bands.

    Returns:
        A raster with the one band `ndvi`.

    Raises:
        InputError: If a band is missing.
        StageOrderError: If an index has been taken already.
    """
    return index(stack, "ndvi")


def index(stack: CaptureImages | Raster, name: str) -> Raster:
    """A vegetation index. The function of arrays is `sequoia_proc.compute_index`.

    Args:
        stack: What `register` or an earlier stage returned, or a raster with the index's bands.
        name: One of `sequoia_proc.INDICES`, or `NAME=FORMULA`; see docs/method.md.

    Returns:
        A raster with one band, called after the index.

    Raises:
        InputError: If the index is not known, or one of its bands is missing.
        StageOrderError: If an index has been taken already.
    """
    formula = find_index(name)
    steps = then(stack.provenance.steps, f"index={formula.name}")
    for band in formula.bands:
        band_number(spectral_names(stack.bands), band)
    if isinstance(stack, Raster) or stack.is_resampled:
        made = as_index(Layer.of(stack.as_raster()), name).load()
        return replace(made, provenance=replace(made.provenance, steps=steps))
    stack = on_grid(stack)
    assert stack.warp
    pixels = np.empty((1, stack.warp.grid.height, stack.warp.grid.width), np.float32)
    for columns, strips in stack.strips(formula.bands):  # the whole bands are never needed
        formula.of(strips, pixels[0, :, columns])
    known = index_provenance(stack.provenance, stack.bands, formula)
    return Raster(pixels, (formula.name,), replace(known, steps=steps))


def simulate_altitude(
    raster: HasRaster,
    to: float,
    from_height: float | None = None,
    *,
    method: AltitudeMethod = "bilinear",
    keep_size: bool = False,
    blur: float = LENS_BLUR_PX,
    noise: float = SENSOR_NOISE,
) -> Raster:
    """What the same ground would look like from higher up: smaller by `from_height` / `to`.

    Args:
        raster: A raster, or the result of any stage.
        to: The new height above the ground, in metres.
        from_height: The height that it was taken from, in metres. By default, its provenance's.
        method: `bilinear` resizes, as the rice study did. `optical` averages over the larger
            pixel and the lens's blur, and adds noise; give it bands, and take the index after.
        keep_size: Scale the result back up to the size that it had.
        blur: For `optical`, the lens's Gaussian blur in pixels.
        noise: For `optical`, the noise as a share of the signal.

    Returns:
        The smaller raster, whose provenance says that it is simulated.

    Raises:
        InputError: If the height is unknown, or above `to`.
        StageOrderError: If it is simulated already.
    """
    source = raster.as_raster()
    then(source.provenance.steps, "simulate_altitude")
    from_m = from_height or source.provenance.height_m
    if from_m is None or not 0 < from_m <= to * altitude.SAME_HEIGHT:
        cause = (
            "is not known" if from_m is None else f"is {from_m:g} m, which is not below {to:g} m"
        )
        raise InputError(f"The raster's height {cause}. Give its true height as from_height.")
    higher = altitude.HigherCamera(method, keep_size, blur, noise)
    return higher.view_of(Layer.of(source), from_m, to).load()


def tile(
    raster: HasRaster,
    size: int = PATCH_SIDE,
    *,
    stride: int | None = None,
    crop: str = STUDY_CROP,
    max_no_data: float = MAX_NO_DATA,
) -> Patches:
    """Cut a raster into square patches.

    Args:
        raster: A raster, or the result of any stage.
        size: A patch's side in pixels.
        stride: From one patch to the next, in pixels. By default, `size`.
        crop: The central part of a frame to use, as `WIDTHxHEIGHT` in pixels, or `full`. It shrinks
            with a simulated height. A map is always tiled whole.
        max_no_data: Patches with a greater share of no data are left out.

    Returns:
        A sequence of (band, row, column) arrays, with the place of each.

    Raises:
        InputError: If not even one patch fits.
    """
    layer, tiling = Layer.of(raster.as_raster()), Tiling(size, stride, crop, max_no_data)
    rows, columns = map(len, tiling.corners(layer))
    if not rows * columns:
        raise InputError(f'No patch of {size} px fits. Give crop="full", or a smaller size.')
    return cut(layer, tiling, (slice(0, rows), slice(0, columns)))
