"""`estimator-export local predict`."""

import sys
from typing import Any

import click

from estimator_export.cli import options
from estimator_export.cli.base import Command
from estimator_export.errors import ConfigError


@click.command("predict", cls=Command)
@options.model_dir
@options.instance_files
@click.option("--images", is_flag=True, help="Predict on the image files, folders or globs given as FILE...")
@options.signature_name
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "yaml", "none"]),
    default="table",
    show_default=True,
    help="gcloud's output forms.",
)
@click.option(
    "--framework",
    type=click.Choice(["tensorflow", "scikit-learn", "scikit_learn", "xgboost"], case_sensitive=False),
    default="tensorflow",
    metavar="tensorflow",
    help="As in gcloud; only TensorFlow models are run.",
)
@click.option("--batch-size", type=click.IntRange(min=1), help="Instances in one run.  [default: 100]")
@options.enable_batching
@options.imports
@options.gcloud_wide
@click.argument("paths", nargs=-1, metavar="[FILE]...")
def command(
    model_dir: str,
    images: bool,
    signature_name: str | None,
    output_format: str,
    framework: str,
    batch_size: int | None,
    enable_batching: bool,
    imports: tuple[str, ...],
    paths: tuple[str, ...],
    **file_flags: Any,
) -> None:
    """Run an export on instances from a file, as `gcloud ai-platform local predict` does."""
    options.one_of(required=True, **file_flags, images=images)
    if images != bool(paths):
        raise click.UsageError("--images needs at least one file." if images else f"Unexpected argument {paths[0]!r}.")
    if framework != "tensorflow":
        raise ConfigError(f"--framework {framework} is not supported: its models are pickles. Only tensorflow is.")

    from estimator_export._base.models.batching import Batcher
    from estimator_export._base.models.predictor import predict_records
    from estimator_export._base.runtime import locate
    from estimator_export._base.runtime.engines import c_api
    from estimator_export._base.runtime.model import Model
    from estimator_export._base.wire.readers import csv_files, image_files, instance_files
    from estimator_export._base.wire.signature import choose
    from estimator_export.cli import printers

    source = None if images else instance_files.read(**file_flags)
    options.import_all(imports)
    folder = locate.find(model_dir)
    c_api.preload_lazily()
    model = Model(folder)
    signature = choose(model.signatures, signature_name or (source.signature_name if source else None))
    records = source.records if source else image_files.records(signature, image_files.find(paths))
    if (text_file := file_flags["text_instances"]) and len(signature.needed) == 1:
        (info,) = signature.needed.values()
        records = csv_files.checked(records, instance_files.name_of(text_file), info.content, is_file=True)
    batcher = Batcher(model, signature, is_vouched_for=enable_batching)
    rows = predict_records(batcher, records, batch_size or instance_files.BATCH_SIZE)
    with printers.spooled_stdout() as out:
        out.writelines(text.encode() for text in printers.render(rows, output_format, terminal=sys.stdout.isatty()))
