"""The most used of tf.contrib.losses.

Unlike tf.losses, these take predictions before labels, and line weights up with the first axes of the losses.
"""

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike, VariableScope
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
_EACH = {"loss_collection": None, "reduction": v1.losses.Reduction.NONE}


def compute_weighted_loss(losses: TensorLike, weights: TensorLike = 1.0, scope: VariableScope = None) -> tf.Tensor:
    """The weighted sum over the number of losses whose weight is not 0. It joins the graph's losses."""
    with v1.name_scope(scope, "weighted_loss"):
        losses, weights = tf.convert_to_tensor(losses), tf.cast(weights, tf.float32)
        if losses.shape.rank is None or weights.shape.rank is None:
            raise ConfigError(f"Losses and weights need known ranks, got shapes {losses.shape} and {weights.shape}.")
        if weights.shape.rank > 1 and weights.shape[-1:].is_compatible_with([1]):
            weights = tf.squeeze(weights, -1)
        inner_axes = list(range(weights.shape.rank, losses.shape.rank))
        total = tf.reduce_sum(tf.reduce_sum(tf.cast(losses, tf.float32), inner_axes) * weights)
        losses_per_weight = tf.cast(tf.reduce_prod(tf.shape(losses)[weights.shape.rank :]), tf.float32)
        count = tf.math.count_nonzero(weights, dtype=tf.float32) * losses_per_weight
        loss = tf.cast(tf.math.divide_no_nan(total, count), losses.dtype)
    v1.losses.add_loss(loss)
    return loss


def absolute_difference(
    predictions: TensorLike, labels: TensorLike | None = None, weights: TensorLike = 1.0, scope: VariableScope = None
) -> tf.Tensor:
    """The mean absolute error."""
    return compute_weighted_loss(v1.losses.absolute_difference(labels, predictions, **_EACH), weights, scope)


def mean_squared_error(
    predictions: TensorLike, labels: TensorLike | None = None, weights: TensorLike = 1.0, scope: VariableScope = None
) -> tf.Tensor:
    """The mean squared error."""
    return compute_weighted_loss(v1.losses.mean_squared_error(labels, predictions, **_EACH), weights, scope)


def log_loss(
    predictions: TensorLike,
    labels: TensorLike | None = None,
    weights: TensorLike = 1.0,
    epsilon: float = 1e-7,
    scope: VariableScope = None,
) -> tf.Tensor:
    """The binary cross-entropy of probabilities."""
    return compute_weighted_loss(v1.losses.log_loss(labels, predictions, epsilon=epsilon, **_EACH), weights, scope)


def hinge_loss(logits: TensorLike, labels: TensorLike | None = None, scope: VariableScope = None) -> tf.Tensor:
    """The hinge loss of each logit, for labels of 0 and 1. It is not reduced, and does not join the graph's losses."""
    return v1.losses.hinge_loss(labels, logits, scope=scope, **_EACH)


def sigmoid_cross_entropy(
    logits: TensorLike,
    multi_class_labels: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: VariableScope = None,
) -> tf.Tensor:
    """The binary cross-entropy of logits."""
    losses = v1.losses.sigmoid_cross_entropy(multi_class_labels, logits, label_smoothing=label_smoothing, **_EACH)
    return compute_weighted_loss(losses, weights, scope)


def softmax_cross_entropy(
    logits: TensorLike,
    onehot_labels: TensorLike,
    weights: TensorLike = 1.0,
    label_smoothing: float = 0,
    scope: VariableScope = None,
) -> tf.Tensor:
    """The cross-entropy of logits, for one-hot labels."""
    losses = v1.losses.softmax_cross_entropy(onehot_labels, logits, label_smoothing=label_smoothing, **_EACH)
    return compute_weighted_loss(losses, weights, scope)


def sparse_softmax_cross_entropy(
    logits: TensorLike, labels: TensorLike, weights: TensorLike = 1.0, scope: VariableScope = None
) -> tf.Tensor:
    """The cross-entropy of logits, for one class number a row."""
    labels = tf.reshape(labels, tf.shape(labels)[:1])
    return compute_weighted_loss(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), weights, scope)


def triplet_semihard_loss(labels: TensorLike, embeddings: TensorLike, margin: float = 1.0) -> tf.Tensor:
    """The mean triplet loss over all pairs of rows with one label, by squared distance. With no such pair it is NaN.

    A pair's negative is the nearest row of another label that is farther from the anchor than the positive is. If
    there is none, it is the farthest row of another label.
    """
    embeddings = tf.convert_to_tensor(embeddings)
    labels = tf.reshape(labels, tf.shape(labels)[:1])
    other_row = ~tf.eye(tf.size(labels), dtype=tf.bool)
    negative = tf.not_equal(labels[:, None], labels)
    positive = tf.cast(~negative & other_row, embeddings.dtype)

    squares = tf.reduce_sum(tf.square(embeddings), axis=1)
    distances = squares[:, None] + squares - 2 * tf.matmul(embeddings, embeddings, transpose_b=True)
    distances = tf.where(other_row & (distances > 0), distances, tf.zeros_like(distances))

    candidates = distances[:, None, :]  # The axes are anchor, positive and negative.
    beyond = negative[:, None, :] & (candidates > distances[:, :, None])
    nearest_beyond = tf.reduce_min(tf.where(beyond, candidates, embeddings.dtype.max), axis=2)
    farthest = tf.reduce_max(tf.where(negative, distances, tf.zeros_like(distances)), axis=1, keepdims=True)
    to_negative = tf.where(tf.reduce_any(beyond, axis=2), nearest_beyond, farthest)
    total = tf.reduce_sum(positive * tf.maximum(margin + distances - to_negative, 0))
    return tf.truediv(total, tf.reduce_sum(positive), name="triplet_semihard_loss")
