"""A paragraph for a paper's methods section, from what the maps and the run say of themselves."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from sequoia_proc.io.files import significant
from sequoia_proc.io.raster import NOT_ALIGNED
from sequoia_proc.runs.records import read_record
from sequoia_proc.sources.finding import MAPS
from sequoia_proc.sources.opening import Opened
from sequoia_proc.version import __version__

_CALIBRATIONS = {
    "panel+sun": "with a reflectance panel and the downwelling light sensor",
    "panel": "with a reflectance panel",
    "sun": "with the downwelling light sensor alone",
    "none": "not at all",
}
_STEPS = {
    "correct_vignetting": "vignetting correction",
    "undistort": "lens undistortion",
    "register": "band registration",
}
_BLENDS = {
    "mean": "a robust weighted mean of the overlapping views",
    "nearest": "the view nearest to nadir",
}


def methods(
    maps: Sequence[Opened], rows: Sequence[Mapping[str, Any]], buffer_m: float, has_curves: bool
) -> str:
    maps = [image for image in maps if not image.layer.provenance.stages] or maps
    known, days = (
        [image.layer.provenance for image in maps],
        sorted({row["date"] for row in rows} - {""}),
    )
    bands = _listed(row["band"] for row in rows if row["band"] != "stage")
    pixels = _span(100 * (image.layer.pixel_m or 0) for image in maps)
    when = (
        f" from {days[0]} to {days[-1]}" if len(days) > 1 else "".join(f" of {day}" for day in days)
    )
    sentences = [f"We used {_counted(len(maps), 'map')}{when}, with pixels of {pixels} cm."]
    if cameras := _listed(tags.camera for tags in known):
        heights = _span(tags.height_m for tags in known)
        sentences.append(
            f"The images were taken with a {cameras}, from {heights} m above the ground."
        )
    if modes := _listed(_CALIBRATIONS.get(tags.calibration or "") for tags in known):
        steps = _listed(
            name for step, name in _STEPS.items() if all(step in t.steps for t in known)
        )
        sentences.append(
            f"Frames were calibrated {modes}" + f", and went through {steps}" * bool(steps) + "."
        )
    if altered := _listed(tags.altered for tags in known):
        sentences.append(f"The processing was altered ({altered}).")
    sentences += _mapping(maps)
    shrunk = f", each shrunk by {buffer_m:g} m," * bool(buffer_m)
    if bands:
        count = len({row["plot"] for row in rows})
        sentences.append(
            f"For {_counted(count, 'plot')}{shrunk} we took the mean {bands} of the pixels whose "
            f"centres "
            f"lay inside."
        )
    if soil := _span(row.get("soil_below") for row in rows):
        sentences.append(f"Canopy means leave out pixels below a soil threshold of {soil}.")
    if has_curves:
        sentences.append(
            "A double logistic curve was fitted to each plot by robust least squares; green-up and "
            "senescence are its half-amplitude dates."
        )
    return " ".join([*sentences, f"The software was sequoia-proc {__version__}."])


def _mapping(maps: Sequence[Opened]) -> list[str]:
    paths = [image.source.path for image in maps]
    records = {folder: read_record(folder) or {} for folder in {path.parent for path in paths}}
    made = [r[MAPS].get(p.stem) for p in paths if (r := records[p.parent]).get("product") == MAPS]
    made = [about for about in made if about and "blend" in about]
    sentences = []
    if errors := _span(about["reprojection_error_px"] for about in made):
        blends = _listed(_BLENDS[about["blend"]] for about in made)
        sentences.append(
            f"The images were placed by bundle adjustment (mean reprojection error {errors} px) "
            f"and "
            f"mosaicked over a smooth terrain model, with values from {blends}."
        )
    statuses = Counter(image.layer.provenance.alignment for image in maps)
    left = _span(about["alignment"]["error_m"] for about in made)
    outcomes = {
        "control": "fitted to ground control points",
        "aligned": "co-registered to a reference map by image matching"
        + f" (median residual {left} m)" * bool(left),
        NOT_ALIGNED: "not co-registered, for lack of a match",
    }
    return sentences + [
        f"{_counted(statuses[s], 'map')} {'were' if statuses[s] > 1 else 'was'} {text}."
        for s, text in outcomes.items()
        if statuses[s]
    ]


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _listed(names: Iterable[str | None]) -> str:
    *others, last = [*dict.fromkeys(filter(None, names))] or [""]
    return f"{', '.join(others)} and {last}" if others else last


def _span(values: Iterable[float | None]) -> str:
    known = sorted(value for value in values if value is not None)
    ends = (f"{significant(value, 2 if value < 10 else 3):g}" for value in known[:1] + known[-1:])
    return " to ".join(dict.fromkeys(ends))
