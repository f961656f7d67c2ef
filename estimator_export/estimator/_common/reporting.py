"""Telling the user how a run is going: in the log, and as a progress bar on a terminal."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import rich.console
import rich.progress
import tensorflow as tf

_log = logging.getLogger("estimator_export.estimator")
_LIBRARIES = (f"{Path(tf.__file__).parent}{os.sep}", f"{Path(__file__).parents[2]}{os.sep}")


def inform(message: str, *args: object, headline: bool = False) -> None:
    """Logs at INFO level. If no log is listening, a headline still shows on a terminal."""
    if log := _listening():
        log.info(message, *args, stacklevel=2)
    elif headline and _on_terminal():
        print(message % args, file=sys.stderr)


@contextlib.contextmanager
def progress_bar() -> Iterator[rich.progress.Progress | None]:
    """A live bar on stderr. Gives `None` where stderr is no terminal, or the log is already reporting progress."""
    if not _on_terminal() or _listening():
        yield None
        return
    with rich.progress.Progress(
        "Training",
        rich.progress.BarColumn(),
        "step",
        rich.progress.MofNCompleteColumn(),
        "{task.description}",
        rich.progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=rich.console.Console(stderr=True, soft_wrap=True),
        refresh_per_second=4,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    ) as bar:
        yield bar


@contextlib.contextmanager
def without_our_deprecations() -> Iterator[None]:
    """Drops TensorFlow's notices about 1.x calls that it or this package makes, since the user cannot act on them."""

    def concerns_user(record: logging.LogRecord) -> bool:
        notice = record.levelno == logging.WARNING and "Instructions for updating" in str(record.msg)
        return not (notice and record.getMessage().removeprefix("From ").startswith(_LIBRARIES))

    tf.get_logger().addFilter(concerns_user)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(concerns_user)


def _listening() -> logging.Logger | None:
    """The log that takes INFO lines. Old programs switch those on, and off, through TensorFlow's logger."""
    ours_is_set = _log.level or logging.getLogger("estimator_export").level
    if tf.get_logger().level > logging.INFO and not ours_is_set:  # `tf.app.run` has put the root logger at INFO.
        return None
    return next((log for log in (_log, tf.get_logger()) if log.isEnabledFor(logging.INFO)), None)


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()
