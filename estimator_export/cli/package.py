"""`estimator-export package`."""

import shlex

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command
from estimator_export.errors import needs_extra


@click.command("package", cls=Command)
@click.argument("model")
@click.argument("folder", metavar="DIR")
@click.option("--model-name", default="model", show_default=True, metavar="NAME", help="The model's name in routes.")
@options.instance_files
@options.signature_name
@options.imports
@click.option("--allow-outside-files", is_flag=True, help="Follow the model's links to files outside its own folder.")
@click.option("--overwrite", is_flag=True, help="Replace an earlier package in DIR, once the new one is complete.")
def command(
    model: str,
    folder: str,
    model_name: str,
    signature_name: str | None,
    imports: tuple[str, ...],
    allow_outside_files: bool,
    overwrite: bool,
    **file_flags: object,
) -> None:
    """Write a folder that builds one container image for Cloud Run, SageMaker, KServe and Vertex AI.

    MODEL is a SavedModel, a folder of versions for the newest, or a model.tar.gz. The image's build checks the answer
    to a sample request, which is synthetic unless a file of instances is given.
    """
    instances = None
    if source := options.instance_file(file_flags):
        signature_name = signature_name or source.signature_name
        instances = source.first_batch()

    with needs_extra("serve", "estimator-export package"):
        from estimator_export._tools.package import build_folder

    options.import_all(imports)
    written = build_folder.write(
        model,
        folder,
        model_name=model_name,
        imports=imports,
        signature_name=signature_name,
        instances=instances,
        overwrite=overwrite,
        allow_outside_files=allow_outside_files,
    )
    click.echo(f"Wrote {written}. Its README.md has the command for each platform. To build the image:", err=True)
    quoted = shlex.quote(str(written.absolute()))
    click.echo(f"docker build --platform linux/amd64 --provenance=false -t IMAGE {quoted}")
