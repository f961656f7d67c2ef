"""`estimator-export local train`."""

import logging
import os
from pathlib import Path

import click

from estimator_export.cli.base import Command

_log = logging.getLogger(__name__)


@click.command("train", cls=Command, quiet=False)
@click.option("--module-name", required=True, metavar="MODULE", help="The module to run, such as trainer.task.")
@click.option(
    "--package-path",
    type=click.Path(exists=True, file_okay=False),
    default=".",
    help="The package's folder. The program runs in the folder above it. Default: the current folder.",
)
@click.option("--job-dir", metavar="DIR", help="Passed on to the program as --job-dir.")
@click.option("--distributed", is_flag=True, help="Start a cluster: a chief, workers and parameter servers.")
@click.option("--worker-count", type=click.IntRange(min=0), help="Workers besides the chief. Default: 2.")
@click.option(
    "--parameter-server-count",
    type=click.IntRange(min=0),
    help="Parameter servers; 0 for MultiWorkerMirroredStrategy. Default: 2.",
)
@click.option("--evaluator-count", type=click.IntRange(0, 1), help="1 to evaluate and export. Default: 0.")
@click.option(
    "--evaluator-timeout",
    type=click.FloatRange(min=0),
    default=120,
    metavar="SECONDS",
    help="How long after the chief's end the evaluator may take to reach train_and_evaluate. Default: 120.",
)
@click.option("--start-port", type=click.IntRange(1, 65535), help="The first of the ports. Default: any free ones.")
@click.option("--tf1", is_flag=True, help="The program is written for TensorFlow 1.x, as in `run --tf1`.")
@click.argument("user_args", nargs=-1, type=click.UNPROCESSED, metavar="[-- ARGS...]")
@click.pass_context
def command(
    ctx: click.Context,
    module_name: str,
    package_path: str,
    job_dir: str | None,
    distributed: bool,
    worker_count: int | None,
    parameter_server_count: int | None,
    evaluator_count: int | None,
    evaluator_timeout: float,
    start_port: int | None,
    tf1: bool,
    user_args: tuple[str, ...],
) -> None:
    """Run a training package, alone or as a cluster on this machine.

    Each process runs the module as `estimator-export run -m` does, with its part described in TF_CONFIG.
    """
    from estimator_export._tools.local_train import launcher

    args = [*user_args, *(["--job-dir", job_dir] if job_dir else [])]
    package = Path(os.path.abspath(package_path))  # noqa: PTH100  # Links stay unresolved.
    job = launcher.TrainingProgram(module_name, package.parent, args, tf1)
    if not distributed:
        for name in ("worker_count", "parameter_server_count", "evaluator_count", "start_port"):
            if ctx.params[name]:
                _log.warning("--%s has no effect without --distributed.", name.replace("_", "-"))
        ctx.exit(launcher.run_alone(job))
    code = launcher.run_cluster(
        job,
        workers=2 if worker_count is None else worker_count,
        parameter_servers=2 if parameter_server_count is None else parameter_server_count,
        evaluator=bool(evaluator_count),
        start_port=start_port,
        evaluator_secs=evaluator_timeout,
    )
    ctx.exit(code)
