"""Starting a new model from another model's weights."""

import collections
import os
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.reporting import inform

VocabInfo = tf.compat.v1.train.VocabInfo


class MissingCheckpointError(ConfigError, tf.errors.NotFoundError):
    """A `ConfigError` in a place where tf.estimator raised `NotFoundError`."""

    def __init__(self, message: str) -> None:
        tf.errors.NotFoundError.__init__(self, None, None, message)
        self.args = (message,)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.args


class WarmStartSettings(
    collections.namedtuple(
        "WarmStartSettings",
        "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info var_name_to_prev_var_name",
    )
):
    """Which variables start from another checkpoint. It applies only while `model_dir` has no checkpoint.

    Args:
        ckpt_to_initialize_from: a checkpoint, a folder of checkpoints, or a SavedModel.
        vars_to_warm_start: a regular expression over the trainable variables' names, a list of them over all
            variables, or `None` for only those in `var_name_to_vocab_info`.
        var_name_to_vocab_info: `{variable name: VocabInfo}` for variables whose vocabulary has changed.
        var_name_to_prev_var_name: `{variable name: its name in the checkpoint}`.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> old = ee.estimator.LinearRegressor(columns, model_dir="old").train(input_fn)
        >>> settings = ee.estimator.WarmStartSettings("old", vars_to_warm_start=".*km.*")
        >>> ee.estimator.LinearRegressor(columns, "new", warm_start_from=settings).train(input_fn).latest_checkpoint()
        'new/model.ckpt-1'
    """

    def __new__(
        cls,
        ckpt_to_initialize_from: Any,
        vars_to_warm_start: Any = ".*",
        var_name_to_vocab_info: dict[str, Any] | None = None,
        var_name_to_prev_var_name: dict[str, str] | None = None,
    ) -> "WarmStartSettings":
        if not ckpt_to_initialize_from:
            raise ConfigError(f"WarmStartSettings needs ckpt_to_initialize_from, got {ckpt_to_initialize_from!r}.")
        return super().__new__(
            cls,
            ckpt_to_initialize_from,
            vars_to_warm_start,
            var_name_to_vocab_info or {},
            var_name_to_prev_var_name or {},
        )


def as_settings(warm_start_from: Any) -> WarmStartSettings | None:
    """An Estimator's `warm_start_from` argument as settings."""
    if warm_start_from is None or isinstance(warm_start_from, WarmStartSettings):
        return warm_start_from
    if isinstance(warm_start_from, str | bytes | os.PathLike):
        return WarmStartSettings(os.fsdecode(warm_start_from))
    raise ConfigTypeError(f"warm_start_from must be a path or WarmStartSettings, got {type(warm_start_from).__name__}.")


def source_checkpoint(settings: WarmStartSettings) -> str:
    """The checkpoint that the settings point at, be it in a model folder or a SavedModel."""
    path = os.fsdecode(settings.ckpt_to_initialize_from)
    if not tf.io.gfile.isdir(path):
        if tf.compat.v1.train.checkpoint_exists(path):
            return path
    elif tf.io.gfile.exists(tf.io.gfile.join(path, "variables", "variables.index")):
        return tf.io.gfile.join(path, "variables", "variables")
    elif latest := tf.train.latest_checkpoint(path):
        return latest
    raise MissingCheckpointError(
        f"Cannot warm-start from {path!r}: expected a model folder with a checkpoint, a checkpoint prefix such as "
        "model.ckpt-1000, or one version of a SavedModel."
    )


def apply(settings: WarmStartSettings | None) -> None:
    """Points the initialisers of the current graph's chosen variables at the checkpoint."""
    if settings:
        checkpoint = source_checkpoint(settings)
        inform("Warm-starting from %s.", checkpoint)
        tf.compat.v1.train.warm_start(checkpoint, *settings[1:])
