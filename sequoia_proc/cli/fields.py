"""The commands that say what maps show of a field: `grid`, `plots`, `zones` and `run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import sequoia_proc
from sequoia_proc.cli.flights import describe_run, flights_argument, processing_options
from sequoia_proc.cli.maps import describe_maps
from sequoia_proc.cli.rasters import POSITIVE, decoding_options
from sequoia_proc.cli.shell import (
    PATH,
    bands_option,
    combined,
    counted,
    finish,
    force_option,
    output_option,
    workers_option,
)
from sequoia_proc.constants import NDVI_COVER
from sequoia_proc.io.files import quoted

if TYPE_CHECKING:
    from sequoia_proc.jobs.plots import PlotsResult

map_argument = click.argument("source", metavar="MAP", type=PATH)
map_options = combined(bands_option, decoding_options, force_option)
plot_options = combined(
    click.option(
        "--buffer", metavar="METRES", type=float, default=0.0, help="Shrink each plot by this."
    ),
    click.option("--join", metavar="CSV", type=PATH, help="A field book, with a `plot` column."),
)


@click.command()
@map_argument
@output_option("plots.gpkg")
@click.option(
    "--corners",
    metavar='"X,Y X,Y X,Y X,Y"',
    required=True,
    help="Around the trial, from plot 1 and along row 1.",
)
@click.option("--rows", type=POSITIVE, required=True, help="How many rows of plots.")
@click.option("--columns", type=POSITIVE, required=True, help="How many plots in a row.")
@click.option("--plot-size", metavar="WxL", show_default="the crop's", help="In metres.")
@click.option("--field-book", metavar="CSV", type=PATH, help="A table that names the plots.")
@click.option("--serpentine", is_flag=True, help="Number every other row backwards.")
@click.option("--fit/--no-fit", default=True, help="Fit each plot to the crop between the alleys.")
@map_options
def grid(source: Path, output: Path, **options: Any) -> None:
    """Draw a trial's plots from its four corners.

    Click the corners on the map's page to get their coordinates.

    \b
    Example:
      sequoia-proc grid maps/june.tif --corners "X,Y X,Y X,Y X,Y" --rows 4 --columns 6
    """
    result = sequoia_proc.grid(source, output, **options)
    size = "{:.2f} x {:.2f} m".format(*result.size_m)
    click.echo(
        f"Wrote {counted(len(result.plots), 'plot')} of {size} to {output}; see {result.picture}"
    )
    finish(f"sequoia-proc plots {quoted(source)} {quoted(output)}", result.notes)


@click.command()
@click.argument("maps", metavar="MAP...", nargs=-1, type=PATH)
@click.argument("boundaries", type=PATH)
@output_option("plots.csv")
@plot_options
@click.option("--index", metavar="NAME,...", help="Indices to take of stacks or colour maps.")
@click.option("--crops", metavar="DIR", type=PATH, help="Write each plot's own raster here.")
@click.option(
    "--soil-below",
    type=float,
    show_default="from each map",
    help="Lower values are left out of canopy_mean.",
)
@click.option(
    "--cover-above",
    type=float,
    show_default=f"{NDVI_COVER} for NDVI",
    help="Greater values count as vegetation.",
)
@map_options
@workers_option
def plots(maps: tuple[Path, ...], boundaries: Path, output: Path, **options: Any) -> None:
    """Measure each plot on one or more maps.

    BOUNDARIES is a GeoJSON, GeoPackage, Shapefile or KML file.

    \b
    Example:
      sequoia-proc plots maps/ plots.geojson
    """
    if not maps:
        raise click.UsageError("Give the maps, and then the file of the plots' outlines.")
    result = sequoia_proc.plots(maps, boundaries, output, **options)
    describe_plots(result)
    finish(f"open {quoted(result.page)}", result.notes, result.left_out)


@click.command()
@map_argument
@output_option("zones.gpkg")
@click.option("--boundary", type=PATH, help="The field's outline.")
@click.option("--count", type=click.IntRange(2, 7), show_default="3, or one for each rate")
@click.option("--rates", metavar="A,B,C", help="Per hectare, from the lowest zone: a prescription.")
@click.option(
    "--width", metavar="METRES", type=float, default=10.0, help="The machine's working width."
)
@click.option("--index", metavar="NAME", help="The index to take of a stack or a colour map.")
@map_options
def zones(source: Path, output: Path, **options: Any) -> None:
    """Split a field into management zones.

    \b
    Example:
      sequoia-proc zones maps/june.tif --boundary field.kml --rates 120,100,80
    """
    result = sequoia_proc.zones(source, output, **options)
    for row in result.zones:
        dose = f", {row['rate']:g} a hectare" if result.prescription else ""
        click.echo(
            f"Zone {row['zone']}: {row['area_ha']:.3g} ha, mean {result.band} "
            f"{row['mean']:.3g}{dose}"
        )
    click.echo(f"Wrote {output}")
    if result.prescription:
        click.echo(f"Wrote {result.prescription}, for a total amount of {result.total:g}")
    finish(f"open {quoted(result.picture)}", result.notes)


@click.command()
@flights_argument
@output_option("results")
@click.option("--plots", metavar="FILE", type=PATH, help="The plots' outlines.")
@plot_options
@click.option("--model", metavar="DIR", type=PATH, help="A model, for the stage of each plot.")
@processing_options
def run(flights: tuple[Path, ...], output: Path, **options: Any) -> None:
    """Take cards to maps, plots, curves and stages.

    Run it again after each flight: it does only what is new.

    \b
    Example:
      sequoia-proc run flight_dir/ --plots plots.geojson --join field_book.csv
    """
    result = sequoia_proc.run(flights, output, **options)
    if result.ndvi and any(made.is_new for made in result.maps[0].maps):
        describe_run(result.ndvi)
    for maps in result.maps:
        describe_maps(maps)
    page = quoted(result.maps[-1].maps[-1].path.with_suffix(".html"))
    following = f"to draw plots, click the trial's corners in {page} for sequoia-proc grid"
    if result.plots:
        describe_plots(result.plots)
        following = f"open {quoted(result.plots.page)}"
    finish(following, result.notes, result.left_out)


def describe_plots(result: PlotsResult) -> None:
    read = f"{counted(result.plots, 'plot')} and {counted(result.maps, 'map')}"
    click.echo(f"Read {read}; wrote {counted(len(result.rows), 'row')} to {result.output}")
    if any(row.get("soil_below") is not None for row in result.rows):
        click.echo("  canopy_mean leaves out the soil, by each map's threshold in soil_below")
    if result.season_table:
        click.echo(f"  Wrote each plot's curve to {result.season_table}")
    elif result.maps > 1:
        click.echo("  Curves need an index on five dates or more")
