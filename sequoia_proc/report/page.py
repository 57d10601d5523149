"""Rendering a page from a template. Every value is escaped, so users' text stays text."""

import base64
from pathlib import Path

import cv2
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sequoia_proc.arrays import Array
from sequoia_proc.io.files import whole_file, without_folders, write_text
from sequoia_proc.version import __version__


def write_page(path: Path, package: str, template: str, **values: object) -> None:
    """Render a template of `package/templates`, which may use those of this package."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("sequoia_proc.report")])
    pages = Environment(
        loader=loader,
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_for_sharing,
    )
    pages.filters["percent"] = lambda share: "–" if share is None else f"{100 * share:.1f} %"
    write_text(path, pages.get_template(template).render(version=__version__, **values))


def _for_sharing(value: object) -> object:
    """Pages get passed on, and a path tells a user's name and much else."""
    is_text = isinstance(value, Path) or (type(value) is str and not value.startswith("data:"))
    return without_folders(str(value)) if is_text else value


def encoded(rgb: Array, suffix: str) -> bytes:
    quality = [cv2.IMWRITE_JPEG_QUALITY, 85] if suffix == ".jpg" else []
    return cv2.imencode(suffix, rgb if rgb.ndim == 2 else rgb[..., ::-1], quality)[1].tobytes()


def picture_uri(rgb: Array, suffix: str = ".jpg") -> str:
    """8-bit (row, column, RGB), or grey, as the source of an `<img>`."""
    kind = "jpeg" if suffix == ".jpg" else suffix[1:]
    return f"data:image/{kind};base64," + base64.b64encode(encoded(rgb, suffix)).decode()


def write_picture(path: Path, rgb: Array) -> None:
    with whole_file(path) as partial:
        partial.write_bytes(encoded(rgb, path.suffix))
