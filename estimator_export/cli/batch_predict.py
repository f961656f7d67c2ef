"""`estimator-export batch predict`."""

import contextlib
import itertools
import logging
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from estimator_export._base.files.paths import is_uri, without_file_scheme
from estimator_export.cli import options
from estimator_export.cli.base import Command
from estimator_export.errors import needs_extra

if TYPE_CHECKING:
    from estimator_export.batch.in_process import Progress

_log = logging.getLogger(__name__)

_GCLOUD_TO_BEAM = {"project": "project", "region": "region", "max_worker_count": "max_num_workers"}


class _DataFormat(click.Choice):
    """Also takes the API's spelling, such as `TF_RECORD`."""

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        return super().convert(value.lower().replace("_", "-"), param, ctx)


class _Command(Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Once click has taken out our own options, an input file may seem to follow a Beam switch, as its value.
        ctx.meta["neighbours"] = set(itertools.pairwise(args))
        return super().parse_args(ctx, args)


@click.command("predict", cls=_Command, context_settings={"ignore_unknown_options": True})
@options.model_dir
@click.option(
    "--input-paths", required=True, multiple=True, metavar="PATH,...", help="Files, folders or globs. May be repeated."
)
@click.option("--output-path", required=True, metavar="DIR", help="The folder for the results, index and errors files.")
@click.option(
    "--data-format",
    type=_DataFormat(["json", "lines", "csv", "text", "tf-record", "tf-record-gzip", "image"]),
    help="By default each file's extension decides. As in gcloud, text covers JSON lines too.",
)
@click.option("--skip-header", is_flag=True, help="Leave out the first line of each text or CSV file.")
@options.signature_name
@click.option("--batch-size", type=click.IntRange(min=1), default=64, show_default=True, help="Records in one run.")
@options.enable_batching
@click.option(
    "--output-format",
    type=click.Choice(["ai-platform", "vertex"], case_sensitive=False),
    default="ai-platform",
    show_default=True,
    help='A line is the prediction alone, or {"instance": ..., "prediction": ...}.',
)
@click.option(
    "--max-error-rate",
    type=click.FloatRange(0, 1),
    default=0,
    show_default=True,
    help="Exit 1 if more than this share of the records fails.",
)
@click.option("--resume", is_flag=True, help="Finish the job that was interrupted in the output folder, if any.")
@click.option("--overwrite", is_flag=True, help="Replace earlier results, once the new ones are complete.")
@options.imports
@click.option("--runner", metavar="NAME", help="Run on Apache Beam: DirectRunner, DataflowRunner, FlinkRunner, ...")
@click.option("--project", metavar="ID", help="Passed to the Beam runner.")
@click.option("--region", metavar="NAME", help="Passed to the Beam runner.")
@click.option("--max-worker-count", type=click.IntRange(min=1), help="Passed to the Beam runner as max_num_workers.")
@click.option("--labels", metavar="KEY=VALUE,...", multiple=True, help="Passed to the Beam runner.")
@click.option("--runtime-version", "--account", "--configuration", hidden=True, expose_value=False)
@click.option("--quiet", "-q", is_flag=True, help="Show no progress bar.")
@click.argument("rest", nargs=-1, type=click.UNPROCESSED, metavar="[PIPELINE_OPTION]...")
def command(
    model_dir: str,
    input_paths: tuple[str, ...],
    output_path: str,
    resume: bool,
    overwrite: bool,
    runner: str | None,
    labels: tuple[str, ...],
    quiet: bool,
    rest: tuple[str, ...],
    **settings: Any,
) -> None:
    """Run an export over many files, with the flags of `gcloud ai-platform jobs submit prediction`.

    A record that fails goes to an errors file, and the others still get their results. With --runner, Beam's own
    options, such as --direct_num_workers=2, may follow.
    """
    options.one_of(required=False, resume=resume, overwrite=overwrite)
    more_paths, flags = _split_arguments(rest, runner)
    flags += [f"--{theirs}={value}" for ours, theirs in _GCLOUD_TO_BEAM.items() if (value := settings.pop(ours))]
    flags += [f"--labels={label}" for group in labels for label in group.split(",")]
    paths: list[str] = []
    for given in input_paths:
        paths += [given] if os.path.lexists(given) else filter(None, given.split(","))
    paths += more_paths
    if not paths or not output_path:
        raise click.UsageError(f"{'--output-path' if paths else '--input-paths'} is empty.")

    from estimator_export._base.files import buckets, storage
    from estimator_export._base.runtime import locate
    from estimator_export.batch import in_process, job, output

    if stray := [path for path in more_paths if locate.holds_model(Path(path))]:
        raise click.UsageError(
            f"{stray[0]} is a model, not an input. --model-dir takes one folder: for the newest version, name the "
            "folder that holds the versions."
        )
    paths = [without_file_scheme(path) for path in paths]
    folder = output.OutputFolder(without_file_scheme(output_path))
    uris = list(filter(is_uri, [*paths, folder.folder]))
    if runner:
        with needs_extra("beam", "--runner"):
            from estimator_export.batch import pipeline
    elif uris:
        raise click.UsageError(f"{uris[0]} is not on this machine. Add --runner DirectRunner to reach it through Beam.")
    options.import_all(settings["imports"])
    if runner:
        buckets.configure(uris, flags)
    plan = job.plan(model_dir, paths, is_output=folder.owns, **settings)
    if runner:
        tally = pipeline.run(plan, folder, runner, flags, resume=resume, overwrite=overwrite)
    else:
        with _progress_bar(sum(source.size for source in plan.sources), quiet) as progress:
            tally = in_process.run(plan, folder, resume=resume, overwrite=overwrite, progress=progress)
    click.echo(f"{tally.results:,} predicted, {tally.failed:,} failed. Output: {output_path}")
    if tally.failed:
        errors = storage.join(output_path, "prediction.errors-*")
        _log.warning("The records that failed are listed in %s. The first is %s", errors, tally.first_failure)
    if failure := plan.job.failure(tally):
        raise click.ClickException(failure)


def _split_arguments(arguments: Sequence[str], runner: str | None) -> tuple[list[str], list[str]]:
    """Separates the files of a glob that the shell expanded from Beam's options, and drops gcloud's job name."""
    paths: list[str] = []
    flags: list[str] = []
    context = click.get_current_context()
    named, open_flag = False, None
    for argument in arguments:
        name, equals, _ = argument.partition("=")
        if argument.startswith("-"):
            if not runner or "-" in name[2:]:  # Beam spells its options with underscores.
                ours = [flag for parameter in context.command.params for flag in parameter.opts]
                hint = f"No such option {name}. Beam's options need --runner." if "_" in name else None
                raise click.NoSuchOption(name, hint, possibilities=ours, ctx=context)
            flags.append(argument)
        elif (open_flag, argument) in context.meta["neighbours"]:
            flags.append(argument)
        elif not named and re.fullmatch(r"[A-Za-z]\w*", argument) and not os.path.lexists(argument):
            if _follows_an_input(argument, paths):
                raise click.UsageError(
                    f"{argument} is no file or folder. If it is gcloud's job name, put it before --input-paths."
                )
            named = True
            _log.warning("%s is no file, so it is taken for gcloud's job name, which is not used.", argument)
        else:
            paths.append(argument)
        open_flag = argument if argument.startswith("-") and not equals else None
    return paths, flags


def _follows_an_input(argument: str, paths: Sequence[str]) -> bool:
    context = click.get_current_context()
    inputs = {*context.params["input_paths"], *paths}
    before = (first for first, second in context.meta["neighbours"] if second == argument)
    return any(word.removeprefix("--input-paths=") in inputs for word in before)


@contextlib.contextmanager
def _progress_bar(total_bytes: int, quiet: bool) -> Iterator["Progress | None"]:
    """Gives the function that moves the bar, on a terminal."""
    try:
        if quiet or not sys.stderr.isatty():
            yield None
            return
        from rich import console, progress

        columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
        with progress.Progress(
            *columns, "{task.description}", console=console.Console(stderr=True), transient=True
        ) as bar:
            task = bar.add_task("Loading the model", total=total_bytes)
            yield lambda tally, done: bar.update(
                task, completed=done, description=f"{tally.results:,} predicted, {tally.failed:,} failed"
            )
    except KeyboardInterrupt:
        click.echo("Interrupted. To finish the job, run it again with --resume, and without --overwrite.", err=True)
        raise
