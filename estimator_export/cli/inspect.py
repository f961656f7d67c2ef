"""`estimator-export inspect`."""

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command


@click.command("inspect", cls=Command)
@click.argument("model")
@click.option("--signature-name", metavar="NAME", help="Show, or check a request against, this signature alone.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "request"]),
    default="table",
    show_default=True,
    help="`request` prints only an example request for TF Serving.",
)
@options.graph_cut
@options.imports
@options.instance_files
def command(
    model: str, signature_name: str | None, output_format: str, imports: tuple[str, ...], **file_flags: object
) -> None:
    """Show a model's signatures, example requests and hazards, or say why a request does not fit.

    MODEL is a SavedModel, a folder of versions, a frozen graph, a checkpoint, a TF Hub module, a saved TF Serving
    metadata reply, or a live address: http://HOST:PORT/v1/models/NAME or grpc://HOST:PORT/NAME. The model is read,
    never run.
    """
    file_flags["signature_name"] = signature_name
    model_options = options.model_options(file_flags)
    checking = options.one_of(required=False, **file_flags)

    options.import_all(imports)

    from estimator_export._base.graph.candidates import UnclearGraphError
    from estimator_export.cli import inspection

    try:
        subject = inspection.look_at(model, model_options)
    except UnclearGraphError as error:
        if checking or output_format == "request":
            raise
        click.echo(inspection.render_candidates(model, error, output_format))
        return
    if model_options.feeds or model_options.fetches:
        signature_name = None
    if checking:
        click.echo(inspection.check_request(subject, signature_name, output_format, file_flags))
    elif output_format == "request":
        click.echo(inspection.example_request(subject, signature_name))
    else:
        click.echo(inspection.render(inspection.report(subject, signature_name), output_format))
