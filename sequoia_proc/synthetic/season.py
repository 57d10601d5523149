"""One flight at each growth stage of the same trial, as it would lie on a card."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from sequoia_proc.io.files import write_csv, write_text
from sequoia_proc.radiometry.panel_settings import FILE_NAME
from sequoia_proc.synthetic.camera import BAND_DESIGNS, SyntheticCamera
from sequoia_proc.synthetic.flight import (
    PANEL_REFLECTANCE,
    SyntheticFlight,
    passing_cloud,
    write_plots,
)
from sequoia_proc.synthetic.route import panel_shot, survey_lines
from sequoia_proc.synthetic.scene import STAGES, Scene

_FIRST_DAY = datetime(2024, 6, 18, 1, 30)
_DAYS_APART = 18
_TRIAL = Scene(plots_across=10, track_m=0.8)
_ROWS, _COLUMNS = "DEFG", range(3, 9)  # the plots that every flight shows
_GPS_BIASES_M = (0, 0), (2.4, -1.1), (-1.6, 2.0), (0.9, 2.7), (-2.5, -1.4)
_VARIETIES = "Akane", "Botan", "Chiyo", "Daichi", "Emi", "Fuji"


@dataclass(frozen=True)
class Season:
    seed: int = 0

    def flights(self) -> Iterator[tuple[str, SyntheticFlight]]:
        """Each flight with its folder on the card."""
        first_day = _FIRST_DAY.replace(year=_FIRST_DAY.year - self.seed % 20)
        for number, stage in enumerate(STAGES):
            seed = self.seed * len(STAGES) + number
            yield (
                f"DCIM/{number + 1:04d}",
                SyntheticFlight(
                    poses=[*panel_shot(0), *survey_lines(60, lines=2, per_line=2, seed=seed)],
                    scene=replace(_TRIAL, stage=stage, seed=self.seed),
                    gps_bias_m=_GPS_BIASES_M[number],
                    start=first_day + timedelta(days=_DAYS_APART * number),
                    light=passing_cloud(at_s=62 + number),
                    seed=seed,
                ),
            )

    def file_names(self) -> list[str]:
        return [FILE_NAME] + [
            f"{folder}/{flight.file_name(index, band)}"
            for folder, flight in self.flights()
            for index in range(len(flight.poses))
            for band in BAND_DESIGNS
        ]

    def write_labels(self, path: Path, key: str = "date") -> None:
        """The true stage of each day. A flight at a single height is named after its day."""
        rows = [{key: f"{f.start:%Y-%m-%d}", "stage": f.scene.stage} for _, f in self.flights()]
        write_csv(path, (key, "stage"), rows)

    def write_plots(self, path: Path) -> None:
        """Numbered along the rows, from the north-west."""
        corners = _TRIAL.plot_corners()
        shown = [corners[f"{row}{column}"] for row in _ROWS for column in _COLUMNS]
        write_plots(path, {str(number): ring for number, ring in enumerate(shown, 1)})

    def write_field_book(self, path: Path) -> None:
        """Each row is a block, with every variety once."""
        rng = np.random.default_rng(self.seed)
        entries = [
            (block, name) for block in range(len(_ROWS)) for name in rng.permutation(_VARIETIES)
        ]
        rows = [
            {"plot": n, "block": b + 1, "variety": str(v)} for n, (b, v) in enumerate(entries, 1)
        ]
        write_csv(path, [*rows[0]], rows)

    def write(self, card: Path) -> None:
        for folder, flight in self.flights():
            flight.write(card / folder)
        values = ", ".join(f"{band} = {value}" for band, value in PANEL_REFLECTANCE.items())
        write_text(card / FILE_NAME, f"reflectance = {{ {values} }}\n")


@dataclass(frozen=True)
class StudySeason(Season):
    """The rice study's layout with half-size frames: a date for each stage and two more of
    ripening, all at 30 m, and the last two also at 60 m and 100 m."""

    def flights(self) -> Iterator[tuple[str, SyntheticFlight]]:
        for number, stage in enumerate([*STAGES, "ripening", "ripening"]):
            poses = panel_shot(0)
            for height in (30, 60, 100) if number >= len(STAGES) else (30,):
                poses += survey_lines(2 * height, height_m=height, seed=number)
            yield (
                f"DCIM/{number + 1:04d}",
                SyntheticFlight(
                    poses,
                    Scene(stage, self.seed, size=1024, texel_m=0.06),
                    SyntheticCamera(half_size=True),
                    start=_FIRST_DAY + timedelta(days=14 * number),
                    seed=number,
                ),
            )
