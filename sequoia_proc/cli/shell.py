"""What both programs do around every command: progress, errors and the exit status."""

import io
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from sequoia_proc.errors import InputError
from sequoia_proc.runs.progress import show_progress

SOME_LEFT_OUT = 3
PATH = click.Path(path_type=Path)
_MOST_LISTED = 8


type Decorator = Callable[[Any], Any]


class Program(click.Group):
    def __init__(self, *args: Any, **settings: Any) -> None:
        settings["context_settings"] = {"help_option_names": ["-h", "--help"], "show_default": True}
        super().__init__(*args, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the work, not of the alphabet

    def invoke(self, ctx: click.Context) -> Any:
        for library in ("tifffile", "exifread"):  # they log what our own messages already say
            logging.getLogger(library).setLevel(logging.CRITICAL)
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not crash an old console
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with show_progress():
                return super().invoke(ctx)
        except InputError as error:
            raise click.ClickException(str(error)) from error
        except MemoryError as error:
            raise click.ClickException(
                "The memory ran out. Close other programs or give --workers 1, and run again."
            ) from error
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            raise click.ClickException(
                f"{error.filename or 'A file'} cannot be used: {error.strerror or error}. Check "
                "your permissions and the free space, also in the temporary folder, and run again."
            ) from error


def combined(*decorators: Decorator) -> Decorator:
    """Several options as one decorator, in the order given."""

    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def output_option(default: str | None, described: str | None = None) -> Decorator:
    return click.option(
        "-o",
        "--output",
        type=PATH,
        default=default,
        show_default=described or True,
        help="Where to write.",
    )


compress_option = click.option(
    "--compress", is_flag=True, help="A fifth smaller, and several times slower."
)
bands_option = click.option(
    "--bands", metavar="NAME,...", help="For other programs' rasters: what they hold, such as ndvi."
)
force_option = click.option(
    "--force", is_flag=True, help="Also replace what you have changed, or cannot make again."
)
workers_option = click.option(
    "--workers", type=click.IntRange(min=1), show_default="all cores", help="Images at a time."
)
batch_options = combined(
    force_option,
    workers_option,
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def finish(next_step: str | None, notes: Sequence[str] = (), left_out: Sequence[str] = ()) -> None:
    """Print the closing lines, and exit with status 3 if some inputs were left out."""
    for note in dict.fromkeys(notes):
        click.echo(f"Note: {note}")
    for reason in left_out[:_MOST_LISTED]:
        click.echo(f"Left out: {reason}", err=True)
    if len(left_out) > _MOST_LISTED:
        click.echo(f"Left out: {len(left_out) - _MOST_LISTED} more.", err=True)
    if next_step:
        click.echo(f"Next: {next_step}")
    if left_out:
        raise click.exceptions.Exit(SOME_LEFT_OUT)
