"""`estimator-export run`."""

import logging
import sys
from pathlib import Path

import click

from estimator_export.cli.base import Command, check_package_name, quiet_tensorflow

_TAKE_A_VALUE = ("--verbosity", "--tf1-for", "--tf2-for")


class _PythonLikeCommand(Command):
    """Stops reading options at `-m MODULE`, so that everything after it is the program's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        for index, arg in enumerate(args):
            if arg.startswith("-m"):
                args = [*args[:index], "-m", "--", *filter(None, [arg[2:]]), *args[index + 1 :]]
                break
            if arg == "--check":
                ctx.allow_interspersed_args = True
            is_value = index > 0 and args[index - 1] in _TAKE_A_VALUE
            if arg == "--" or not (arg.startswith("-") or is_value):
                break
        return super().parse_args(ctx, args)


@click.command("run", cls=_PythonLikeCommand, quiet=False, context_settings={"allow_interspersed_args": False})
@click.option("--tf1", is_flag=True, help="Make `import tensorflow as tf` give the 1.x API, with tf.contrib.")
@click.option("--tf1-for", multiple=True, metavar="PACKAGE", help="With --tf1: give this library the 1.x API too.")
@click.option("--tf2-for", multiple=True, metavar="PACKAGE", help="With --tf1: leave this library the 2.x API.")
@click.option("--force", is_flag=True, help="Replace the real tf.estimator too, on TensorFlow 2.15.")
@click.option("--check", is_flag=True, help="Run nothing: list the unavailable names in the given files or folders.")
@click.option("--allow-failed-commands", is_flag=True, help="Exit 0 although a notebook's shell command has failed.")
@click.option("-m", "is_module", is_flag=True, help="PROGRAM is a module, as with `python -m`.")
@click.argument("program")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def command(
    tf1: bool,
    tf1_for: tuple[str, ...],
    tf2_for: tuple[str, ...],
    force: bool,
    check: bool,
    allow_failed_commands: bool,
    is_module: bool,
    program: str,
    args: tuple[str, ...],
) -> None:
    """Run a program or a notebook written for tf.estimator, unchanged, as `python PROGRAM ARGS...` would.

    PROGRAM may also be a command on PATH. With --tf1, `--verbosity info` says which API each library gets, and why.
    """
    _check_choices(tf1, tf1_for, tf2_for)
    if check and is_module:
        raise click.UsageError("--check takes files or folders, not -m.")
    if check:
        paths = [program, *args]
        for path in paths:
            if not Path(path).exists():
                raise click.UsageError(f"There is no file or folder {path!r}.")
        with quiet_tensorflow(click.get_current_context()):
            sys.exit(_check(paths, tf1, force))

    from estimator_export.legacy import install
    from estimator_export.legacy.imports import who_gets_tf1
    from estimator_export.legacy.programs import cells, commands, running

    # A library's checkout has a folder that is named like its command.
    is_given = is_module or Path(program).is_file() or Path(program, "__main__.py").exists()
    installed = None if is_given else commands.find(program)
    if not (is_given or installed or Path(program).exists()):
        raise click.UsageError(f"There is no file or folder {program!r}, and no such command on PATH.")
    who_gets_tf1.choose(tf1_for, tf1=True)
    who_gets_tf1.choose(tf2_for, tf1=False)
    if click.get_current_context().meta.get("verbosity", logging.WARNING) <= logging.INFO:
        who_gets_tf1.log.addHandler(logging.StreamHandler())
        who_gets_tf1.log.setLevel(logging.INFO)
        who_gets_tf1.log.propagate = False
    install(tf1=tf1, force=force)
    if installed:
        sys.exit(commands.run(installed, args, tf1=tf1, force=force))
    if not is_module and cells.is_notebook(Path(program)):
        from estimator_export.legacy.programs import notebook

        sys.exit(notebook.run(Path(program), args, tf1=tf1, force=force, allow_failed_commands=allow_failed_commands))
    sys.exit(running.run(program, args, is_module=is_module))


def _check_choices(tf1: bool, tf1_for: tuple[str, ...], tf2_for: tuple[str, ...]) -> None:
    for name in (*tf1_for, *tf2_for):
        if not tf1:
            raise click.UsageError("--tf1-for and --tf2-for need --tf1. Without it, all code gets the 2.x API.")
        check_package_name(name)
        if name in tf1_for and name in tf2_for:
            raise click.UsageError(f"{name} is given to both --tf1-for and --tf2-for.")


def _check(paths: list[str], tf1: bool, force: bool) -> int:
    from estimator_export.legacy import install
    from estimator_export.legacy.checking import check

    files = check.source_files(paths)
    install(tf1=True, force=force)
    count = 0
    for file in files:
        for finding in check.findings(file, tf1=tf1):
            click.echo(finding)
            count += 1
    click.echo(f"Files checked: {len(files)}. Findings: {count}.", err=True)
    return 1 if count else 0
