"""Small charts for `chart.html`, drawn by leather. Matplotlib takes as long to import as a short
flight takes to process."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal
from xml.etree.ElementTree import tostring

import leather
import numpy as np
from markupsafe import Markup

from sequoia_proc.arrays import Array
from sequoia_proc.report.colours import SERIES

WIDTH, HEIGHT = 600, 400
_VIEW = "18 38 570 345"  # without leather's wide margins
_MOST_POINTS = 2000
_PLOT_ASPECT = 1.7  # about what the axes and their labels leave of the chart


@dataclass(frozen=True)
class Series:
    """`colour` is one colour, or for dots one for each point."""

    name: str
    x: Sequence[float] | Array
    y: Sequence[float] | Array
    kind: Literal["line", "dots"] = "line"
    colour: str | Sequence[str] | None = None


@dataclass(frozen=True)
class Axis:
    """It reaches to the values that it `includes`, and has only `whole` ticks if asked."""

    title: str = ""
    includes: Sequence[float] = ()
    text: Callable[[float], str] = field(default=lambda value: f"{value:g}")
    whole: bool = False


def chart(
    series: Sequence[Series], x: Axis, y: Axis, *, to_scale: bool = False
) -> dict[str, object]:
    """Its `svg`, `size` and `legend`. `to_scale` gives both axes about the same unit."""
    across, up = _span(x, [s.x for s in series]), _span(y, [s.y for s in series])
    if to_scale:
        half = max(np.ptp(across) / _PLOT_ASPECT, np.ptp(up)) * np.array([-0.5, 0.5])
        across, up = across.mean() + half * _PLOT_ASPECT, up.mean() + half
    drawing, legend = leather.Chart(), dict[str, str]()
    drawing.set_x_scale(_scale(across))
    drawing.set_y_scale(_scale(up))
    drawing.set_x_axis(_ticked(x, across))
    drawing.set_y_axis(_ticked(y, up))
    for number, each in enumerate(series):
        colour = each.colour or SERIES[number % len(SERIES)]
        _draw(drawing, each, colour)
        legend |= {each.name: colour} if each.name and isinstance(colour, str) else {}
    _draw(drawing, Series("", across, up, "dots"), "none")  # it must have something to draw
    svg = Markup(tostring(drawing.to_svg_group(WIDTH, HEIGHT), "unicode"))  # which escapes all text
    return {"svg": svg, "view": _VIEW, "legend": legend, "title": f"{y.title}, {x.title}"}


def _draw(drawing: leather.Chart, series: Series, colour: str | Sequence[str]) -> None:
    points = np.array([series.x, series.y], float).T
    shown = np.flatnonzero(np.isfinite(points).all(1))[:: 1 + len(points) // _MOST_POINTS].tolist()
    colours = [colour] * len(points) if isinstance(colour, str) else colour
    if series.kind == "line" and len(shown) > 1:
        shape = leather.Line(colour, 1.6)
    else:
        shape = leather.Dots(lambda dot: colours[shown[dot.i]], 5 if len(shown) < 150 else 2.5)
    shape.legend_to_svg = lambda *_: []  # the page has its own, which wraps on a narrow screen
    if shown:
        drawing.add_series(leather.Series(points[shown].tolist()), shape)


def _span(axis: Axis, values: Sequence[Sequence[float] | Array]) -> Array:
    every = np.concatenate([axis.includes, *(np.asarray(some, float) for some in values)])
    finite = every[np.isfinite(every)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    margin = 0.04 * (high - low) or 1
    return np.array([low - margin, high + margin])


def _scale(span: Array) -> leather.Linear:
    """Exactly over `span`. Leather's own would reach on to the next round numbers."""
    scale = leather.Linear(*span.tolist())
    scale.project = lambda value, *onto: round(float(np.interp(value, span, onto)), 1)
    return scale


def _ticked(axis: Axis, span: Array) -> leather.Axis:
    """At most seven ticks, at multiples of 1, 2 or 5."""
    least = max(np.ptp(span) / 7, axis.whole)
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least][0]
    ticks = step * np.arange(np.ceil(span[0] / step), np.floor(span[1] / step) + 1) + 0.0
    return leather.Axis(ticks.tolist(), lambda value, *_: axis.text(value), axis.title)
