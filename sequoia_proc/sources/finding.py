"""Finding the finished rasters and photos under a path, ours and other programs'."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sequoia_proc.errors import InputError
from sequoia_proc.io.files import (
    HEIC_SUFFIXES,
    IMAGE_SUFFIXES,
    OTHER_IMAGE_SUFFIXES,
    PHOTO_SUFFIXES,
    TIFF_SUFFIXES,
    visible_files,
)
from sequoia_proc.runs.lineage import Lineage

MAPS, PREDICTIONS = "maps", "predictions"
QUALITY = "quality"  # the folder beside maps that says how good they are


@dataclass(frozen=True)
class Source:
    """`relative` is its place under the path that was given."""

    path: Path
    relative: Path

    @property
    def is_photo(self) -> bool:
        return self.path.suffix.lower() in PHOTO_SUFFIXES

    def copy_name(self, as_tiff: bool) -> Path:
        """`relative`, for a changed copy. HEIC is only read, so its copy is a JPEG."""
        if self.is_photo and as_tiff:
            return self.relative.with_suffix(".tif")
        is_heic = self.path.suffix.lower() in HEIC_SUFFIXES
        return self.relative.with_suffix(".jpg") if is_heic else self.relative

    @property
    def files(self) -> list[Path]:
        """Its own, and those beside it that place it on the ground."""
        return [self.path, *filter(Path.exists, map(self.path.with_suffix, (".tfw", ".prj")))]


@dataclass(frozen=True)
class Listing:
    """The images to read. The others there are counted in `left_out` if they are in a format that
    no command reads, and else in `notes`."""

    sources: list[Source]
    left_out: list[str]
    notes: list[str]

    @property
    def files(self) -> list[Path]:
        return [path for source in self.sources for path in source.files]


def find_sources(
    source: Path,
    lineage: Lineage,
    suffixes: Sequence[str] = TIFF_SUFFIXES,
    *,
    skip: Sequence[Path] = (),
    stage_maps: bool = False,
) -> Listing:
    """The images at or under `source`, but for the folders to `skip` and our own pictures.

    Raises `InputError` if there are none, or if any is a result that is out of date.
    """
    if not source.exists():
        hint = "Run `sequoia-proc ndvi FLIGHT` first, or name" if source.name == "ndvi" else "Name"
        raise InputError(f"{source} does not exist. {hint} a folder of images or a single one.")
    root = source.resolve()
    if root.is_file():
        lineage.require_current([root])
        return Listing([Source(root, Path(root.name))], [], [])
    skipped = [path.resolve() for path in skip if root in path.resolve().parents]

    def is_input(path: Path) -> bool:
        written = lineage.writer_of(path)
        product = written[0].record["product"] if written else None
        is_picture = product in (MAPS, PREDICTIONS) and path.suffix not in TIFF_SUFFIXES
        is_unwanted = product == PREDICTIONS and not stage_maps
        is_unwanted |= product == MAPS and path.parent.name == QUALITY
        return not (is_picture or is_unwanted or any(map(path.is_relative_to, skipped)))

    by_kind = defaultdict(list)
    for path in filter(is_input, visible_files(root, IMAGE_SUFFIXES)):
        by_kind["" if path.suffix.lower() in suffixes else path.suffix.lower()].append(path)
    found, left_out, notes = by_kind.pop("", []), [], []
    for suffix, paths in by_kind.items():
        counted = f"{len(paths):,} {suffix[1:].upper()} file(s), such as {paths[0]},"
        if suffix in OTHER_IMAGE_SUFFIXES:
            left_out.append(f"{counted} cannot be read. Convert them to JPEG or TIFF.")
        else:
            notes.append(f"{counted} were not used: this takes {', '.join(suffixes)} images.")
    if not found:
        raise InputError(
            f"{source} holds no {', '.join(suffixes)} images. "
            + (" ".join(left_out) or "Name a folder that does.")
        )
    lineage.require_current(found)
    return Listing([Source(path, path.relative_to(root)) for path in found], left_out, notes)
