"""A map's colour preview, its frames' footprints, and its page."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.indices import INDICES
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.io.files import write_json
from sequoia_proc.io.raster import LIMITS, Raster
from sequoia_proc.io.writing import to_bytes
from sequoia_proc.mapping.placement import Placement
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.colours import INDEX_STOPS, NO_DATA, coloured
from sequoia_proc.report.page import picture_uri, write_page, write_picture

PREVIEW_SIDE = 1400
_GOOD_TIE_PX = 2.0
_GOOD_INDEX_OVERLAP, _GOOD_BAND_OVERLAP = 0.03, 0.15
_MOST_LISTED = 200


def colour_scale(small: Raster) -> tuple[float, float] | None:
    """The same for every map of a ratio index, so that dates can be compared by eye."""
    if len(small.bands) > 1:
        return None
    if small.bands[0] in INDICES and INDICES[small.bands[0]].ratio:
        return 0.0, 1.0
    low, high = np.nanpercentile(small.pixels, [1, 99]).tolist()
    return math.floor(10 * low) / 10, math.floor(10 * high + 1) / 10


def preview(small: Raster) -> Array:
    """An index in colour, and a stack with its longest wavelength as red."""
    if scale := colour_scale(small):
        return coloured(small.pixels[0], *scale)
    wanted = [band for band in ("nir", "red", "green") if band in small.bands]
    order = wanted if len(wanted) == 3 else (small.bands[::-1] * 2)[:3]
    planes = np.dstack([small.band(band) for band in order])
    rgb = to_bytes((planes / np.nanpercentile(planes, 99, (0, 1))).clip(0) ** 0.6)
    rgb[np.isnan(planes[..., 0])] = NO_DATA
    return rgb


def write_footprints(path: Path, placement: Placement) -> None:
    corners = np.concatenate([frame.corners[[0, 1, 2, 3, 0]] for frame in placement.frames])
    rings = reprojected(corners, placement.crs, WGS84).round(8).reshape(-1, 5, 2).tolist()
    features = [
        {
            "type": "Feature",
            "properties": {
                "capture": frame.image.capture,
                "time": frame.image.layer.provenance.time,
                "placed_by": "matching" if frame.matched else "gps",
                "height_m": round(frame.camera[2], 1),
                "tie_error_px": frame.tie_error_px and round(frame.tie_error_px, 2),
            },
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for frame, ring in zip(placement.frames, rings, strict=True)
    ]
    write_json(path, {"type": "FeatureCollection", "features": features})


def overlap_text(differences: Mapping[str, float]) -> str:
    worst = max(differences.values())
    return f"{100 * worst:.0f} %" if len(differences) > 1 else f"{worst:.3f}"


def warnings_on(summary: Mapping[str, Any]) -> list[str]:
    overlaps = summary["overlap_difference"] or {"": 0}
    good = _GOOD_BAND_OVERLAP if len(overlaps) > 1 else _GOOD_INDEX_OVERLAP
    without_fix = summary["without_fix"]
    causes = {
        "The drone hardly moved, so the map's heading rests on the compass, and its scale on the "
        "flight height.": summary["matched"] and not summary["heading_from_gps"],
        f"{summary['from_gps']} frame(s) matched no other and were placed from GPS and compass "
        "alone. They can be several metres off.": summary["from_gps"],
        f"No sound GPS fix, so placed by their neighbours: {', '.join(without_fix[:20])}"
        f"{' and more' * (len(without_fix) > 20)}.": without_fix,
        "The ground is not quite flat, or the frames are blurred: expect steps at the seams.": (
            (summary["tie_error_px"] or 0) > _GOOD_TIE_PX
        ),
        f"Overlapping frames differ by {overlap_text(overlaps)}, so the calibration did not "
        "follow the light everywhere. Compare plots with care.": max(overlaps.values()) > good,
    }
    return [
        *(LIMITS[word] for word in summary["limits"]),
        *(text for text, applies in causes.items() if applies),
    ]


def write_map_report(
    page: Path, picture: Path, small: Raster, placement: Placement, summary: Mapping[str, Any]
) -> None:
    rgb = preview(small)
    write_picture(picture, rgb)
    cameras = np.array([frame.camera[:2] for frame in placement.frames])
    cameras -= cameras.min(0)
    matched = np.array([frame.matched for frame in placement.frames])
    dots = [
        Series(name, cameras[chosen, 0], cameras[chosen, 1], "dots")
        for name, chosen in (("matched", matched), ("placed from GPS", ~matched))
        if chosen.any()
    ]
    unmatched = [(f.image.capture, "placed from GPS") for f in placement.frames if not f.matched]
    left_out = [(image.capture, f"left out: {why}") for image, why in placement.left_out]
    shrink = min(1.0, 1060 / rgb.shape[1])
    write_page(
        page,
        "sequoia_proc.report",
        "map.html",
        title=f"Map of {summary['flight']}",
        summary=summary,
        warnings=warnings_on(summary),
        picture=picture_uri(
            cv2.resize(rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        ),
        bands=small.bands,
        scale=colour_scale(small),
        stops=", ".join(INDEX_STOPS),
        cameras=chart(dots, Axis("east, m"), Axis("north, m"), to_scale=True),
        exceptions=(left_out + unmatched)[:_MOST_LISTED],
    )
