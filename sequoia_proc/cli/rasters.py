"""The commands that read finished rasters: `simulate-altitude` and `tile`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

import sequoia_proc
from sequoia_proc import constants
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
from sequoia_proc.io.files import quoted

if TYPE_CHECKING:
    from sequoia_proc.jobs.tile import TileResult

POSITIVE = click.IntRange(min=1)
source_argument = click.argument("source", type=PATH, default="ndvi")
flown_at_option = click.option(
    "--flown-at", metavar="M", type=float, help="Use only the flights at about this height."
)
decoding_options = combined(
    click.option("--scale", type=float, help="For other programs' rasters: what 1 stands for."),
    click.option("--offset", type=float, default=0.0, help="With --scale: what 0 stands for."),
    click.option("--nodata", type=float, help="A stored value that means no data, if undeclared."),
)


@click.command("simulate-altitude")
@source_argument
@output_option(None, "SOURCE-<M>m")
@click.option("--to", metavar="M", type=float, multiple=True, required=True, help="Repeatable.")
@click.option("--from", "from_height", metavar="M", type=float, help="The source's own height.")
@flown_at_option
@click.option(
    "--method",
    type=click.Choice(get_args(constants.AltitudeMethod)),
    default="bilinear",
    help="bilinear resizes, as the rice study did. optical models a higher camera.",
)
@click.option("--keep-size", is_flag=True, help="Scale back up to the source's size.")
@click.option(
    "--bands",
    metavar="NAME,...|FOLDER",
    help="What other programs' rasters hold. For optical, also the stacks behind an index.",
)
@click.option("--index", metavar="NAME", help="From band stacks, write this index.")
@click.option(
    "--blur",
    type=click.FloatRange(0, 5),
    default=constants.LENS_BLUR_PX,
    help="For optical: the lens's blur in pixels.",
)
@click.option(
    "--noise",
    type=click.FloatRange(0, 0.2),
    default=constants.SENSOR_NOISE,
    help="For optical: noise as a share of the signal.",
)
@decoding_options
@compress_option
@batch_options
def simulate_altitude(source: Path, output: Path | None, **options: Any) -> None:
    """Show rasters or photos as from higher up.

    \b
    Example:
      sequoia-proc simulate-altitude --to 60 --to 100
    """
    result = sequoia_proc.simulate_altitude(source, output, **options)
    click.echo(f"Read {counted(result.read, 'image')} from {source}")
    made = [height for height, count in result.written.items() if count]
    for height in made:
        images = counted(result.written[height], "image")
        click.echo(f"Wrote {images} as from {height:g} m to {result.outputs[height]}")
    folder = quoted(result.outputs[made[-1]])
    following = "classify predict" if result.photos else "sequoia-proc tile"
    finish(f"{following} {folder}", result.notes, result.left_out)


@click.command()
@source_argument
@output_option(None, "patches, with the source's suffix")
@click.option("--size", type=POSITIVE, default=constants.PATCH_SIDE, help="A patch's side in px.")
@click.option(
    "--stride", type=POSITIVE, show_default="the size", help="From one patch to the next."
)
@click.option(
    "--crop",
    metavar="WxH|full",
    default=constants.STUDY_CROP,
    help="The central part of each frame. Maps are tiled whole.",
)
@click.option(
    "--max-no-data",
    type=click.FloatRange(0, 1),
    default=constants.MAX_NO_DATA,
    help="Leave out patches with a greater share of no data.",
)
@click.option("--mask", type=PATH, help="An image that is black where to leave out, or a folder.")
@click.option("--polygon", metavar='"X,Y X,Y ..."', help="Keep what is inside these pixels.")
@click.option("--boundary", type=PATH, help="Keep what is inside this field outline.")
@flown_at_option
@click.option("--exclude", metavar="NAME", multiple=True, help="A capture or flight; * is a joker.")
@click.option("--sample", metavar="N", type=POSITIVE, help="Take N frames of each flight.")
@click.option("--seed", type=int, default=0, help="For --sample.")
@click.option("--files", is_flag=True, help="Also write one TIFF per patch.")
@bands_option
@decoding_options
@batch_options
def tile(source: Path, output: Path | None, **options: Any) -> None:
    """Cut rasters into 50 x 50 patches.

    \b
    Example:
      sequoia-proc tile ndvi --sample 30
    """
    result = sequoia_proc.tile(source, output, **options)
    describe_tiles(result)
    finish(f"classify train {quoted(result.output)}", result.notes, result.left_out)


def describe_tiles(result: TileResult) -> None:
    patches = counted(result.kept, "patch", "patches")
    click.echo(f"Read {counted(result.rasters, 'raster')}; wrote {patches} to {result.output}")
    masked = f", {result.outside:,} outside the mask" if result.outside else ""
    click.echo(f"  Patches left out: {result.with_gaps:,} with too much no data{masked}")
