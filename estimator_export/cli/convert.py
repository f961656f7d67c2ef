"""`estimator-export convert`."""

import logging
from typing import Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command


@click.command("convert", cls=Command, log_level=logging.INFO)
@click.argument("model")
@click.argument("out")
@click.option("--script", metavar="FILE", help="Also write a Python file that answers MODEL's requests with OUT.")
@click.option(
    "--training-graph",
    metavar="PATH",
    help="For .keras: the model folder or checkpoint whose graph has the dropout rates and momenta.",
)
@click.option(
    "--dropout-rate",
    "rates",
    type=(str, float),
    metavar="NAME RATE",
    multiple=True,
    help="For .keras: the rate of a dropout that the graph does not show. 0 leaves it out.",
)
@options.model
@options.imports
@options.instance_files
@options.tolerance
def command(model: str, out: str, **flags: Any) -> None:
    """Write MODEL to OUT, an .onnx, .tflite or .keras file, and print how to run it.

    MODEL is anything that `export` takes. For ONNX and LiteRT, decoding, parsing, hashing and lookups are cut off:
    OUT.json says how to do them, and --script does them. OUT appears only if it gives MODEL's answers to the instances
    from --json-instances and the like, or else to synthetic ones.
    """
    from estimator_export._base.wire.signature import DEFAULT_SIGNATURE

    options.import_all(flags["imports"])
    source = options.instance_file(flags)
    probe = source.first_batch() if source else None
    if source and source.signature_name != DEFAULT_SIGNATURE:  # A frozen graph has none, and its requests name that.
        flags["signature_name"] = flags["signature_name"] or source.signature_name

    from estimator_export._tools.convert import converting

    job = converting.Job(
        model,
        options.model_options(flags),
        probe,
        flags["tolerance"],
        training_graph=flags["training_graph"],
        dropout_rates=dict(flags["rates"]),
    )
    written = converting.write(job, out, flags["script"])
    click.echo(f"Wrote {written.path}, and checked its answers. To run it:", err=True)
    click.echo(written.usage)
