"""The `demo` command."""

from pathlib import Path

import click

import sequoia_proc
from sequoia_proc.cli.fields import describe_plots
from sequoia_proc.cli.flights import describe_run
from sequoia_proc.cli.maps import describe_maps
from sequoia_proc.cli.rasters import describe_tiles
from sequoia_proc.cli.shell import finish, output_option
from sequoia_proc.io.files import quoted


@click.command()
@output_option("demo")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Another seed, another field.")
def demo(output: Path, seed: int) -> None:
    """Write a small synthetic season and run the whole job on it.

    \b
    Example:
      sequoia-proc demo
    """
    result = sequoia_proc.demo(output, seed=seed)
    click.echo(f"Wrote a synthetic season of raw Sequoia frames to {output / 'flight_dir'}")
    describe_run(result.ndvi)
    describe_tiles(result.patches)
    describe_maps(result.maps)
    click.echo(f"Wrote a map of growth stages for each date to {result.stage_maps}")
    describe_plots(result.plots)
    finish(
        f"open {quoted(result.plots.page)}; or cd {quoted(output)}, then sequoia-proc ndvi "
        f"flight_dir/"
    )
