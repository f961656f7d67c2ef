"""A model folder's checkpoints: what writes them, and their global step."""

import os
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.files.writing import write_whole
from estimator_export._base.runtime import forms
from estimator_export.errors import ConfigError
from estimator_export.estimator._saving import events

# By name, and in an object-based checkpoint of `model_to_estimator`.
_STEP_KEYS = ("global_step", "estimator_global_step/.ATTRIBUTES/VARIABLE_VALUE")


class MissingCheckpointError(ConfigError, tf.errors.NotFoundError):
    """A `ConfigError` in a place where tf.estimator raised `NotFoundError`."""

    def __init__(self, message: str) -> None:
        tf.errors.NotFoundError.__init__(self, None, None, message)
        self.args = (message,)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args


def saver(config: Any, **options: object) -> tf.compat.v1.train.Saver:
    """A saver that keeps as many checkpoints as the `RunConfig` says."""
    return tf.compat.v1.train.Saver(
        sharded=True,
        max_to_keep=config.keep_checkpoint_max,
        keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
        save_relative_paths=True,
        **options,
    )


def latest(folder: str, state_file: str | None = None) -> str | None:
    """The folder's latest checkpoint. A copied or moved folder gives its own, wherever its state file points."""
    state = tf.train.get_checkpoint_state(folder, state_file)
    if not state:
        return None
    own = _own(folder, state.model_checkpoint_path)
    if own and own != state.model_checkpoint_path:
        return own
    return tf.train.latest_checkpoint(folder, state_file)


def listed(folder: str) -> list[str]:
    """Those of the checkpoints in the folder's state file that are its own, oldest first."""
    state = tf.train.get_checkpoint_state(folder)
    return list(filter(None, (_own(folder, path) for path in state.all_model_checkpoint_paths))) if state else []


def forget_other_folders(folder: str) -> None:
    """Points the state file of a copied folder at its own checkpoints. A saver deletes those that the file lists."""
    state = tf.train.get_checkpoint_state(folder)
    if not state or all(is_within(folder, p) for p in [state.model_checkpoint_path, *state.all_model_checkpoint_paths]):
        return
    newest = _own(folder, state.model_checkpoint_path)
    rewritten = type(state)(
        model_checkpoint_path=os.path.relpath(newest, folder) if newest else state.model_checkpoint_path,
        all_model_checkpoint_paths=[os.path.relpath(path, folder) for path in listed(folder)],
    )
    write_whole({tf.io.gfile.join(folder, "checkpoint"): str(rewritten).encode()})


def is_within(folder: str, checkpoint: str) -> bool:
    """Whether a checkpoint lies in the folder, or below it."""
    if checkpoint.startswith(tf.io.gfile.join(folder, "")) and ".." not in checkpoint.removeprefix(folder):
        return True
    return Path(checkpoint).parent.resolve().is_relative_to(Path(folder).resolve())


def _own(folder: str, checkpoint: str) -> str | None:
    """Takes a checkpoint as TensorFlow reads it from the state file: with the folder in front, if it was relative."""
    return forms.own_checkpoint(folder, checkpoint.removeprefix(tf.io.gfile.join(folder, "")), tf.io.gfile.exists)


def is_untrained(checkpoint: str) -> bool:
    """Whether it is the checkpoint that a training run saves before its first step."""
    if not checkpoint.endswith("model.ckpt-0") or global_step_of(checkpoint):
        return False
    # Weights that a script has saved under this name have no events beside them.
    return bool(events.files_in(os.path.dirname(checkpoint) or "."))  # noqa: PTH120


def saved_global_step(model_dir: str) -> int:
    """The global step of the folder's latest checkpoint; 0 if there is none."""
    checkpoint = latest(model_dir)
    return global_step_of(checkpoint) if checkpoint else 0


def global_step_of(checkpoint: str) -> int:
    """The global step that a checkpoint holds; 0 if it has none."""
    reader = tf.train.load_checkpoint(checkpoint)
    return next((int(reader.get_tensor(key)) for key in _STEP_KEYS if reader.has_tensor(key)), 0)


def checkpoint_of(model_dir: str, step: int) -> str | None:
    """The checkpoint that was saved at `step`, even if another has been saved since."""
    newest = latest(model_dir)
    if newest and newest.endswith(f"-{step}"):
        return newest
    usual = tf.io.gfile.join(model_dir, f"model.ckpt-{step}")
    if tf.io.gfile.exists(f"{usual}.index"):
        return usual
    return newest if newest and global_step_of(newest) == step else None  # A saver may have names of its own.
