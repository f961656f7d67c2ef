"""What every command shares: `--verbosity`, a quiet TensorFlow, and errors as a few lines on stderr."""

import contextlib
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

import click

from estimator_export._base.runtime.engines import c_api
from estimator_export.cli import native_log
from estimator_export.errors import Error, first_line

_LEVELS = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
    "none": logging.CRITICAL,
}


def _remember_verbosity(ctx: click.Context, _: click.Parameter, value: str | None) -> None:
    if value:
        ctx.meta["verbosity"] = _LEVELS[value]


verbosity_option = click.option(
    "--verbosity",
    type=click.Choice(list(_LEVELS), case_sensitive=False),
    callback=_remember_verbosity,
    expose_value=False,
    help="How much to say on stderr. `debug` adds tracebacks and TensorFlow's log.",
)


class Command(click.Command):
    """A command that takes `--verbosity`, keeps TensorFlow's log off stderr, and exits 1 on a fault.

    Args:
        log_level: the level of this package's log when `--verbosity` is not given.
        quiet: false for a command that runs the user's own program, whose stderr is theirs.
        native_errors: true for a command that outlives its faults, and so must let TensorFlow log its errors.
    """

    def __init__(
        self,
        *args: Any,
        log_level: int = logging.WARNING,
        quiet: bool = True,
        native_errors: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._log_level = log_level
        self._quiet = quiet
        self._native_errors = native_errors
        verbosity_option(self)

    def invoke(self, ctx: click.Context) -> object:
        level = ctx.meta.get("verbosity", self._log_level)
        debug = level == logging.DEBUG
        try:
            with contextlib.ExitStack() as stack:
                if self._quiet:
                    stack.enter_context(quiet_tensorflow(ctx, native_errors=self._native_errors))
                    stack.enter_context(_log_to_stderr(level))
                return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise  # The last means that the reader of stdout left, which click ends without a word.
        except Exception as error:
            expected = isinstance(error, Error | OSError)
            if not (expected or self._quiet):
                raise  # The user's own program failed, and its traceback is theirs.
            if debug:
                traceback.print_exc()
            if not expected:
                hint = "" if debug else " Add --verbosity debug for the traceback."
                raise click.ClickException(f"{type(error).__name__}: {first_line(error)}{hint}") from error
            if isinstance(error, OSError) and error.filename and error.strerror:
                raise click.ClickException(f"{error.filename}: {error.strerror}.") from error
            raise click.ClickException(str(error)) from error


def check_package_name(name: str) -> None:
    """Refuses a flag's value that `import` would not take."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise click.UsageError(f"Expected one package's name as it is imported, such as tf_slim, got {name!r}.")


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return f"{record.levelname.title()}: {record.message}" if record.levelno > logging.INFO else record.message


@contextlib.contextmanager
def _log_to_stderr(level: int) -> Iterator[None]:
    log = logging.getLogger("estimator_export")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter())
    previous = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(previous[0])
        log.propagate = previous[1]


@contextlib.contextmanager
def quiet_tensorflow(ctx: click.Context, *, native_errors: bool = False) -> Iterator[None]:
    """Silences TensorFlow's log, both the Python and the C++ side, unless `--verbosity` is debug."""
    if ctx.meta.get("verbosity") == logging.DEBUG:
        yield
        return
    with contextlib.ExitStack() as stack:
        variable = "TF_CPP_MIN_LOG_LEVEL"
        if variable in os.environ:
            stack.callback(os.environ.update, {variable: os.environ[variable]})
        else:
            stack.callback(os.environ.pop, variable, None)
        os.environ[variable] = os.environ.get(variable, "2") if native_errors else "3"
        stack.enter_context(native_log.filtered_on_import())
        c_api.around_opening.append(native_log.filtered)
        stack.callback(c_api.around_opening.clear)
        for name in ("tensorflow", "absl"):
            log = logging.getLogger(name)
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
        yield
