"""Keeping a second training run out of a model folder that is in use."""

import contextlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.files.paths import is_uri, without_file_scheme
from estimator_export.errors import ConfigError
from estimator_export.estimator._saving import checkpoints

_LOCK_FILE = ".training.lock"
_held: set[int] = set()


@contextlib.contextmanager
def locked(folder: str) -> Iterator[bool]:
    """Holds the folder until the block or the process ends. Gives false where it has no locks, as in a bucket."""
    folder = without_file_scheme(folder)
    if is_uri(folder) or sys.platform == "win32":
        yield False
        return
    tf.io.gfile.makedirs(folder)
    path = Path(folder, _LOCK_FILE).absolute()
    handle = _acquire(path)
    if handle is None:
        yield False
        return
    _held.add(handle)
    try:
        yield True
    finally:
        if handle in _held:  # In a forked child it is closed, and the file is the parent's.
            _held.remove(handle)
            path.unlink(missing_ok=True)
            os.close(handle)


def _acquire(path: Path) -> int | None:
    import fcntl

    while True:
        handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(handle)
            if isinstance(error, BlockingIOError):
                raise ConfigError(
                    f"Another run is training in {path.parent}, and the two would overwrite each other's checkpoints. "
                    "Wait for it to end, or give this run its own model_dir."
                ) from None
            path.unlink(missing_ok=True)  # Some network file systems have no locks.
            return None
        with contextlib.suppress(FileNotFoundError):  # A run that ended just now has removed the file that we opened.
            if os.path.samestat(os.fstat(handle), path.stat()):
                return handle
        os.close(handle)


def _forget_locks() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent is killed."""
    while _held:
        os.close(_held.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_locks)


class OtherWriterListener(v1.train.CheckpointSaverListener):
    """Where there is no lock, refuses to save over another run's checkpoints. It must be the first listener."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._left: tuple[str, bytes] | None = None

    def begin(self) -> None:
        self._left = self._latest()

    def before_save(self, session: v1.Session, global_step_value: int) -> None:
        found = self._latest()
        if found and found != self._left and re.search(r"model\.ckpt-[0-9]+$", found[0]):
            raise ConfigError(
                f"Another run has saved {found[0]} while this one trains, so this one stops before it overwrites or "
                "deletes those checkpoints. Give each run, and each hook that saves, a folder of its own."
            )

    def after_save(self, session: v1.Session, global_step_value: int) -> None:
        self._left = self._latest()

    def _latest(self) -> tuple[str, bytes] | None:
        """The checkpoint and its index, whose checksums tell two saves of one step apart."""
        checkpoint = checkpoints.latest(self._folder)
        if not checkpoint:
            return None
        try:
            with tf.io.gfile.GFile(f"{checkpoint}.index", "rb") as index:
                return checkpoint, index.read()
        except tf.errors.NotFoundError:  # It has just been deleted, or has the format of before TensorFlow 1.0.
            return checkpoint, b""
