"""The commands that make maps: `mosaic` and `align`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import sequoia_proc
from sequoia_proc.cli.rasters import decoding_options, source_argument
from sequoia_proc.cli.shell import (
    PATH,
    bands_option,
    batch_options,
    compress_option,
    counted,
    finish,
    force_option,
    output_option,
    workers_option,
)
from sequoia_proc.constants import Blend
from sequoia_proc.io.files import quoted

if TYPE_CHECKING:
    from sequoia_proc.jobs.mosaic import MosaicResult


@click.command()
@source_argument
@output_option("maps")
@click.option(
    "--resolution",
    metavar="METRES",
    type=float,
    show_default="the frames' own",
    help="A pixel's size.",
)
@click.option(
    "--align-to",
    metavar="MAP|none",
    show_default="the earliest",
    help="The map that all dates are brought onto.",
)
@click.option("--control", type=PATH, help="Surveyed points: a gcp_list.txt, or a CSV file.")
@click.option(
    "--blend",
    type=click.Choice(get_args(Blend)),
    default="mean",
    help="A pixel's level: of all its views, or one.",
)
@click.option("--photos", is_flag=True, help="Map a card's RGB photos, not its TIFFs.")
@compress_option
@batch_options
def mosaic(source: Path, output: Path, **options: Any) -> None:
    """Join frames or photos into a map of each flight, with dates lined up.

    \b
    Example:
      sequoia-proc mosaic ndvi --resolution 0.1
    """
    result = sequoia_proc.mosaic(source, output, **options)
    describe_maps(result)
    finish(f"sequoia-proc plots {quoted(output)} BOUNDARIES", result.notes, result.left_out)


@click.command()
@click.argument("maps", metavar="MAP...", nargs=-1, required=True, type=PATH)
@click.option("--to", required=True, type=PATH, help="The reference map.")
@output_option("aligned")
@bands_option
@decoding_options
@compress_option
@force_option
@workers_option
def align(maps: tuple[Path, ...], to: Path, output: Path, **options: Any) -> None:
    """Bring any program's maps onto a reference map.

    \b
    Example:
      sequoia-proc align july.tif august.tif --to june.tif
    """
    from sequoia_proc.report.map import alignment_text

    result = sequoia_proc.align(maps, to, output, **options)
    for path, alignment in result.maps.items():
        click.echo(f"Wrote {path}. {alignment_text(asdict(alignment))}")
    finish(f"sequoia-proc plots {quoted(output)} BOUNDARIES", result.notes, result.left_out)


def describe_maps(result: MosaicResult) -> None:
    from sequoia_proc.report.map import alignment_text, overlap_text

    for made in result.maps:
        about = made.summary
        if not made.is_new:
            click.echo(f"{about['flight']}: {made.path} stands as it is")
            continue
        click.echo(
            f"{about['flight']}: {counted(about['matched'], 'frame')} matched, "
            f"{about['from_gps']} placed from GPS, {len(about['left_out'])} left out"
        )
        if about["overlap_difference"] and about["reprojection_error_px"]:
            click.echo(
                f"  Tie points agree to {about['reprojection_error_px']:.2f} px, and values in "
                "overlaps to "
                f"{overlap_text(about['overlap_difference'])}."
            )
        click.echo(f"  {alignment_text(about['alignment'])}")
        size = f"{about['width']:,} x {about['height']:,} px of {about['resolution_m']:g} m"
        click.echo(f"  Wrote {made.path} ({size}); see {made.path.with_suffix('.html').name}")
