"""The order in which stages can be applied."""

from collections.abc import Sequence

from sequoia_proc.errors import StageOrderError

# Radiometry needs the sensor's own pixels. An index may come before or after a simulated height.
_RANKS = {
    "read": 0,
    "subtract_black_level": 1,
    "correct_vignetting": 2,
    "to_reflectance": 3,
    "undistort": 4,
    "register": 5,
    "index": 6,
    "simulate_altitude": 6,
}


def then(steps: Sequence[str], stage: str) -> tuple[str, ...]:
    """The `steps` so far, and this `stage`. Raises `StageOrderError` if it cannot follow them.

    A step such as `index=ndvi` or `undistort=my_lens` counts as the stage before its `=`.
    """
    name = stage.partition("=")[0]
    for step in steps:
        if (done := step.partition("=")[0]) == name:
            raise StageOrderError(
                f"{name} has been applied already ({step}). Give it what it was given then."
            )
        if _RANKS.get(done, -1) > _RANKS[name]:
            raise StageOrderError(f"{name} must come before {done}. Change the order of the two.")
    return (*steps, stage)
