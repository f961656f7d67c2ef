"""`estimator-export disable`."""

import sys

import click

from estimator_export.cli.base import Command


@click.command("disable", cls=Command)
def command() -> None:
    """Undo `enable`: Python programs of this environment get plain TensorFlow again."""
    from estimator_export.legacy import enabling

    if enabling.disable():
        click.echo(f"Disabled: programs of {sys.prefix} get plain TensorFlow again.")
    else:
        click.echo(f"Nothing to do: {sys.prefix} is not enabled.")
