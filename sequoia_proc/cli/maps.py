"""The commands that make and read maps: `mosaic` and `plots`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from sequoia_proc.constants import NDVI_COVER
from sequoia_proc.io.files import quoted

if TYPE_CHECKING:
    from sequoia_proc.jobs.mosaic import MosaicResult
    from sequoia_proc.jobs.plots import PlotsResult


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
@compress_option
@batch_options
def mosaic(source: Path, output: Path, **options: Any) -> None:
    """Join frames into a georeferenced map of each flight.

    \b
    Example:
      sequoia-proc mosaic ndvi --resolution 0.1
    """
    result = sequoia_proc.mosaic(source, output, **options)
    describe_maps(result)
    finish(f"sequoia-proc plots {quoted(output)} BOUNDARIES", result.notes, result.left_out)


@click.command()
@click.argument("maps", metavar="MAP...", nargs=-1, required=True, type=PATH)
@click.argument("boundaries", type=PATH)
@output_option("plots.csv")
@click.option(
    "--cover-above",
    type=float,
    show_default=f"{NDVI_COVER} for NDVI",
    help="Greater values count as vegetation.",
)
@bands_option
@decoding_options
@force_option
@workers_option
def plots(maps: tuple[Path, ...], boundaries: Path, output: Path, **options: Any) -> None:
    """Measure each plot on one or more maps.

    BOUNDARIES is a GeoJSON, GeoPackage, Shapefile or KML file.

    \b
    Example:
      sequoia-proc plots maps/ plots.geojson
    """
    result = sequoia_proc.plots(maps, boundaries, output, **options)
    describe_plots(result)
    finish(f"open {quoted(result.page)}", result.notes, result.left_out)


def describe_maps(result: MosaicResult) -> None:
    from sequoia_proc.report.map import overlap_text

    for made in result.maps:
        about = made.summary
        click.echo(
            f"{about['flight']}: {counted(about['matched'], 'frame')} matched, "
            f"{about['from_gps']} placed from GPS, {len(about['left_out'])} left out"
        )
        if about["overlap_difference"]:
            click.echo(
                f"  Tie points agree to {about['tie_error_px']:.2f} px, and values in overlaps to "
                f"{overlap_text(about['overlap_difference'])}."
            )
        size = f"{about['width']:,} x {about['height']:,} px of {about['resolution_m']:g} m"
        click.echo(f"  Wrote {made.path} ({size}); see {made.path.with_suffix('.html').name}")


def describe_plots(result: PlotsResult) -> None:
    read = f"{counted(result.plots, 'plot')} and {counted(result.maps, 'map')}"
    click.echo(f"Read {read}; wrote {counted(len(result.rows), 'row')} to {result.output}")
