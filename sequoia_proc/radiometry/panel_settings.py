"""What the user says about the panel, as options or in `panel.toml`."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sequoia_proc.constants import BANDS, PathLike, band_name
from sequoia_proc.errors import InputError
from sequoia_proc.io.files import file_called

FILE_NAME = "panel.toml"
EVERY_CAPTURE = ""
_NUMBER = r"-?\d*[.,]?\d+(?:[eE][-+]?\d+)?\s*%?"
_ENTRY = re.compile(rf"[\s,;]*([a-z][a-z _-]*?)\s*[=:]\s*({_NUMBER})[\s,;]*", re.IGNORECASE)

type Region = tuple[float, ...]
type OneReflectance = PathLike | float | Mapping[str, float | str]
type ReflectanceInput = OneReflectance | Sequence[OneReflectance]
type RegionInput = str | Sequence[object] | Mapping[str, object]


@dataclass(frozen=True)
class PanelSettings:
    """`reflectance` has the bands of each target. `regions` maps a capture's name, or
    `EVERY_CAPTURE`, to the x, y, width and height of each target.

    `origin` says where the reflectance was given. It is `binding` if that was for this very run or
    card. `camera` is a serial number, make or model that the settings are limited to.
    """

    reflectance: Sequence[Mapping[str, float]] = ()
    regions: Mapping[str, Sequence[Region]] = field(default_factory=dict)
    paths: tuple[Path, ...] = ()
    origin: str = "--panel-reflectance"
    binding: bool = True
    camera: str = ""

    @property
    def values(self) -> object:
        """What decides a calibration, wherever it was given."""
        return self.reflectance, self.regions, [path.name for path in self.paths]

    def over(self, fallback: PanelSettings) -> PanelSettings:
        return replace(
            self if self.reflectance else fallback,
            regions=self.regions or fallback.regions,
            paths=self.paths or fallback.paths,
        )

    def for_camera(self, description: str) -> PanelSettings:
        """For the camera with this make, model and serial number."""
        if not self.camera:
            return self
        is_meant = self.camera.casefold() in description.casefold()
        return replace(self, binding=True) if is_meant else PanelSettings()

    def region(self, capture_name: str) -> Sequence[Region]:
        return self.regions.get(capture_name, self.regions.get(EVERY_CAPTURE, ()))


def parse_targets(given: ReflectanceInput | None, source: str) -> list[dict[str, float]]:
    """One target's reflectance, or a list with each of several."""
    several = [] if given is None else given if isinstance(given, list | tuple) else [given]
    return [parse_reflectance(one, source) for one in several]


def parse_reflectance(given: object, source: str) -> dict[str, float]:
    """`red=0.73,nir=0.68`, the same as a mapping or a CSV file, or one number for all bands."""
    if str(given).lower().endswith((".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")):
        entries, source = _table_entries(Path(str(given))), str(given)
    elif isinstance(given, Mapping):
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


def _table_entries(path: Path) -> list[tuple[str, str]]:
    from sequoia_proc.io.tables import read_table  # late, since few flights need its libraries

    table = read_table(path, "reflectance")
    if "band" not in table.columns or not table.rows:
        raise InputError(f"{path} needs the columns band and reflectance, and a row for each band.")
    return [(row["band"], row["reflectance"]) for row in table.rows]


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


def parse_regions(given: RegionInput | None, source: str) -> dict[str, list[Region]]:
    """`x,y,width,height` for each target, as text or numbers, optionally after `CAPTURE=`."""
    if isinstance(given, Mapping):
        return {name: _regions(value, source) for name, value in given.items()}
    found: dict[str, list[Region]] = {}
    texts = isinstance(given, list | tuple) and all(isinstance(entry, str) for entry in given)
    for entry in given if given and texts else [given] if given else []:
        name, _, numbers = str(entry).rpartition("=")
        found.setdefault(name.strip(), []).extend(_regions(numbers, source))
    return found


def _regions(given: object, source: str) -> list[Region]:
    parts = re.findall(r"[^\s,;()\[\]]+", str(given))
    if parts and len(parts) % 4 == 0 and all(re.fullmatch(r"\d{1,5}(\.\d+)?", n) for n in parts):
        regions = [tuple(map(float, parts[at : at + 4])) for at in range(0, len(parts), 4)]
        if all(min(region[2:]) >= 4 for region in regions):
            return regions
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
    if unknown := keys.keys() - {"reflectance", "region", "panel", "camera"}:
        raise InputError(
            f"{path}: '{min(unknown)}' is not a setting. Use reflectance, region, panel and camera."
        )
    panels = keys.get("panel", [])
    return PanelSettings(
        parse_targets(keys.get("reflectance"), str(path)),
        parse_regions(keys.get("region"), str(path)),
        tuple(
            path.parent / str(name).replace("\\", "/")
            for name in (panels if isinstance(panels, list) else [panels])
        ),
        origin=str(path),
        camera=str(keys.get("camera", "")).strip(),
    )


def nearest_settings(folder: Path, roots: Sequence[Path]) -> PanelSettings:
    """The first `panel.toml` from `folder` up to its root or its card's, else the working
    folder's."""
    roots = [*roots, *(up.parent for up in (folder, *folder.parents) if up.name == "DCIM")]
    within = [up for up in (folder, *folder.parents) if any(map(up.is_relative_to, roots))]
    for place in (*within, Path.cwd()):
        if file := file_called(FILE_NAME, place):
            return replace(read_settings(file), binding=place in within)
    return PanelSettings()
