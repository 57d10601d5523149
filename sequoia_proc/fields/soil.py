"""The value of an index below which a pixel is soil, found from each map."""

from collections.abc import Sequence

import numpy as np

from sequoia_proc.indices import INDICES
from sequoia_proc.io.files import significant
from sequoia_proc.io.index_layers import as_index, vigour_index
from sequoia_proc.io.raster import Layer, Window

# Whatever Otsu's method says of bare ground or of a closed canopy, soil ends within these.
_PLAUSIBLE = {"ndvi": (0.22, 0.55), "exg": (0.05, 0.2)}
_LEAST_SEPARATION = 0.8  # one normal distribution, split in two, has 0.64
_SAMPLES, _SAMPLE_SIDE = 16, 128


def soil_index(bands: Sequence[str]) -> str | None:
    """The index by which a layer's soil is told: one that rises with the canopy."""
    is_rising = len(bands) == 1 and bands[0] in INDICES and bands[0] != "psri"
    return bands[0] if is_rising else vigour_index(bands)


def soil_threshold(layer: Layer, plots: Sequence[Window]) -> float | None:
    """By Otsu's method, on pixels in and around the plots. None if they fall into no two kinds."""
    from skimage.filters import threshold_otsu

    name, seen = soil_index(layer.bands), [w for w in plots if all(p.stop > p.start for p in w)]
    if not (name and seen):
        return None
    index, rng, samples = as_index(layer, name), np.random.default_rng(0), []
    # A striped file unpacks whole rows for each.
    count = min(_SAMPLES, -(-layer.shape[0] // _SAMPLE_SIDE)) if layer.striped else _SAMPLES
    for number in np.linspace(0, len(seen) - 1, count).astype(int).tolist():
        starts = [
            max(0, int(rng.integers(p.start, p.stop)) - _SAMPLE_SIDE // 2) for p in seen[number]
        ]
        rows, columns = (
            slice(start, min(start + _SAMPLE_SIDE, limit))
            for start, limit in zip(starts, layer.shape, strict=True)
        )
        samples.append(index.read((rows, columns)).ravel())
    values = np.concatenate(samples)
    if not (values := values[np.isfinite(values)]).size:
        return None
    values = values.clip(*np.percentile(values, [0.5, 99.5])).astype(float)
    threshold = float(threshold_otsu(values))
    if name in _PLAUSIBLE:
        return round(float(np.clip(threshold, *_PLAUSIBLE[name])), 2)
    within = sum(
        part.size * part.var()
        for part in (values[values > threshold], values[values <= threshold])
        if part.size
    )
    is_split = within < (1 - _LEAST_SEPARATION) * values.size * values.var()
    return significant(threshold, 3) if is_split else None
