"""Where on the output grid the bands are compared."""

from dataclasses import dataclass

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.geometry.field import Prior
from sequoia_proc.geometry.matching import block_corners, cut_blocks
from sequoia_proc.geometry.warp import Grid


@dataclass(frozen=True)
class Level:
    """`count` blocks of `side` px, in images made `shrink` times smaller, searched to `reach`."""

    shrink: float
    side: int
    count: int
    reach: int
    prior: Prior = ()

    @property
    def tolerance(self) -> float:
        return 1.5 * self.shrink

    def shape(self, grid: Grid) -> tuple[int, int]:
        return round(grid.height / self.shrink), round(grid.width / self.shrink)

    def blocks(self, image: Array, grid: Grid) -> Array:
        shape = self.shape(grid)
        while image.shape[0] > 2 * shape[0]:  # bilinear halving averages; beyond it, it aliases
            image = cv2.resize(image, (max(shape[1], image.shape[1] // 2), image.shape[0] // 2))
        small = image if image.shape == shape else cv2.resize(image, shape[::-1])
        return cut_blocks(small, self.side, block_corners(shape, self.side, self.count))

    def centres(self, grid: Grid) -> Array:
        corners = block_corners(self.shape(grid), self.side, self.count)
        return np.asarray((corners + self.side / 2) * self.shrink - 0.5 + (grid.left, grid.top))
