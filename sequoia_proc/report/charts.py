"""Small charts as data for `chart.html`, which draws them in SVG.

Importing a plotting library would take longer than processing a short flight.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.report.colours import SERIES

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 520, 300, 56, 14, 10, 42
_MOST_POINTS = 2000


@dataclass(frozen=True)
class Series:
    """`colour` is one colour, or for dots and bars one for each point."""

    name: str
    x: Sequence[float] | Array
    y: Sequence[float] | Array
    kind: Literal["line", "dots", "bars"] = "line"
    colour: str | Sequence[str] | None = None


@dataclass(frozen=True)
class Axis:
    title: str = ""
    includes: Sequence[float] = ()
    text: Callable[[float], str] = field(default=lambda value: f"{value:g}")
    step: float | None = None


def chart(
    series: Sequence[Series], x: Axis, y: Axis, *, to_scale: bool = False
) -> dict[str, object]:
    """Pixel positions of all marks and ticks. `to_scale` gives both axes the same unit."""
    spans = [
        _span(
            np.concatenate([axis.includes, *(np.asarray(getattr(s, name), float) for s in series)])
        )
        for name, axis in (("x", x), ("y", y))
    ]
    room = np.array([WIDTH - LEFT - RIGHT, HEIGHT - TOP - BOTTOM])
    if to_scale:
        unit = (np.ptp(spans, axis=1) / room).max()
        spans = [
            s.mean() + np.array([-0.5, 0.5]) * unit * r for s, r in zip(spans, room, strict=True)
        ]

    def across(values: Array) -> Array:
        return np.asarray(LEFT + (values - spans[0][0]) / np.ptp(spans[0]) * room[0]).round(1)

    def up(values: Array) -> Array:
        return np.asarray(TOP + (spans[1][1] - values) / np.ptp(spans[1]) * room[1]).round(1)

    marks = []
    for number, own in enumerate(series):
        xs, ys = across(np.asarray(own.x, float)), up(np.asarray(own.y, float))
        colour = own.colour or SERIES[number % len(SERIES)]
        colours = [colour] * len(xs) if isinstance(colour, str) else colour
        shown = np.flatnonzero(np.isfinite(xs + ys))[:: 1 + len(xs) // _MOST_POINTS].tolist()
        marks.append(
            {
                "name": own.name,
                "kind": own.kind,
                "colour": colour if isinstance(colour, str) else None,
                "points": [(xs[i], ys[i], colours[i]) for i in shown],
                "bar": round(float(xs[1] - xs[0]), 1) if len(xs) > 1 else 20,
            }
        )
    return {
        "size": (WIDTH, HEIGHT),
        "box": (LEFT, TOP, WIDTH - RIGHT, HEIGHT - BOTTOM),
        "zero": float(up(np.clip(np.zeros(()), *spans[1]))),
        "x_title": x.title,
        "y_title": y.title,
        "x_ticks": [(across(tick), x.text(tick)) for tick in _ticks(spans[0], x.step)],
        "y_ticks": [(up(tick), y.text(tick)) for tick in _ticks(spans[1], y.step)],
        "marks": marks,
    }


def _span(values: Array) -> Array:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    margin = 0.04 * (high - low) or 1
    return np.array([low - margin, high + margin])


def _ticks(span: Array, step: float | None) -> Array:
    if step is None:
        power = 10.0 ** math.floor(math.log10(np.ptp(span) / 6))
        step = next(n * power for n in (1, 2, 5, 10) if np.ptp(span) / (n * power) <= 7)
    ticks = np.arange(math.ceil(span[0] / step), span[1] // step + 1) * step
    return np.asarray(np.round(ticks, 9) + 0.0)
