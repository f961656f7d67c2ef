"""Keeps the results of a loop's iterations apart in every runtime."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Tensors


def copied(value: tf.Tensor) -> tf.Tensor:
    """A value in a buffer of its own, which is how a loop must write it to a `TensorArray`.

    LiteRT fills the same buffers in each iteration. A Select op that hands on its input, such as `EnsureShape`, leaves
    the array pointing into one of them. An instance then gets a later one's values, with no error.
    Converters drop an identity, and keep a gather.
    """
    return tf.gather(tf.expand_dims(value, 0), 0)


def map_rows(function: Callable[[Any], Any], rows: Tensors, output_signature: Any, **options: object) -> Any:
    """`tf.map_fn` with each result `copied`."""

    @tf.autograph.experimental.do_not_convert  # It would wrap the function's errors in its own.
    def step(row: Tensors) -> Any:
        return tf.nest.map_structure(copied, function(row))

    return tf.map_fn(step, rows, fn_output_signature=output_signature, **options)


def common_count(batches: Iterable[tf.Tensor]) -> tf.Tensor:
    """The number of instances when every field is optional, where one that was left out has a single row."""
    counts = tf.stack([tf.shape(batch)[0] for batch in batches])
    return tf.reduce_max(counts) * tf.minimum(tf.reduce_min(counts), 1)


def repeated(batch: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """A batch of `count` rows, from one that has as many or a default's single row."""
    rows = tf.broadcast_to(batch, tf.concat([[count], tf.shape(batch)[1:]], 0))
    rows.set_shape(batch.shape)
    return rows
