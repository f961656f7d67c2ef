"""`estimator-export convert`."""

import logging
from typing import Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command


@click.command("convert", cls=Command, log_level=logging.INFO)
@click.argument("model")
@click.argument("out")
@options.model
@options.imports
@options.instance_files
@click.option("--tolerance", type=click.FloatRange(min=0), default=1e-4, show_default=True, help="For the check.")
def command(model: str, out: str, **flags: Any) -> None:
    """Write MODEL's numeric part to OUT, an .onnx or .tflite file, and print Python that runs it.

    MODEL is anything that `export` takes. Decoding, parsing, hashing and lookups are cut off, and OUT.json says how to
    do them. OUT appears only if it gives MODEL's answers to the instances from --json-instances and the like, or else
    to synthetic ones.
    """
    options.import_all(flags["imports"])
    probe = options.probe_instances(flags)

    from estimator_export._tools.convert import converting

    click.echo(converting.write(model, out, options.model_options(flags), probe, flags["tolerance"]).usage)
