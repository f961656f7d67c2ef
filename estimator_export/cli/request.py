"""`estimator-export request`."""

import logging
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command

if TYPE_CHECKING:
    from estimator_export._base.wire.signature import Signature

_log = logging.getLogger(__name__)

VERTEX_LIMIT = 1_500_000
"""The bytes in a request to a shared Vertex AI endpoint."""

_JSON_LINES = (".jsonl", ".ndjson", ".json")


@click.command("request", cls=Command)
@click.argument("model")
@click.argument("paths", nargs=-1, metavar="[FILE]...")
@click.option("--json-instances", metavar="FILE", help="JSON lines of named features, in place of images. - is stdin.")
@options.signature_name
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["jsonl", "json"]),
    default="jsonl",
    show_default=True,
    help="One instance a line (for --json-instances), or one request body (for --json-request and curl).",
)
@click.option("--example", is_flag=True, help="Wrap each instance in a tf.Example. Implied where the graph parses one.")
@click.option("--field", metavar="NAME", help="The input or tf.Example feature for the file, if it is not plain.")
@click.option("--partial", is_flag=True, help="Write the images though the model needs more, for you to add the rest.")
@options.imports
def command(
    model: str,
    paths: tuple[str, ...],
    json_instances: str | None,
    signature_name: str | None,
    output_format: str,
    example: bool,
    field: str | None,
    partial: bool,
    imports: tuple[str, ...],
) -> None:
    """Write a model's instances for image or WAV files, folders or globs, with each path as the key.

    MODEL is anything that `inspect` takes. If it takes clips, the files of each folder are one.
    A FILE that ends in .jsonl, or -, holds named features.
    """
    if bool(paths) == bool(json_instances):
        raise click.UsageError("Give either FILE... or --json-instances.")
    line_files = [path for path in paths if path == "-" or path.lower().endswith(_JSON_LINES)]
    if 0 < len(line_files) < len(paths):
        raise click.UsageError("Give either images or JSON lines, not both.")

    options.import_all(imports)

    from estimator_export._base.wire import binary, jsontext, mismatch
    from estimator_export._base.wire.readers import image_files
    from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, choose
    from estimator_export.cli import inspection, printers

    signature = choose(inspection.look_at(model).signatures, signature_name)
    named = {} if signature.key == DEFAULT_SIGNATURE else {"signature_name": signature.key}
    opening = jsontext.dumps(named | {"instances": []}).removesuffix(b"]}")
    sizes: dict[str, int] = {}
    records: Iterable[tuple[str, object]]
    if json_instances or line_files:
        records = _with_records(signature, [json_instances] if json_instances else line_files, example)
    else:
        records = image_files.records(signature, image_files.find(paths), field=field, example=example)
    with printers.spooled_stdout() as out:
        for location, instance in records:
            if not sizes and not partial and (problems := mismatch.explain(signature, instance)):
                advice = "To write the images alone and add the rest yourself, pass --partial."
                raise mismatch.as_error(location, signature, [*problems, advice])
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
        fix = "Send fewer at a time"
        if sizes[largest] > VERTEX_LIMIT:
            fix = f"{largest} is too large even alone: shrink it"
        _log.warning("As one request this is %.1f MB, past Vertex AI's limit of 1.5 MB. %s.", total / 1e6, fix)


def _with_records(signature: "Signature", files: list[str], example: bool) -> Iterator[tuple[str, object]]:
    """The instances of some files of JSON lines, with their named features in `tf.Example` records."""
    from estimator_export._base.wire import mismatch, named_features
    from estimator_export._base.wire.readers import instance_files

    guesses = example and not signature.record_inputs
    if guesses:
        _log.warning("The features' types are not known, so each token decides: 80 is an int64 and 80.0 a float.")
    for file in files:
        for location, given in instance_files.read(json_instances=file).records:
            build = named_features.by_token if guesses and mismatch.is_named(given) else named_features.to_record
            instance = build(signature, given, location)
            if problems := mismatch.explain(signature, instance):
                if not signature.record_inputs and any(info.dtype == "string" for info in signature.inputs.values()):
                    problems.append("If it parses tf.Example records, give the export's folder as MODEL, or --example.")
                raise mismatch.as_error(location, signature, problems)
            yield location, instance
