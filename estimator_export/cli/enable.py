"""`estimator-export enable`."""

import sys

import click

from estimator_export.cli.base import Command, check_package_name


@click.command("enable", cls=Command)
@click.option(
    "--tf1-for",
    multiple=True,
    metavar="PACKAGE",
    help="Give this package the 1.x API. A process in which it imports TensorFlow gets 1.x behaviour.",
)
def command(tf1_for: tuple[str, ...]) -> None:
    """Give every Python program of this environment tf.estimator, with no `run`.

    It takes effect when a program imports TensorFlow, and makes tf.keras Keras 2. Each call replaces the last one's
    choices. `disable` undoes it.
    """
    from estimator_export._base import distributions
    from estimator_export.legacy import enabling

    for name in tf1_for:
        check_package_name(name)
    distributions.check_numpy()
    switch = enabling.enable(tf1_for)
    click.echo(f"Enabled: programs of {sys.prefix} now have tf.estimator, and Keras 2 as tf.keras.")
    if tf1_for:
        click.echo(f"These get the TensorFlow 1.x API: {', '.join(tf1_for)}.")
    click.echo(f"Wrote {switch}. Restart running kernels. `estimator-export disable` undoes this.", err=True)
