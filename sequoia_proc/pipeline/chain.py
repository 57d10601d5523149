"""One capture through the stages, with those that the user skips, replaces or adds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sequoia_proc import stages
from sequoia_proc.constants import SKIPPABLE
from sequoia_proc.errors import InputError
from sequoia_proc.flight.scan import Capture
from sequoia_proc.io.raster import Raster
from sequoia_proc.radiometry.calibration import CaptureCalibration
from sequoia_proc.stages.geometry import on_grid
from sequoia_proc.stages.images import CaptureImages
from sequoia_proc.stages.radiometry import above_black_level
from sequoia_proc.stages.rig import Rig


@dataclass(frozen=True)
class Chain:
    """`skip`, `replace` and `then` are the options of `sequoia_proc.ndvi`."""

    skip: Sequence[str] = ()
    replace: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    then: Sequence[Callable[..., Any]] = ()

    @property
    def undistorts(self) -> bool:
        return "undistortion" not in self.skip

    def on_the_sensor(self, capture: Capture, calibration: CaptureCalibration) -> CaptureImages:
        """The reflectance of the calibration's bands."""
        images = stages.read(capture, [*calibration.gain_and_offset])
        images = self._apply(stages.correct_vignetting, images)
        return self._apply(stages.to_reflectance, images, calibration)

    def on_the_grid(self, images: CaptureImages, rig: Rig) -> CaptureImages:
        return on_grid(self._apply(stages.register, self._apply(stages.undistort, images), rig))

    def finished(self, images: CaptureImages, index: str | None) -> Raster:
        """The product, after the user's own functions."""
        if index is None:
            raster = images.as_raster()
        elif theirs := self.replace.get("index") or self.replace.get(index):
            raster = _called(theirs, f"index={_name(theirs)}", Raster, images)
        else:
            raster = stages.index(images, index)
        for function in self.then:
            raster = _called(function, _name(function), Raster, raster)
        return replace(raster, provenance=replace(raster.provenance, altered=self.changes or None))

    @property
    def changes(self) -> str:
        """What the user has altered, in a few words."""
        changes = [f"no {word}" for word in self.skip]
        changes += [f"{stage}={_name(function)}" for stage, function in self.replace.items()]
        return ", ".join([*changes, *map(_name, self.then)])

    def _apply(
        self, stage: Callable[..., CaptureImages], images: CaptureImages, *more: object
    ) -> CaptureImages:
        name = stage.__name__
        if any(SKIPPABLE[word] == name for word in self.skip):
            return images
        if name not in self.replace:
            return stage(images, *more)
        # The black level comes off first, so that their function need not know of it.
        theirs, images = self.replace[name], above_black_level(images)
        return _called(theirs, f"{name}={_name(theirs)}", CaptureImages, images, *more)


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", type(function).__name__)


def _called[Result: (CaptureImages, Raster)](
    function: Callable[..., Any],
    step: str,
    kind: type[Result],
    given: CaptureImages | Raster,
    *more: object,
) -> Result:
    """What the user's function returns, with its `step` on record."""
    result = function(given, *more)
    if not isinstance(result, kind):
        raise InputError(
            f"{_name(function)} returned a {type(result).__name__}, not a {kind.__name__}. Return "
            "what `with_band` or a stage returns."
        )
    steps = (*given.provenance.steps, step)
    return replace(result, provenance=replace(result.provenance, steps=steps))
