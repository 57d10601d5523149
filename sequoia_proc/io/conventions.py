"""What the bands of another program's raster are. Nothing is guessed.

What the file states wins, then what the user says, then the conventions of its name. A band that
none of them names is `band1`, `band2` and so on.
"""

import re
from collections.abc import Sequence

from sequoia_proc.constants import BANDS, band_name
from sequoia_proc.indices import INDICES

_INDEX = "|".join([*INDICES, "lci", "sipi2"])
_BAND = r"blue|green|red(?:[ _-]?edge)?|nir"
# The first row that fits the end of a file's name, without its suffix and in lower case, decides.
_FILE_NAMES = {
    "Pix4Dmapper index": r"_index_(?P<name>red[ _]edge|[a-z][a-z0-9]*)",
    "Pix4Dmapper band": rf"(?:^|[ _-])(?:reflectance|mosaic|band)[ _-](?P<name>{_BAND}|lwir)",
    "Pix4Dfields": rf"(?<![a-z])(?P<name>{_INDEX})\.data",
    "DJI Terra band": rf"^result_(?P<name>{_BAND})",
    "DJI Terra index": rf"^(?P<name>{_INDEX})",
    "OpenDroneMap export": rf"orthophoto[_-](?P<name>{_INDEX})",
    "Metashape or own band": r"(?<![a-z])(?P<name>nir|red[ _-]?edge)",
}
# Words that make a file something other than the index that its name also mentions.
_OTHER_QUANTITIES = re.compile(
    rf"dsm|dtm|dem|chm|height|elevation|thermal|lwir|mask|std|diff\w*|change|zones?|class\w*|rgb"
    rf"|colou?r\w*|{_BAND}"
)
_NO_NAME = re.compile(r"|(band|layer|channel|b)[ _]?\d*|reflectance|gr[ae]y|undefined|value|index")
_ALPHA = re.compile(r"alpha|mask|transparency")


def is_alpha(description: str) -> bool:
    return bool(_ALPHA.fullmatch(description.strip().lower()))


def is_known(name: str | None) -> bool:
    """Whether it is a band or an index that the commands can make use of."""
    return name in BANDS or name in INDICES


def stated_name(description: str) -> str | None:
    """Our name for what a band's description says; None if it says nothing."""
    text = description.strip().lower()
    bare = re.sub(r"^band ?\d+ ?[:=-] ?|[ _-]*\(?\d{3,4} ?(nm)?\)?$", "", text)
    if name := band_name(bare) or (bare if bare in INDICES else None):
        return name
    return None if _NO_NAME.fullmatch(text) else text


def name_by_convention(stem: str) -> str | None:
    """What the name of a file with a single band says that it holds."""
    text = re.sub("(?<=[a-z])(?=[A-Z]{2})", " ", stem).lower()
    words = re.findall(r"evi2|[a-z]+", text)
    indices = {word for word in words if re.fullmatch(_INDEX, word)}
    for program, pattern in _FILE_NAMES.items():
        found = re.search(f"{pattern}$", text)
        # A frame's NDVI may keep the name of the band file that it was made from.
        if found and not (indices and program.startswith("Metashape")):
            return band_name(found["name"]) or found["name"]
    after = words[words.index(min(indices)) :] if len(indices) == 1 else []
    return after[0] if after and not any(map(_OTHER_QUANTITIES.fullmatch, after)) else None


def numbered(names: Sequence[str | None]) -> tuple[str, ...]:
    """With `band<n>` for the bands that have no name, or share one."""
    return tuple(
        name if name and names.count(name) == 1 else f"band{number}"
        for number, name in enumerate(names, 1)
    )
