"""What the user says about the panel, as options or in `panel.toml`."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sequoia_proc.choices import BANDS, band_name
from sequoia_proc.errors import InputError

FILE_NAME = "panel.toml"
EVERY_CAPTURE = ""
_NUMBER = r"-?\d*[.,]?\d+\s*%?"
_ENTRY = re.compile(rf"[\s,;]*([a-z][a-z _-]*?)\s*[=:]\s*({_NUMBER})[\s,;]*", re.IGNORECASE)

Region = tuple[float, ...]
ReflectanceInput = str | float | Mapping[str, float | str]
RegionInput = str | Sequence[float] | Sequence[str] | Mapping[str, str | Sequence[float]]


@dataclass(frozen=True)
class PanelSettings:
    """`regions` maps a capture's name, or `EVERY_CAPTURE`, to x, y, width and height."""

    reflectance: Mapping[str, float] = field(default_factory=dict)
    regions: Mapping[str, Region] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()

    def over(self, fallback: "PanelSettings") -> "PanelSettings":
        return PanelSettings(
            {**fallback.reflectance, **self.reflectance},
            self.regions or fallback.regions,
            self.paths or fallback.paths,
        )

    def region(self, capture_name: str) -> Region | None:
        return self.regions.get(capture_name, self.regions.get(EVERY_CAPTURE))


def parse_reflectance(given: ReflectanceInput | None, source: str) -> dict[str, float]:
    """`red=0.73,nir=0.68`, the same as a mapping, or one number for all bands."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        entries = [(name, str(value)) for name, value in given.items()]
    elif re.fullmatch(_NUMBER, text := str(given).strip()):
        entries = [(band, text) for band in BANDS]
    elif text and not _ENTRY.sub("", text):
        entries = _ENTRY.findall(text)
    else:
        raise InputError(f"{source}: cannot read '{text}'. Write it as red=0.73,nir=0.68.")
    values: dict[str, float] = {}
    for name, number in entries:
        band = band_name(name)
        if band is None or band in values:
            cause = "is given twice" if band else "is not a band"
            raise InputError(f"{source}: '{name}' {cause}. Name each of {', '.join(BANDS)} once.")
        values[band] = _fraction(number.strip(), f"{source}: {band}")
    return values


def _fraction(text: str, source: str) -> float:
    if not re.fullmatch(_NUMBER, text):
        raise InputError(f"{source} is '{text}'. Give a number between 0 and 1.")
    value = float(text.rstrip("% \t").replace(",", ".")) / (100 if text.endswith("%") else 1)
    if 1 < value <= 100:
        raise InputError(
            f"{source} is {text}, which looks like a percentage. Give it as {value / 100:g}."
        )
    if not 0 < value <= 1:
        raise InputError(f"{source} is {text}. Give a reflectance between 0 and 1.")
    return value


def parse_regions(given: RegionInput | None, source: str) -> dict[str, Region]:
    """`x,y,width,height`, or several of `CAPTURE=x,y,width,height`, or the same as numbers."""
    if not given:
        return {}
    if isinstance(given, Mapping):
        return {name: _region(value, source) for name, value in given.items()}
    if isinstance(given, str):
        given = [given]
    if isinstance(given, Sequence) and all(isinstance(entry, str) for entry in given):
        parts = [str(entry).rpartition("=") for entry in given]
        return {name.strip(): _region(numbers, source) for name, _, numbers in parts}
    return {EVERY_CAPTURE: _region(given, source)}


def _region(given: object, source: str) -> Region:
    numbers = re.findall(r"[^\s,;()\[\]]+", str(given))
    if len(numbers) == 4 and all(re.fullmatch(r"\d{1,5}(\.\d+)?", n) for n in numbers):
        region = tuple(map(float, numbers))
        if min(region[2:]) >= 4:
            return region
    raise InputError(
        f"{source}: cannot use '{given}'. Give x,y,width,height in pixels, at least 4 px wide "
        "and high, such as 590,430,100,100."
    )


def read_settings(path: Path) -> PanelSettings:
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} cannot be read: {error}. Save it as UTF-8, with lines such as "
            'reflectance = "red=0.73,nir=0.68".'
        ) from error
    keys = {re.sub("^panel[-_]", "", key.lower()): value for key, value in table.items()}
    if unknown := keys.keys() - {"reflectance", "region", "panel"}:
        raise InputError(
            f"{path}: '{min(unknown)}' is not a setting. Use reflectance, region and panel."
        )
    panels = keys.get("panel", [])
    return PanelSettings(
        parse_reflectance(keys.get("reflectance"), str(path)),
        parse_regions(keys.get("region"), str(path)),
        tuple(
            path.parent / str(name).replace("\\", "/")
            for name in (panels if isinstance(panels, list) else [panels])
        ),
    )


def nearest_settings(folder: Path, roots: Sequence[Path]) -> PanelSettings:
    """The first `panel.toml` from `folder` up to its root, or else the working folder's."""
    within = [up for up in (folder, *folder.parents) if any(map(up.is_relative_to, roots))]
    files = [place / FILE_NAME for place in (*within, Path.cwd())]
    return next((read_settings(file) for file in files if file.is_file()), PanelSettings())
