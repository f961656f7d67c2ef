"""Keeping a second training run out of a model folder that is in use."""

import contextlib
import re

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.files import writing
from estimator_export.errors import ConfigError
from estimator_export.estimator._saving import checkpoints


def locked(folder: str) -> contextlib.AbstractContextManager[bool]:
    """Holds the model folder for a block. Gives false where it has no locks."""
    return writing.locked(
        folder,
        f"Another run is training in {folder}, and the two would overwrite each other's checkpoints. Wait for it to "
        "end, or give this run its own model_dir.",
    )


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
