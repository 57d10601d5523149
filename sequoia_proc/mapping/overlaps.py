"""How far the values of overlapping frames disagree: a check of the calibration without truth."""

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.mapping.placement import Placement
from sequoia_proc.runs.batch import run_all

_MOST_PAIRS = 60
_CELL_PX = 32  # so that a pixel or two of misplacement does not count as disagreement


def disagreements(placement: Placement, workers: int | None) -> Array:
    """(pair, band): the median absolute difference within the overlap, for a sample of pairs.

    A stack's is a share of the value, since its levels may be only relative.
    """

    def compare(pair: Array) -> Array:
        first, second = (placement.frames[number] for number in pair.tolist())
        here, there = (frame.image.layer.load().pixels for frame in (first, second))
        matrix, size = np.linalg.solve(first.to_map, second.to_map), here.shape[:0:-1]
        found = []
        for plane, other in zip(here, there, strict=True):
            moved = cv2.warpPerspective(other, matrix, size, borderValue=(np.nan,))
            apart, level = np.abs(_cells(plane - moved)), np.maximum(_cells(plane), 1e-30)
            shared = (apart / level if len(here) > 1 else apart)[np.isfinite(apart)]
            found.append(np.median(shared) if shared.size else np.nan)
        return np.array(found)

    sample = placement.pairs[:: 1 + len(placement.pairs) // _MOST_PAIRS]
    found = run_all(compare, list(sample), workers=workers)
    bands = len(placement.frames[0].image.layer.bands)
    return np.reshape([of_pair for of_pair in found if np.isfinite(of_pair).all()], (-1, bands))


def _cells(plane: Array) -> Array:
    """The means of whole cells; NaN for one that has a gap."""
    return cv2.resize(plane, None, fx=1 / _CELL_PX, fy=1 / _CELL_PX, interpolation=cv2.INTER_AREA)
