"""Noticing that something else saves checkpoints into the model folder."""

import logging

import tensorflow as tf
import tensorflow.compat.v1 as v1

_log = logging.getLogger(__name__)


class OtherWriterListener(v1.train.CheckpointSaverListener):
    """Warns once if the folder's latest checkpoint changes between this run's saves. It must be the first listener."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._left: tuple[str, bytes] | None = None
        self._watching = False

    def begin(self) -> None:
        self._left, self._watching = self._latest(), True

    def before_save(self, session: v1.Session, global_step_value: int) -> None:
        self.check()

    def after_save(self, session: v1.Session, global_step_value: int) -> None:
        self._left = self._latest()

    def check(self) -> None:
        """Compares the folder with how this run left it."""
        if self._watching and (found := self._latest()) and found != self._left:
            self._watching = False
            _log.warning(
                "Another writer has saved %s while this run trains. They can overwrite and delete each other's "
                "checkpoints, and a restart resumes from whichever saved last. Give each its own model_dir.",
                found[0],
            )

    def _latest(self) -> tuple[str, bytes] | None:
        """The checkpoint and its index, whose checksums tell two saves of one step apart."""
        checkpoint = tf.train.latest_checkpoint(self._folder)
        if not checkpoint:
            return None
        try:
            with tf.io.gfile.GFile(f"{checkpoint}.index", "rb") as index:
                return checkpoint, index.read()
        except tf.errors.NotFoundError:  # It has just been deleted, or has the format of before TensorFlow 1.0.
            return checkpoint, b""
