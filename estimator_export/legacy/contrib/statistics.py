"""The metrics of tf.contrib.metrics that have no successor in tf.metrics: covariance, correlation, concatenation."""

import math
from collections.abc import Callable

import tensorflow as tf

from estimator_export._base.tensor_types import Collections, TensorLike
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.metrics import Metric, collected

v1 = tf.compat.v1
_COLLECTIONS = [v1.GraphKeys.LOCAL_VARIABLES, v1.GraphKeys.METRIC_VARIABLES]


def streaming_covariance(
    predictions: TensorLike,
    labels: TensorLike,
    weights: TensorLike | None = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The sample covariance so far, or NaN until the weights, which count as frequencies, add up to more than 1."""
    with v1.variable_scope(name, "covariance"):
        metric = _from_covariances(lambda matrix: matrix[0, 1], predictions, labels, weights)
    return collected(metric, metrics_collections, updates_collections)


def streaming_pearson_correlation(
    predictions: TensorLike,
    labels: TensorLike,
    weights: TensorLike | None = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """Pearson's correlation so far. Weights count as frequencies."""

    def correlation(matrix: tf.Tensor) -> tf.Tensor:
        return matrix[0, 1] / tf.sqrt(matrix[0, 0] * matrix[1, 1])

    with v1.variable_scope(name, "pearson_r"):
        metric = _from_covariances(correlation, predictions, labels, weights)
    return collected(metric, metrics_collections, updates_collections)


def streaming_concat(
    values: TensorLike,
    axis: int = 0,
    max_size: int | None = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """All batches joined along `axis`, up to a length of `max_size`. The update gives the length so far."""
    values = tf.convert_to_tensor(values)
    sizes = values.shape.as_list() if values.shape.rank else []
    if not -len(sizes) <= axis < len(sizes):
        raise ConfigError(f"streaming_concat needs values that have an axis {axis}, got the shape {values.shape}.")
    axis %= len(sizes)
    before, after = sizes[:axis], sizes[axis + 1 :]
    if None in before + after:
        raise ConfigError(f"streaming_concat needs every size but that of axis {axis}, got the shape {values.shape}.")
    if tf.distribute.get_strategy().num_replicas_in_sync > 1:
        raise ConfigError("streaming_concat cannot join several replicas' values. Leave out eval_distribute.")
    with v1.variable_scope(name, "streaming_concat"):
        joined = _state([*before, None, *after], values.dtype)
        up_to_max_size = (*[slice(None)] * axis, slice(max_size))
        longer = tf.concat([joined, values], axis)[up_to_max_size]
        metric = joined.read_value(), tf.shape(joined.assign(longer))[axis]
    return collected(metric, metrics_collections, updates_collections)


def _from_covariances(
    choose: Callable[[tf.Tensor], tf.Tensor], predictions: TensorLike, labels: tf.Tensor, weights: tf.Tensor | None
) -> Metric:
    """A metric of the 2 by 2 covariances. Its state is sums of products, in float64, which replicas can add up."""
    predictions, labels = tf.cast(predictions, tf.float64), tf.cast(labels, tf.float64)
    predictions, labels = _without_spare_axis(predictions, labels), _without_spare_axis(labels, predictions)
    predictions.shape.assert_is_compatible_with(labels.shape)
    ones = tf.ones_like(labels)
    weights = ones if weights is None else _without_spare_axis(tf.cast(weights, tf.float64), labels)
    if weights.shape.rank and labels.shape.rank == weights.shape.rank + 1:
        weights = weights[..., tf.newaxis]
    rows = tf.reshape(tf.stack([ones, predictions, labels]), [3, -1])
    products = tf.matmul(rows * tf.reshape(tf.broadcast_to(weights, tf.shape(labels)), [-1]), rows, transpose_b=True)
    sums = _state([3, 3], tf.float64)

    def result(total: tf.Tensor) -> tf.Tensor:
        count, totals = total[0, 0], total[1:, :1]
        covariances = (total[1:, 1:] - totals * tf.transpose(totals) / count) / (count - 1)
        return tf.where(count > 1, tf.cast(choose(covariances), tf.float32), math.nan)

    value = tf.distribute.get_replica_context().merge_call(lambda _: result(sums.read_value()))
    return value, result(tf.convert_to_tensor(sums.assign_add(products)))


def _without_spare_axis(tensor: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """As in tf.metrics, `[batch, 1]` goes with `[batch]`."""
    is_longer = other.shape.rank is not None and tensor.shape.rank == other.shape.rank + 1
    return tf.squeeze(tensor, -1) if is_longer else tensor


def _state(shape: list[int | None], dtype: tf.DType) -> tf.Variable:
    """A metric's variable of zeros. An open size starts at 0."""
    return v1.Variable(
        lambda: tf.zeros([size or 0 for size in shape], dtype),
        trainable=False,
        collections=_COLLECTIONS,
        name="state",
        use_resource=True,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.SUM,
        shape=shape,
    )
