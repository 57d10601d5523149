"""A field of rice in rows, with plots, tracks and patches of poor growth."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from sequoia_proc.arrays import Array

SOIL = {"blue": 0.07, "green": 0.10, "red": 0.13, "red_edge": 0.16, "nir": 0.19}
TRACK = {"blue": 0.17, "green": 0.22, "red": 0.26, "red_edge": 0.30, "nir": 0.33}
GREEN_LEAF = {"blue": 0.03, "green": 0.09, "red": 0.035, "red_edge": 0.30, "nir": 0.55}
RIPE_LEAF = {"blue": 0.07, "green": 0.17, "red": 0.19, "red_edge": 0.33, "nir": 0.42}
_ROW_SPACING_M = 0.36


@dataclass(frozen=True)
class Growth:
    """How much ground the plants cover, how yellow they are, and how many ears show."""

    cover: float
    yellowing: float
    ears: float


STAGES = {
    "tillering": Growth(0.30, 0.05, 0.0),
    "panicle-forming": Growth(0.60, 0.02, 0.0),
    "booting": Growth(0.92, 0.0, 0.0),
    "heading": Growth(1.0, 0.10, 0.5),
    "ripening": Growth(0.95, 0.55, 0.8),
}


@dataclass(frozen=True)
class Scene:
    """A square of `size` texels centred on the origin, which repeats beyond its edges."""

    stage: str = "panicle-forming"
    seed: int = 0
    size: int = 2048
    texel_m: float = 0.03
    plots_across: int = 4
    track_m: float = 1.4

    @property
    def side_m(self) -> float:
        return self.size * self.texel_m

    def reflectance(self, band: str, east: Array, north: Array) -> Array:
        """The truth at points of the ground, given as two 2-D arrays of metres."""
        x, y = (np.float32(self.size / 2) + axis / self.texel_m for axis in (east, -north))
        maps = x.astype(np.float32), y.astype(np.float32)
        return cv2.remap(self.bands[band], *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)

    def plot_corners(self, margin_m: float = 0.5) -> dict[str, Array]:
        """East and north of each plot's corners, `margin_m` inside its tracks."""
        plot_m = self.side_m / self.plots_across
        half = (plot_m - self.track_m) / 2 - margin_m
        square = half * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
        middle = (self.plots_across - 1) / 2
        return {
            f"{chr(ord('A') + row)}{column + 1}": square
            + np.multiply((column - middle, middle - row), plot_m)
            for row, column in np.ndindex(self.plots_across, self.plots_across)
        }

    @cached_property
    def bands(self) -> dict[str, Array]:
        growth = STAGES[self.stage]
        field = np.random.default_rng(self.seed)  # the same plots and poor patches all season
        day = np.random.default_rng([self.seed, list(STAGES).index(self.stage)])
        metres = np.arange(self.size, dtype=np.float32) * self.texel_m
        plot_m = self.side_m / self.plots_across
        plot = (metres // plot_m).astype(int) % self.plots_across
        plot_vigour = field.normal(0, 0.07, (self.plots_across,) * 2).astype(np.float32)
        vigour = 1 + plot_vigour[plot][:, plot] + 0.04 * self._noise(field, 1.5)
        vigour -= 0.45 * np.clip(self._noise(field, 4.0) - 1.1, 0, 1)
        from_track = np.abs((metres + plot_m / 2) % plot_m - plot_m / 2)
        edge = np.minimum.outer(from_track, from_track) + 0.05 * self._noise(field, 0.3)
        track = np.clip((self.track_m / 2 - edge) / 0.12 + 0.5, 0, 1)
        spacing = self.side_m / round(self.side_m / max(_ROW_SPACING_M, 6 * self.texel_m))
        from_row = np.abs(metres / spacing % 1 - 0.5) * 2
        reach = 1.15 * growth.cover * vigour + 0.16 * self._noise(day, 0.1) - from_row
        cover = np.clip(reach / 0.35 + 0.5, 0, 1) * (1 - track)
        yellow = growth.yellowing * (2 - vigour) + 0.25 * growth.ears * np.clip(
            self._noise(day, 0.06), 0, 2
        )
        yellow = np.clip(yellow, 0, 1)
        shade = 1 + 0.09 * self._noise(day, 0.07) + 0.04 * self._noise(field, 0.5)
        leaves, ground, names = (
            shade * cover,
            shade * (1 - cover),
            ("green", "red", "red_edge", "nir"),
        )
        shares = cv2.merge(
            [leaves * (1 - yellow), leaves * yellow, ground * (1 - track), ground * track]
        )
        spectra = np.array(
            [[kind[b] for kind in (GREEN_LEAF, RIPE_LEAF, SOIL, TRACK)] for b in names]
        )
        mixed = cv2.GaussianBlur(cv2.transform(shares, spectra), (0, 0), 0.8)
        return dict(zip(names, cv2.split(mixed), strict=True))

    def _noise(self, rng: np.random.Generator, grain_m: float) -> Array:
        """Smooth noise of about unit spread that joins up across the edges."""
        cells = int(np.clip(self.side_m / grain_m, 4, self.size // 2))
        padded = np.pad(rng.standard_normal((cells, cells), np.float32), 2, "wrap")
        margin = round(2 * self.size / cells)
        side = self.size + 2 * margin
        smooth = cv2.resize(padded, (side, side), interpolation=cv2.INTER_CUBIC)
        return smooth[margin:-margin, margin:-margin]
