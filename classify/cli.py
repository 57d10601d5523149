"""The `classify` command."""

import click

from sequoia_proc.cli.shell import Program
from sequoia_proc.version import __version__


@click.group(cls=Program)
@click.version_option(__version__)
def main() -> None:
    """Tell the growth stage of a crop. This release has no subcommands yet."""
