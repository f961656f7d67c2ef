"""Checks of the tensors that a head is given. What is known early raises `ConfigError`; the rest fails in the graph."""

import numbers
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import Feature, Tensors
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common import arguments


def count(value: object, role: str, minimum: int, advice: str = "") -> int:
    """`value` as an `int` of at least `minimum`."""
    if not isinstance(value, numbers.Integral) or int(value) < minimum:
        raise ConfigError(f"{role} must be an integer of at least {minimum}, got {value!r}.{advice}")
    return int(value)


def refuse_overrides(head: object, instead: Mapping[str, str]) -> None:
    """Refuses a subclass that overrides one of tf.estimator's private methods which nothing here would call."""
    for name, public in instead.items():
        definers = [kind for kind in type(head).__mro__ if name in vars(kind)]
        if definers and not definers[0].__module__.startswith(f"{__package__}."):
            raise ConfigError(
                f"{type(head).__name__} overrides {name}, a private method of tf.estimator that this head does not "
                f"call. Override {public} instead."
            )


def check_prediction_keys(pred_keys: Collection[object], valid_keys: Collection[object]) -> None:
    """Refuses a key that is not valid."""
    if unknown := [key for key in pred_keys if key not in valid_keys]:
        raise ConfigError(f"keys must be among this head's predictions, {list(valid_keys)}, got {unknown}.")


def validate_loss_fn_args(loss_fn: Callable[..., tf.Tensor]) -> None:
    """Refuses a function that a head could not call."""
    arguments.check_function(loss_fn, "loss_fn", required=["labels", "logits"], optional=["features", "loss_reduction"])


def call_loss_fn(
    loss_fn: Callable[..., tf.Tensor],
    labels: tf.Tensor,
    logits: tf.Tensor,
    features: Tensors,
    expected_loss_dim: int = 1,
) -> tf.Tensor:
    """Each example's loss, if it has that width."""
    losses = tf.convert_to_tensor(arguments.call_with_named(loss_fn, labels=labels, logits=logits, features=features))
    return row_for_row(losses, tf.convert_to_tensor(logits), [expected_loss_dim], "loss_fn's result")


def checked_logits(logits: Tensors, width: int) -> tf.Tensor:
    """`logits` as float32 of shape `[batch, ..., width]`."""
    logits = tf.cast(logits, tf.float32)
    expected = f"logits must have shape [batch, ..., {width}], got"
    if logits.shape.rank is not None:
        last = logits.shape.as_list()[-1:]
        if logits.shape.rank < 2 or last not in ([None], [width]):
            raise ConfigError(f"{expected} {logits.shape}. Give the last layer head.logits_dimension units.")
        if last == [width]:
            return logits
    shape = tf.shape(logits)
    return _guarded(logits, tf.logical_and(tf.rank(logits) > 1, tf.equal(shape[-1], width)), expected, shape)


def present_labels(labels: Tensors | None) -> Feature:
    """`labels` as a dense or sparse tensor."""
    if labels is None:
        raise ConfigError("Training and evaluation need labels, got None. input_fn must give (features, labels).")
    if isinstance(labels, dict):
        raise ConfigTypeError(f"labels must be one tensor, got a dict of {list(labels)}. Only MultiHead takes a dict.")
    return tf.compat.v1.convert_to_tensor_or_sparse_tensor(labels)


def dense_labels(labels: Tensors | None, logits: tf.Tensor, width: int, advice: str) -> tf.Tensor:
    """`labels` with `width` values for each row of `logits`."""
    labels = present_labels(labels)
    if isinstance(labels, tf.SparseTensor):
        raise ConfigError(
            f"labels must be a dense tensor of shape [batch, {width}], got a SparseTensor. "
            "Parse the label with FixedLenFeature, or convert it with tf.sparse.to_dense."
        )
    return row_for_row(_as_columns(labels, logits), logits, [width], "labels", advice)


def example_weights(features: Any, column: Any, logits: tf.Tensor, widths: Sequence[int]) -> tf.Tensor | float:
    """The weight of each row of `logits`, as float32; 1.0 if there is no weight column."""
    if column is None:
        return 1.0
    key = column if isinstance(column, str) else getattr(column, "key", None)
    if key is not None and key not in (features or {}):
        raise ConfigError(f"weight_column is {key!r}, but the features are {list(features or {})}.")
    cache = tf_private.FeatureTransformationCache(dict(features))
    weights = cache.get(column, None) if isinstance(column, str) else column.get_dense_tensor(cache, None)
    if isinstance(weights, tf.SparseTensor) or weights.dtype == tf.string:
        kind = "a SparseTensor" if isinstance(weights, tf.SparseTensor) else "strings"
        raise ConfigError(f"weight_column {key!r} must be a dense tensor of numbers, got {kind}.")
    return row_for_row(_as_columns(tf.cast(weights, tf.float32), logits), logits, widths, "weights")


def row_for_row(values: tf.Tensor, logits: tf.Tensor, widths: Sequence[int], role: str, advice: str = "") -> tf.Tensor:
    """`values`, which must have the shape of `logits` but for a last dimension that is one of `widths`.

    Without this, broadcasting would pair every label with every prediction and report a plausible loss.
    """
    expected = f"{role} must have shape " + " or ".join(f"[batch, ..., {width}]" for width in sorted(set(widths)))
    if not any(values.shape.is_compatible_with(logits.shape[:-1].concatenate([width])) for width in widths):
        raise ConfigError(f"{expected} to go with logits of shape {logits.shape}, got {values.shape}.{advice}")
    shape, rows = tf.shape(values), tf.shape(logits)[:-1]
    same_rows = tf.reduce_all(tf.raw_ops.Equal(x=shape[:-1], y=rows, incompatible_shape_error=False))
    fits = [tf.equal(tf.rank(values), tf.rank(logits)), same_rows, tf.reduce_any(tf.equal(shape[-1], widths))]
    message = f"{expected}.{advice} The shapes of logits and {role} are"
    return _guarded(values, tf.reduce_all(fits), message, tf.shape(logits), shape)


def in_range(labels: tf.Tensor, highest: int, advice: str = "") -> tf.Tensor:
    """`labels`, which must lie between 0 and `highest`."""
    if labels.dtype == tf.string:
        raise ConfigError("labels are strings, so the model needs a label_vocabulary that lists them.")
    values = tf.cast(labels, tf.float32 if labels.dtype.is_floating else tf.int64)
    fits = tf.reduce_all(tf.logical_and(values >= 0, values <= highest))
    message = f"Labels must be between 0 and {highest}.{advice} The lowest and highest of this batch are"
    return _guarded(labels, fits, message, tf.reduce_min(values), tf.reduce_max(values))


def id_table(vocabulary: Sequence[object]) -> tf.lookup.StaticHashTable:
    """A table from each label to its position, and from any other to -1."""
    with tf.init_scope():
        entries = tf.lookup.KeyValueTensorInitializer(list(vocabulary), tf.range(len(vocabulary), dtype=tf.int64))
        return tf.lookup.StaticHashTable(entries, default_value=-1, name="class_id_lookup")


def ids_in_vocabulary(labels: tf.Tensor, vocabulary: Sequence[object]) -> tf.Tensor:
    """The position of each label in `vocabulary`, which must hold them all."""
    if labels.dtype != tf.string:
        raise ConfigError(
            f"With a label_vocabulary, labels must be strings, got {labels.dtype.name}. "
            "Give the names, or drop the vocabulary."
        )
    ids = id_table(vocabulary).lookup(labels)
    message = "Labels must be in label_vocabulary, to the letter: look for spaces and case. Unknown in this batch:"
    return _guarded(ids, tf.reduce_all(ids >= 0), message, tf.math.count_nonzero(ids < 0))


def _as_columns(values: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    lacks_last = logits.shape.rank is not None and values.shape.rank == logits.shape.rank - 1
    return tf.expand_dims(values, -1) if lacks_last else values


def _guarded(value: tf.Tensor, condition: tf.Tensor, message: str, *shown: tf.Tensor) -> tf.Tensor:
    if tf.executing_eagerly():
        if not condition:
            raise ConfigError(f"{message} {' and '.join(str(part.numpy()) for part in shown)}.")
        return value
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message, *shown], summarize=8)]):
        return tf.identity(value)
