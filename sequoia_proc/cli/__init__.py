"""The `sequoia-proc` command. Options and messages only; heavy packages load on first use."""

import click

from sequoia_proc.cli import demo, fields, flights, inspection, maps, rasters
from sequoia_proc.cli.shell import Program
from sequoia_proc.version import __version__


@click.group(cls=Program)
@click.version_option(__version__)
def main() -> None:
    """Turn raw multispectral drone frames into NDVI that can be trusted.

    \b
    Example:
      sequoia-proc ndvi flight_dir/
    """


for command in (
    demo.demo,
    inspection.inspect,
    flights.ndvi,
    flights.index,
    flights.reflectance,
    rasters.simulate_altitude,
    rasters.tile,
    maps.mosaic,
    maps.align,
    fields.grid,
    fields.plots,
    fields.zones,
    fields.run,
):
    main.add_command(command)
