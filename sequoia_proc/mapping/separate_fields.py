"""One flight's frames by field, since a crew can reach the next field within the half hour."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from sequoia_proc.io.crs import local_metres
from sequoia_proc.sources.opening import Opened

_LEAST_CELL_M = 100.0
_CELL_HEIGHTS = 2.0  # wider than any gap between the lines of one survey
_LEAST_FRAMES = 3  # fewer are false fixes, or single photos


def by_field(frames: Sequence[Opened]) -> dict[str, list[Opened]]:
    """Groups with no frame near another's, in the order flown. Strays go with the largest.

    Each is under what to add to the flight's name: nothing, `-field2` and so on.
    """
    ordered = sorted(frames, key=lambda frame: frame.layer.provenance.time or "")
    known = [frame.layer.provenance for frame in ordered]
    tags = np.array(
        [(frame.longitude, frame.latitude, frame.height_m or 0) for frame in known], float
    )
    placed = np.isfinite(tags).all(1)
    if not placed.any():
        return {"": ordered}
    origin = np.median(tags[placed], 0)
    metres = local_metres(tags[placed, :2], origin[:2])
    cell_m = max(_LEAST_CELL_M, _CELL_HEIGHTS * origin[2])
    cells, cell_of = np.unique(metres // cell_m, axis=0, return_inverse=True)
    tree = KDTree(cells)
    touching = tree.sparse_distance_matrix(tree, 1.5)
    field = np.full(len(ordered), -1)
    field[placed] = connected_components(touching, directed=False)[1][cell_of]
    sizes = np.bincount(field[placed])
    field[~placed | (sizes[field] < _LEAST_FRAMES)] = sizes.argmax()
    return {
        f"-field{count}" * (count > 1): [
            ordered[i] for i in np.flatnonzero(field == number).tolist()
        ]
        for count, number in enumerate(dict.fromkeys(field.tolist()), 1)
    }
