"""A flight's `report.html`: first whether its numbers can be trusted, then the evidence."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.cameras import read_pixels
from sequoia_proc.errors import FrameError
from sequoia_proc.flight.height import track
from sequoia_proc.flight.sorties import Flight
from sequoia_proc.geometry.registration import GOOD_RESIDUAL_PX
from sequoia_proc.radiometry.calibration import Calibration
from sequoia_proc.radiometry.panel import BandReading
from sequoia_proc.radiometry.sunshine import seconds
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.colours import GREY_STOPS, INDEX_STOPS, coloured, hex_colour, stretch
from sequoia_proc.report.page import picture_uri, write_page

_MOST_LISTED = 200
_MOST_SHOTS_SHOWN = 4
_BAND_COLOURS = {
    "blue": "#0072b2",
    "green": "#009e73",
    "red": "#d55e00",
    "red_edge": "#cc79a7",
    "nir": "#5d3a9b",
}
_MOODS = {"panel+sun": "", "panel": "", "sun": "care", "none": "bad"}
_VERDICTS = {
    "panel+sun": "Calibrated with a panel and the light sensor. These values can be compared with "
    "those of other calibrated flights.",
    "panel": "Calibrated with a panel. These values can be compared with those of other calibrated "
    "flights, provided that the light stayed as it was at the panel.",
    "sun": "Calibrated with the light sensor alone. Differences within this flight can be trusted; "
    "photograph a panel before comparing closely with other days or cameras.",
    "none": "Not calibrated. The pictures show patterns, but the values can be far off and must "
    "not be compared with any others.",
}

type _Scale = tuple[float, float, tuple[str, ...]]  # its ends, and its colours
type Rows = Sequence[Mapping[str, Any]]


def write_report(
    path: Path,
    name: str,
    product: str,
    flight: Flight,
    calibration: Calibration,
    rows: Rows,
    thumbnails: Mapping[str, Array],
    summary: Mapping[str, Any],
) -> None:
    """`rows` are those of `captures.csv`, beginning with one for each of the flight's captures."""
    rows = rows[: len(flight.captures)]
    is_index = not product.endswith("reflectance")
    quantity = product.upper() if is_index else f"{calibration.bands[-1]} reflectance"
    values = np.concatenate([[], *(small[np.isfinite(small)] for small in thumbnails.values())])
    (low, high), stops = stretch([values]), INDEX_STOPS if is_index else GREY_STOPS
    left_out = [row for row in rows if row["status"] != "ok"]
    residuals = _column(rows, "registration_px")
    mood, verdict = _MOODS[calibration.mode], _VERDICTS[calibration.mode]
    warnings = list(summary["notes"])
    if (summary["registration_px"] or 0) > GOOD_RESIDUAL_PX:
        warnings.append(
            "The bands do not line up well, so values at the edges of plants are unsure."
        )
    if len(left_out) > len(rows) / 4:
        warnings.append("Over a quarter of the captures were left out; the reasons are below.")
    write_page(
        path,
        "sequoia_proc.report",
        "flight.html",
        title=f"Flight {name}: {product.upper() if is_index else product}",
        mood="care" if warnings and not mood else mood,
        verdict=verdict,
        warnings=warnings,
        flight=flight,
        calibration=calibration,
        summary=summary,
        quantity=quantity,
        scale={"low": low, "high": high, "stops": ", ".join(stops)},
        track=_track(flight, _column(rows, "median"), (low, high, stops)),
        light=_light(flight, calibration),
        histogram=_histogram(values, quantity, (low, high, stops)),
        registration=chart(
            [Series("", np.arange(1, len(rows) + 1), residuals, "dots")],
            Axis("capture", whole=True),
            Axis("bands apart, px", [0, 0.5]),
        )
        if np.isfinite(residuals).any()
        else None,
        panels=_panels(calibration),
        drift=_drift(calibration),
        thumbnails={
            capture: picture_uri(coloured(small, low, high, stops))
            for capture, small in thumbnails.items()
        },
        left_out=left_out[:_MOST_LISTED],
        left_out_counts=Counter(row["status"] for row in left_out),
    )


def _column(rows: Rows, name: str) -> Array:
    return np.array([row.get(name) for row in rows], float)


def _track(flight: Flight, medians: Array, scale: _Scale) -> object:
    east, north, _ = track(flight.captures).T
    if not np.isfinite(east).any():
        return None
    colours = [hex_colour(rgb) for rgb in coloured(medians, *scale)]
    colours = [
        colour if np.isfinite(m) else "#bb3127" for colour, m in zip(colours, medians, strict=True)
    ]
    marks = [Series("", east, north, colour="#c5ccc8"), Series("", east, north, "dots", colours)]
    return chart(marks, Axis("east, m", [-5, 5]), Axis("north, m", [-5, 5]), to_scale=True)


def _light(flight: Flight, calibration: Calibration) -> object:
    light, start = calibration.light, seconds(flight.captures[:1])[0]
    if not (light.covers_flight and light.series.keys() >= set(calibration.bands)):
        return None
    moments = seconds(flight.captures)
    unit, per = ("minutes", 60) if moments[-1] - start > 180 else ("seconds", 1)
    in_flight = light.in_flight(calibration.bands)
    usual = np.nanmedian(in_flight, 0)
    marks = []
    if light.tilt and light.tilt.applied:
        raw = light.recorded[calibration.bands[-1]]
        during = (raw.seconds >= start) & (raw.seconds <= moments[-1])
        shares = 100 * raw.irradiance[during] / usual[-1]
        marks.append(
            Series(
                "before levelling", (raw.seconds[during] - start) / per, shares, colour="#c5ccc8"
            )
        )
    for band, values in zip(calibration.bands, (100 * in_flight / usual).T, strict=True):
        marks.append(Series(band, (moments - start) / per, values, colour=_BAND_COLOURS[band]))
    return chart(
        marks, Axis(f"{unit} from the first capture"), Axis("% of the usual light", [80, 120])
    )


def _histogram(values: Array, quantity: str, scale: _Scale) -> object:
    if not values.size:
        return None
    counts, edges = np.histogram(values, 50, (min(scale[0], np.percentile(values, 0.5)), scale[1]))
    centres = (edges[1:] + edges[:-1]) / 2
    colours = [hex_colour(rgb) for rgb in coloured(centres, *scale)]
    shares = 100 * counts / values.size
    marks = [
        Series("", centres, shares, colour="#c5ccc8"),
        Series("", centres, shares, "dots", colours),
    ]
    return chart(marks, Axis(quantity), Axis("% of the ground", [0]))


def _panels(calibration: Calibration) -> list[dict[str, object]]:
    shown = []
    for shot in calibration.readings[:_MOST_SHOTS_SHOWN]:
        for band, reading in shot.items():
            with suppress(FrameError):
                shown.append(
                    {"band": band, "reading": reading, "picture": _panel_picture(band, reading)}
                )
    return shown


def _panel_picture(band: str, reading: BandReading) -> str:
    frame = reading.capture.frames[band]
    pixels = read_pixels(frame)
    ratio = 400 / pixels.shape[1]
    small = cv2.resize(pixels, None, fx=ratio, fy=ratio, interpolation=cv2.INTER_AREA)
    grey = np.asarray(255 * np.sqrt((small - small.min()) / (np.ptp(small) + 1.0)), np.uint8)
    picture = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    outlines = [np.rint(target.corners * ratio).astype(np.int32) for target in reading.targets]
    cv2.polylines(picture, outlines, True, (230, 30, 30), 2, cv2.LINE_AA)
    return picture_uri(
        np.ascontiguousarray(picture[::-1, ::-1]) if frame.optics.turned else picture
    )


def _drift(calibration: Calibration) -> dict[str, float]:
    known = calibration.coefficients
    if known is None or len(known.k) < 2:
        return {}
    return dict(zip(known.bands, (known.k[-1] / known.k[0] - 1).tolist(), strict=True))
