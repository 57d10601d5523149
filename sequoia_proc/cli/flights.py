"""The commands that read raw frames: `ndvi`, `index` and `reflectance`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import sequoia_proc
from sequoia_proc.cli.rasters import decoding_options
from sequoia_proc.cli.shell import (
    PATH,
    bands_option,
    batch_options,
    combined,
    compress_option,
    counted,
    finish,
    output_option,
)
from sequoia_proc.constants import SKIPPABLE, BlackLevel, CalibrationMode
from sequoia_proc.indices import INDICES
from sequoia_proc.io.files import quoted
from sequoia_proc.pipeline.options import Settings

if TYPE_CHECKING:
    from sequoia_proc.jobs.process import RunResult

_SCALE_WARNINGS = {
    "relative": " Levels are relative: ratio indices hold, reflectances do not.",
    "uncalibrated": " UNCALIBRATED: do not compare these values with any others.",
}

_PHOTOGRAMMETRY_SETTINGS = """load a flight's folder into your program, without the RGB photos.
  OpenDroneMap: --radiometric-calibration none --texturing-skip-global-seam-leveling
  Pix4D: set the radiometric correction to No Correction
  Metashape: do not run Calibrate Reflectance"""
_HEIGHT_SOURCES = {
    "given": "as given",
    "tag": "from the camera's tag",
    "ground": "from GPS altitude, against captures on the ground",
    "motion": "from the motion between images",
}

flights_argument = click.argument(
    "flights", metavar="FLIGHT...", nargs=-1, required=True, type=PATH
)
calibration_options = combined(
    click.option(
        "--calibration",
        type=click.Choice(get_args(CalibrationMode), case_sensitive=False),
        default=Settings.calibration,
        help="What tells the light from the crop. auto takes the best that the flight has.",
    ),
    click.option(
        "--panel-reflectance",
        metavar="BAND=VALUE,...",
        multiple=True,
        help="Such as red=0.73,nir=0.68, one value for all, or a CSV file. Once for each target.",
    ),
    click.option(
        "--calibration-from", type=PATH, help="Use the saved calibration of an earlier flight."
    ),
    click.option(
        "--panel", type=PATH, multiple=True, help="A panel capture, or a folder of them, to use."
    ),
    click.option(
        "--panel-region",
        metavar="[CAPTURE=]X,Y,W,H",
        multiple=True,
        help="If it is not found: pixels well inside the panel, on the upright green image.",
    ),
    click.option(
        "--height",
        metavar="METRES",
        type=float,
        help="The height above the ground; of the lowest leg, if there are several.",
    ),
)
processing_options = combined(
    calibration_options,
    click.option(
        "--black-level",
        type=click.Choice(get_args(BlackLevel)),
        default=Settings.black_level,
        help="Subtract each frame's own black level, or the fixed one of Parrot's formula.",
    ),
    click.option(
        "--sunshine-smoothing",
        metavar="SECONDS",
        type=click.FloatRange(0, 60),
        default=Settings.sunshine_smoothing,
        help="How widely the sunshine records are smoothed; 0 for not at all.",
    ),
    click.option(
        "--tilt-correction/--no-tilt-correction",
        default=Settings.tilt_correction,
        help="Level the sunshine records, where tilt explains them.",
    ),
    click.option("--keep-all", is_flag=True, help="Keep captures of poor quality too."),
    click.option(
        "--skip",
        type=click.Choice(list(SKIPPABLE)),
        multiple=True,
        help="Leave out a stage, to see what it is worth. Repeatable.",
    ),
    compress_option,
    batch_options,
)


@click.command()
@flights_argument
@output_option("ndvi")
@processing_options
def ndvi(flights: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Turn raw frames into NDVI rasters.

    \b
    Example:
      sequoia-proc ndvi flight_dir/ --panel-reflectance red=0.73,nir=0.68
    """
    _close(sequoia_proc.ndvi(flights, output, **options))


@click.command(epilog=f"Known indices: {', '.join(INDICES)}.")
@click.argument("name", metavar="NAME[,NAME]")
@click.argument("flights", metavar="SOURCE...", nargs=-1, required=True, type=PATH)
@output_option(None, "each index's name")
@bands_option
@decoding_options
@processing_options
def index(name: str, flights: tuple[Path, ...], output: Path | None, **options: Any) -> None:
    """Take vegetation indices of raw frames, stacks, maps or photos.

    NAME=FORMULA gives one of your own.

    \b
    Example:
      sequoia-proc index ndre,gndvi flight_dir/
      sequoia-proc index "wdrvi=(0.2*nir-red)/(0.2*nir+red)" reflectance/
    """
    result = sequoia_proc.index(name, flights, output, **options)
    if result.flights:
        return _close(result)
    folders = ", ".join(dict.fromkeys(str(path.parent) for path in result.rasters))
    click.echo(f"Wrote {counted(len(result.rasters), 'raster')} to {folders}")
    following = f"sequoia-proc plots {quoted(result.rasters[0].parent)} BOUNDARIES, for maps"
    return finish(following, result.notes, result.left_out)


@click.command()
@flights_argument
@output_option("reflectance")
@click.option(
    "--per-band", is_flag=True, help="Unwarped single bands, for photogrammetry programs."
)
@processing_options
def reflectance(flights: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Turn raw frames into registered band stacks.

    \b
    Example:
      sequoia-proc reflectance flight_dir/
    """
    result = sequoia_proc.reflectance(flights, output, **options)
    _close(result, _PHOTOGRAMMETRY_SETTINGS if options["per_band"] else None)


def height_line(metres: float | None, source: str | None) -> str:
    if metres is None or source is None:
        return "Height: unknown (--height gives it)."
    return f"Height: {metres:.0f} m, {_HEIGHT_SOURCES[source]}."


def describe_run(result: RunResult) -> None:
    for flight in result.flights:
        others = "".join(f", {n} {status}" for status, n in flight.counts.items() if status != "ok")
        done = flight.counts.get("ok", 0)
        click.echo(f"{flight.name}: {flight.camera}, {counted(done, 'capture')} ok{others}")
        warning = _SCALE_WARNINGS.get(flight.scale, "")
        click.echo(f"  Calibration: {flight.calibration} ({flight.reason}).{warning}")
        click.echo(f"  {height_line(flight.height_m, flight.height_source)}")
        if flight.registration_px is None:
            click.echo("  Registration: not measured.")
        else:
            click.echo(f"  Registration: bands agree to {flight.registration_px:.2f} px.")
        if flight.median is not None and not flight.product.endswith("reflectance"):
            click.echo(f"  Median {flight.product.upper()}: {flight.median:.2f}")
        click.echo(f"  Wrote {flight.folder}; see its report.html")


def _close(result: RunResult, following: str | None = None) -> None:
    describe_run(result)
    notes = [*result.notes, *(note for flight in result.flights for note in flight.notes)]
    failures = [reason for flight in result.flights for reason in flight.failures]
    folder = result.flights[0].folder.parent
    source = "" if folder == Path("ndvi") else f" {quoted(folder)}"
    finish(
        following
        or f"sequoia-proc mosaic{source} for a map, or sequoia-proc tile{source} for patches",
        notes,
        [*result.left_out, *failures],
    )
