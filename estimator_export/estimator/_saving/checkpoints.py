"""A model folder's checkpoints: what writes them, and their global step."""

from typing import Any

import tensorflow as tf

# By name, and in an object-based checkpoint of `model_to_estimator`.
_STEP_KEYS = ("global_step", "estimator_global_step/.ATTRIBUTES/VARIABLE_VALUE")


def saver(config: Any, **options: Any) -> tf.compat.v1.train.Saver:
    """A saver that keeps as many checkpoints as the `RunConfig` says."""
    return tf.compat.v1.train.Saver(
        sharded=True,
        max_to_keep=config.keep_checkpoint_max,
        keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
        save_relative_paths=True,
        **options,
    )


def saved_global_step(model_dir: str) -> int:
    """The global step of the folder's latest checkpoint; 0 if there is none."""
    checkpoint = tf.train.latest_checkpoint(model_dir)
    return global_step_of(checkpoint) if checkpoint else 0


def global_step_of(checkpoint: str) -> int:
    """The global step that a checkpoint holds; 0 if it has none."""
    reader = tf.train.load_checkpoint(checkpoint)
    return next((int(reader.get_tensor(key)) for key in _STEP_KEYS if reader.has_tensor(key)), 0)


def checkpoint_of(model_dir: str, step: int) -> str | None:
    """The checkpoint that was saved at `step`, even if another has been saved since."""
    latest = tf.train.latest_checkpoint(model_dir)
    if latest and latest.endswith(f"-{step}"):
        return latest
    usual = tf.io.gfile.join(model_dir, f"model.ckpt-{step}")
    if tf.io.gfile.exists(f"{usual}.index"):
        return usual
    return latest if latest and global_step_of(latest) == step else None  # A saver may have names of its own.


def write_whole(path: str, content: str | bytes) -> None:
    """Writes a file that no reader can find half-written."""
    draft = f"{path}.tmp"
    with tf.io.gfile.GFile(draft, "wb") as file:
        file.write(content)
    tf.io.gfile.rename(draft, path, overwrite=True)
