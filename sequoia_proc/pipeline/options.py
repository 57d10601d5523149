"""The options that `ndvi`, `index` and `reflectance` share. Free of heavy imports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypedDict, get_args

from sequoia_proc.constants import (
    SUNSHINE_SMOOTHING_S,
    BlackLevel,
    CalibrationMode,
    PathLike,
    Paths,
)
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import as_paths
from sequoia_proc.radiometry.panel_settings import (
    PanelSettings,
    ReflectanceInput,
    RegionInput,
    parse_regions,
    parse_targets,
)


class FlightOptions(TypedDict, total=False):
    """The fields of `Settings`, as keyword arguments."""

    calibration: CalibrationMode
    calibration_from: PathLike | None
    panel_reflectance: ReflectanceInput | None
    panel: Paths
    panel_region: RegionInput | None
    height: float | None
    black_level: BlackLevel
    sunshine_smoothing: float
    tilt_correction: bool
    keep_all: bool
    compress: bool
    force: bool
    workers: int | None
    scheduler: str | None


@dataclass(frozen=True)
class Settings:
    """Each field is the command-line option of the same name; see docs/commands.md."""

    calibration: CalibrationMode = "auto"
    calibration_from: PathLike | None = None
    panel_reflectance: ReflectanceInput | None = None
    panel: Paths = ()
    panel_region: RegionInput | None = None
    height: float | None = None
    black_level: BlackLevel = "frame"
    sunshine_smoothing: float = SUNSHINE_SMOOTHING_S
    tilt_correction: bool = True
    keep_all: bool = False
    compress: bool = False
    force: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("calibration", CalibrationMode), ("black_level", BlackLevel)):
            if getattr(self, name) not in get_args(choices):
                raise InputError(f"{name} must be one of {', '.join(get_args(choices))}.")

        if self.height is not None and not 0 < self.height < 1e5:
            raise InputError("--height is the height above the ground in metres, above 0.")
        object.__setattr__(self, "height", self.height and float(self.height))  # NumPy's is no JSON

    def panel_settings(self) -> PanelSettings:
        return PanelSettings(
            parse_targets(self.panel_reflectance, "--panel-reflectance"),
            parse_regions(self.panel_region, "--panel-region"),
            tuple(as_paths(self.panel or ())),
        )

    def affecting_results(self) -> Mapping[str, object]:
        return {k: v for k, v in vars(self).items() if k not in ("force", "workers", "scheduler")}
