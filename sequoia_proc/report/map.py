"""A map's colour preview, its frames' footprints, and its page."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sequoia_proc.arrays import Array
from sequoia_proc.io.crs import WGS84, reprojected
from sequoia_proc.io.files import significant, write_json
from sequoia_proc.io.raster import LIMITS, RGB, Raster
from sequoia_proc.mapping.anchoring import ALIGNED, CONTROLLED, REFERENCE, UNASKED
from sequoia_proc.mapping.placement import Placed
from sequoia_proc.report.charts import Axis, Series, chart
from sequoia_proc.report.colours import INDEX_STOPS, coloured
from sequoia_proc.report.page import picture_uri, write_page, write_picture
from sequoia_proc.report.viewer import picture_of, viewer

PREVIEW_SIDE = 1400
_GOOD_TIE_PX = 1.5
_GOOD_INDEX_OVERLAP, _GOOD_BAND_OVERLAP = 0.03, 0.15
_MOST_LISTED = 200


def write_footprints(path: Path, frames: Sequence[Placed]) -> None:
    outlines = np.array([frame.outline[::2] for frame in frames])
    rings = reprojected(outlines, frames[0].ground.crs, WGS84).round(8).tolist()
    features = [
        {
            "type": "Feature",
            "properties": {
                "capture": frame.image.capture,
                "time": frame.image.layer.provenance.time,
                "placed_by": "matching" if frame.pose.matched else "gps",
                "height_m": round(frame.height_m, 1),
                "tie_error_px": frame.pose.error_px and round(frame.pose.error_px, 2),
            },
            "geometry": {"type": "Polygon", "coordinates": [ring]},
        }
        for frame, ring in zip(frames, rings, strict=True)
    ]
    write_json(path, {"type": "FeatureCollection", "features": features})


def overlap_text(differences: Mapping[str, float]) -> str:
    worst = max(differences.values())
    return f"{100 * worst:.0f} %" if len(differences) > 1 else f"{worst:.3f}"


def alignment_text(alignment: Mapping[str, Any]) -> str:
    if alignment["status"] not in (ALIGNED, CONTROLLED):
        role = {REFERENCE: ", and is the reference for other dates", UNASKED: ""}
        return f"It lies where its GPS puts it{role.get(alignment['status'], ', not aligned')}."
    errors = alignment["control_errors_m"]
    onto = alignment["matched_with"] or f"{len(errors)} control point(s)"
    left = f", to within {alignment['error_m']:.2f} m" if alignment["error_m"] is not None else ""
    each = ", ".join(
        f"{name} {metres:.2f} m" for name, metres in errors.items() if metres is not None
    )
    return (
        f"It was moved by {alignment['shift_m']:.2f} m onto {onto}{left}."
        + f" Each when left out: {each}." * bool(each)
    )


def warnings_on(summary: Mapping[str, Any]) -> list[str]:
    overlaps = summary["overlap_difference"] or {"": 0}
    overlaps = {"": 0} if tuple(overlaps) == RGB else overlaps  # photos are not calibrated
    good = _GOOD_BAND_OVERLAP if len(overlaps) > 1 else _GOOD_INDEX_OVERLAP
    without_fix = summary["without_fix"]
    causes = {
        "The drone hardly moved, so the map's heading rests on the compass, and its scale on the "
        "flight height.": summary["matched"] and not summary["heading_from_gps"],
        f"{summary['from_gps']} frame(s) matched no other and were placed from GPS and compass "
        "alone. They can be several metres off.": summary["from_gps"],
        f"No sound GPS fix, so placed by their neighbours: {', '.join(without_fix[:20])}"
        f"{' and more' * (len(without_fix) > 20)}.": without_fix,
        "The frames fit each other poorly. They may be blurred, or from a rolling shutter.": (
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
    page: Path,
    picture: Path,
    small: Raster,
    quality: Raster,
    frames: Sequence[Placed],
    summary: Mapping[str, Any],
) -> None:
    write_picture(picture, picture_of(small))
    shown = {"false colour" if small.bands != RGB else "colour": small}
    if len(small.bands) > 1:  # a click on one band tells its value
        shown |= {
            band: replace(small, pixels=small.band(band)[None], bands=(band,))
            for band in small.bands
            if band not in RGB
        }
    cameras = np.array([frame.camera.pose[:2] for frame in frames])
    cameras -= cameras.min(0)
    matched = np.array([frame.pose.matched for frame in frames])
    dots = [
        Series(name, cameras[chosen, 0], cameras[chosen, 1], "dots")
        for name, chosen in (("matched", matched), ("placed from GPS", ~matched))
        if chosen.any()
    ]
    unmatched = [f"{f.image.capture}: placed from GPS." for f in frames if not f.pose.matched]
    spread = next(band for band in reversed(quality.bands) if band.endswith("_spread"))
    write_page(
        page,
        "sequoia_proc.report",
        "map.html",
        title=f"Map of {summary['flight']}",
        summary=summary,
        warnings=warnings_on(summary),
        view=viewer([*shown.values()], [*shown]),
        bands=small.bands,
        alignment=alignment_text(summary["alignment"]),
        stops=", ".join(INDEX_STOPS),
        cameras=chart(dots, Axis("east, m"), Axis("north, m"), to_scale=True),
        exceptions=(summary["left_out"] + unmatched)[:_MOST_LISTED],
        views=_small_map(quality.band("views")),
        spread=_small_map(quality.band(spread)) | {"band": spread.removesuffix("_spread")},
    )


def _small_map(plane: Array) -> dict[str, object]:
    valid = plane[np.isfinite(plane)]
    high = significant(float(np.percentile(valid, 98)), 2) if valid.size else 0
    shrink = 500 / max(plane.shape)
    rgb = coloured(cv2.resize(plane, None, None, shrink, shrink, cv2.INTER_NEAREST), 0, high or 1)
    return {"picture": picture_uri(rgb), "high": high}
