"""The `inspect` command."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

import sequoia_proc
from sequoia_proc.cli.flights import calibration_options, flights_argument, height_line
from sequoia_proc.cli.shell import counted, finish
from sequoia_proc.io.files import quoted


@click.command()
@flights_argument
@click.option("--json", "as_json", is_flag=True, help="Print the same as JSON.")
@calibration_options
def inspect(flights: tuple[Path, ...], as_json: bool, **options: Any) -> None:
    """Say what is on a card and how it can be calibrated.

    \b
    Example:
      sequoia-proc inspect flight_dir/
    """
    found = sequoia_proc.inspect(flights, **options)
    if as_json:
        click.echo(json.dumps(asdict(found), indent=1))
        return finish(None, left_out=found.unreadable)
    for flight in found.flights:
        incomplete = f", {flight.incomplete} incomplete" if flight.incomplete else ""
        chosen = f"uses {flight.calibration}" if flight.calibration else "stops"
        lines = (
            f"{flight.name}: {flight.camera} {flight.serial}",
            f"{counted(flight.captures, 'capture')}{incomplete} over {flight.duration_s:.0f} s, "
            f"from {flight.start or 'an unknown time'}",
            height_line(flight.height_m, flight.height_source),
            f"Bands: {', '.join(flight.bands)} at {flight.size[0]} x {flight.size[1]} px",
            f"With GPS: {flight.with_gps}. With sunshine records: {flight.with_sunshine}. "
            f"Panel captures: {len(flight.panel_captures)}.",
            f"Possible calibrations: {', '.join(flight.possible_calibrations) or 'none at all'}",
            f"ndvi {chosen}: {flight.reason}",
        )
        click.echo("\n  ".join(lines))
    for photos in found.photo_flights:
        sizes = ", ".join(f"{width} x {height}" for width, height in photos.sizes[:5])
        height = f"{photos.height_m:.0f} m" if photos.height_m else "not tagged"
        click.echo(
            f"{photos.name}: {counted(photos.photos, 'photo')} of "
            f"{photos.camera or 'an unknown camera'}, from {photos.start or 'an unknown time'}\n"
            f"  Size: {sizes} px. With GPS: {photos.with_gps}. Height: {height}. Lens: "
            f"{photos.lens}."
        )
    following = (
        f"sequoia-proc {'ndvi' if found.flights else 'mosaic'} {' '.join(map(quoted, flights))}"
    )
    return finish(following, found.notes, found.unreadable)
