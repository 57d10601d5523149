"""What the user asks of a calibration."""

from dataclasses import dataclass, field
from pathlib import Path

from sequoia_proc.constants import SUNSHINE_SMOOTHING_S, BlackLevel, CalibrationMode
from sequoia_proc.radiometry.panel_settings import PanelSettings


@dataclass(frozen=True)
class CalibrationRequest:
    """`ratios_only` says that the job is unharmed by a factor common to all bands."""

    mode: CalibrationMode = "auto"
    panel: PanelSettings = field(default_factory=PanelSettings)
    ratios_only: bool = False
    black_level: BlackLevel = "frame"
    smoothing_s: float = SUNSHINE_SMOOTHING_S
    tilt_correction: bool = True
    saved: Path | None = None
