"""The cross-entropy of a batch of sequences."""

from collections.abc import Callable

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.seq2seq import tensors

_BATCH, _TIME = 0, 1


def sequence_loss(
    logits: tf.Tensor,
    targets: tf.Tensor,
    weights: tf.Tensor,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted loss of each step, reduced over the chosen axes.

    `average_*` divides by the sum of the weights. `sum_*` divides by how many of them are not 0, and counts only if no
    average is asked for.
    """
    if (average_across_timesteps and sum_over_timesteps) or (average_across_batch and sum_over_batch):
        raise ConfigError("sequence_loss takes the average or the sum over an axis, got both. Set average_* to False.")
    with tf.compat.v1.name_scope(name, "sequence_loss"):
        logits = tensors.of_rank(logits, (3,), "logits")
        targets = tensors.of_rank(targets, (2,), "targets")
        weights = tensors.of_rank(weights, (2,), "weights")
        loss_fn = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        losses = loss_fn(labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]]))
        losses *= tf.reshape(weights, [-1])
        if average_across_batch and average_across_timesteps:
            return tf.math.divide_no_nan(tf.reduce_sum(losses), tf.reduce_sum(weights))
        losses = tf.reshape(losses, tf.shape(logits)[:2])
        if average_across_batch or average_across_timesteps:
            axes, shares = [_BATCH if average_across_batch else _TIME], weights
        else:
            axes = [axis for axis, is_summed in ((_BATCH, sum_over_batch), (_TIME, sum_over_timesteps)) if is_summed]
            shares = tf.cast(tf.not_equal(weights, 0), losses.dtype)
        if not axes:
            return losses
        return tf.math.divide_no_nan(tf.reduce_sum(losses, axes), tf.reduce_sum(shares, axes))
