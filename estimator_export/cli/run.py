"""`estimator-export run`."""

import sys
from pathlib import Path

import click

from estimator_export.cli.base import Command, quiet_tensorflow


class _PythonLikeCommand(Command):
    """Stops reading options at `-m MODULE`, so that everything after it is the program's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for index, arg in enumerate(args):
            if arg.startswith("-m"):
                args = [*args[:index], "-m", "--", *filter(None, [arg[2:]]), *args[index + 1 :]]
                break
            if arg == "--check":
                ctx.allow_interspersed_args = True
            if arg == "--" or not (arg.startswith("-") or args[index - 1 : index] == ["--verbosity"]):
                break
        return super().parse_args(ctx, args)


@click.command("run", cls=_PythonLikeCommand, quiet=False, context_settings={"allow_interspersed_args": False})
@click.option("--tf1", is_flag=True, help="Make `import tensorflow as tf` give the 1.x API, with tf.contrib.")
@click.option("--force", is_flag=True, help="Replace the real tf.estimator too, on TensorFlow 2.15.")
@click.option("--check", is_flag=True, help="Run nothing: list the unavailable names in the given files or folders.")
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as with `python -m`.")
@click.argument("program")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(tf1: bool, force: bool, check: bool, is_module: bool, program: str, args: tuple[str, ...]) -> None:
    """Run a program written for tf.estimator, unchanged, as `python PROGRAM ARGS...` would."""
    if check and is_module:
        raise click.UsageError("--check takes files or folders, not -m.")
    paths = [program, *args] if check else [program]
    for path in paths:
        if not (is_module or Path(path).exists()):
            raise click.UsageError(f"There is no file or folder {path!r}.")

    if check:
        with quiet_tensorflow(click.get_current_context()):
            sys.exit(_check(paths, tf1, force))

    from estimator_export.legacy import install, running

    install(tf1=tf1, force=force)
    sys.exit(running.run(program, args, is_module=is_module))


def _check(paths: list[str], tf1: bool, force: bool) -> int:
    from estimator_export.legacy import check, install

    files = check.source_files(paths)
    install(tf1=True, force=force)
    count = 0
    for file in files:
        for finding in check.findings(file, tf1=tf1):
            click.echo(finding)
            count += 1
    click.echo(f"Files checked: {len(files)}. Findings: {count}.", err=True)
    return 1 if count else 0
