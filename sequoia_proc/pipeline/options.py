"""The options that `ndvi`, `index` and `reflectance` share. Free of heavy imports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict, get_args
from uuid import uuid4

from sequoia_proc.constants import (
    SKIPPABLE,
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
    """The options of `ndvi`, `index`, `reflectance`, `inspect` and `read_flights`.

    Attributes:
        calibration: `auto` (the default), `panel+sun`, `panel`, `sun` or `none`.
        calibration_from: The folder of an earlier flight of this camera, whose calibration to use.
        panel_reflectance: From 0 to 1: one number, a mapping by band, or a CSV file. A list gives
            several targets.
        panel: Panel captures to use, or folders of them.
        panel_region: x, y, width and height in pixels inside the panel, on the upright green image.
        height: The flight's height above the ground in metres, if it is not to be measured.
        black_level: `frame` (the default), or the fixed one of the `sensor-model`.
        sunshine_smoothing: The width in seconds over which the light is smoothed; 0.5 by default.
        tilt_correction: Whether to level the light sensor's records; true by default.
        keep_all: Keep captures of poor quality too.
        skip: Stages to leave out: `vignetting`, `undistortion` or `registration`.
        replace: Your function for `correct_vignetting`, `to_reflectance`, `undistort`, `register`
            or `index`. It gets what that stage would, less the black level; for `index`, the stack.
        then: Your functions that each take the finished raster and return one.
        compress: Pack the rasters, which saves about a fifth.
        force: Also replace results that you have changed, or that cannot be made again.
        workers: How many captures to work on at a time. By default, one for each core.
        scheduler: The address of a Dask scheduler to run on.
    """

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
    skip: Sequence[str]
    replace: Mapping[str, Callable[..., Any]] | None
    then: Sequence[Callable[..., Any]]
    compress: bool
    force: bool
    workers: int | None
    scheduler: str | None


@dataclass(frozen=True)
class Settings:
    """`FlightOptions` with their defaults."""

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
    skip: Sequence[str] = ()
    replace: Mapping[str, Callable[..., Any]] | None = None
    then: Sequence[Callable[..., Any]] = ()
    compress: bool = False
    force: bool = False
    workers: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for name, choices in (("calibration", CalibrationMode), ("black_level", BlackLevel)):
            if getattr(self, name) not in get_args(choices):
                raise InputError(f"{name} must be one of {', '.join(get_args(choices))}.")
        # A stage may go by its function's name or by that of `--skip`.
        words = {stage: word for word, stage in SKIPPABLE.items()}
        skip = [self.skip] if isinstance(self.skip, str) else self.skip
        object.__setattr__(self, "skip", tuple(words.get(name, name) for name in skip))
        replaced = {SKIPPABLE.get(name, name): f for name, f in (self.replace or {}).items()}
        object.__setattr__(self, "replace", replaced or None)
        stages = (*SKIPPABLE.values(), "to_reflectance", "index", "ndvi")
        for option, known in (("skip", SKIPPABLE), ("replace", stages)):
            if unknown := [name for name in getattr(self, option) or () if name not in known]:
                raise InputError(f"{option}: '{unknown[0]}' is not one of {', '.join(known)}.")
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
        """Those that can be written down, which the user's own functions cannot."""
        others = ("replace", "then", "token", "force", "workers", "scheduler")
        return {name: value for name, value in vars(self).items() if name not in others}

    @property
    def has_functions(self) -> bool:
        return bool(self.replace or self.then)

    @cached_property
    def token(self) -> str:
        """For the keys of steps. Nothing tells whether a function has changed, so its results are
        never taken from an earlier run, nor given to a later one."""
        return uuid4().hex if self.has_functions else ""
