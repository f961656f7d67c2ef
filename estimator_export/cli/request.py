"""`estimator-export request`."""

import logging

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command

_log = logging.getLogger(__name__)

VERTEX_LIMIT = 1_500_000
"""The bytes in a request to a shared Vertex AI endpoint."""


@click.command("request", cls=Command)
@click.argument("model")
@click.argument("paths", nargs=-1, required=True, metavar="FILE...")
@options.signature_name
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "json"]),
    default="jsonl",
    show_default=True,
    help="One instance a line (for --json-instances), or one request body (for --json-request and curl).",
)
@click.option("--example", is_flag=True, help="Wrap each image in a tf.Example. Implied where the graph parses one.")
@click.option("--field", metavar="NAME", help="The input or tf.Example feature for the image, if it is not plain.")
def command(
    model: str, paths: tuple[str, ...], signature_name: str | None, output_format: str, example: bool, field: str | None
) -> None:
    """Write a model's instances for image files, folders or globs, with each path as the key.

    MODEL is anything that `inspect` takes.
    """
    from estimator_export.cli import inspection, printers
    from estimator_export.wire import binary, jsontext, mismatch
    from estimator_export.wire.files import image_files
    from estimator_export.wire.signature import DEFAULT_SIGNATURE, choose

    signature = choose(inspection.open_model(model).signatures, signature_name)
    named = {} if signature.key == DEFAULT_SIGNATURE else {"signature_name": signature.key}
    opening = jsontext.dumps(named | {"instances": []}).removesuffix(b"]}")
    sizes: dict[str, int] = {}
    with printers.spooled_stdout() as out:
        for location, instance in image_files.records(signature, image_files.find(paths), field=field, example=example):
            if not sizes:
                for problem in mismatch.explain(signature, instance):
                    _log.warning("These instances are not enough for the model. %s", problem)
            text = jsontext.dumps(binary.wrap_all(instance))
            if output_format == "jsonl":
                out.write(text + b"\n")
            else:
                out.write((b"," if sizes else opening) + text)
            sizes[location] = len(text)
        if output_format == "json":
            out.write(b"]}\n")
        total = out.tell()
    if total > VERTEX_LIMIT:
        largest = max(sizes, key=sizes.__getitem__)
        fix = (
            f"{largest} is too large even alone: shrink it" if sizes[largest] > VERTEX_LIMIT else "Send fewer at a time"
        )
        _log.warning("As one request this is %.1f MB, past Vertex AI's limit of 1.5 MB. %s.", total / 1e6, fix)
