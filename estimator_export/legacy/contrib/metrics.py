"""The metrics of tf.contrib.metrics that tf.metrics can compute. Most take predictions before labels."""

import inspect
from collections.abc import Callable, Mapping

import tensorflow as tf

from estimator_export._base.tensor_types import Collections, TensorLike
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
Metric = tuple[tf.Tensor, tf.Operation]  # The value, and the op that updates it.
_EPSILON = 1e-7


def _predictions_first(successor: Callable[..., Metric]) -> Callable[..., Metric]:
    """A function of tf.metrics with its first two parameters, `labels` and `predictions`, exchanged."""
    labels, predictions, *rest = inspect.signature(successor).parameters.values()

    def metric(predictions: TensorLike, labels: TensorLike, *args: object, **kwargs: object) -> Metric:
        return successor(labels, predictions, *args, **kwargs)

    metric.__signature__ = inspect.Signature([predictions, labels, *rest])  # type: ignore[attr-defined]
    return metric


streaming_accuracy = _predictions_first(v1.metrics.accuracy)
streaming_auc = _predictions_first(v1.metrics.auc)
streaming_false_negatives = _predictions_first(v1.metrics.false_negatives)
streaming_false_positives = _predictions_first(v1.metrics.false_positives)
streaming_mean_absolute_error = _predictions_first(v1.metrics.mean_absolute_error)
streaming_mean_iou = _predictions_first(v1.metrics.mean_iou)
streaming_mean_relative_error = _predictions_first(v1.metrics.mean_relative_error)
streaming_mean_squared_error = _predictions_first(v1.metrics.mean_squared_error)
streaming_precision = _predictions_first(v1.metrics.precision)
streaming_precision_at_thresholds = _predictions_first(v1.metrics.precision_at_thresholds)
streaming_recall = _predictions_first(v1.metrics.recall)
streaming_recall_at_thresholds = _predictions_first(v1.metrics.recall_at_thresholds)
streaming_root_mean_squared_error = _predictions_first(v1.metrics.root_mean_squared_error)
streaming_sensitivity_at_specificity = _predictions_first(v1.metrics.sensitivity_at_specificity)
streaming_sparse_average_precision_at_k = _predictions_first(v1.metrics.average_precision_at_k)
streaming_sparse_precision_at_k = _predictions_first(v1.metrics.precision_at_k)
streaming_sparse_recall_at_k = _predictions_first(v1.metrics.recall_at_k)
streaming_specificity_at_sensitivity = _predictions_first(v1.metrics.specificity_at_sensitivity)
streaming_true_negatives = _predictions_first(v1.metrics.true_negatives)
streaming_true_positives = _predictions_first(v1.metrics.true_positives)


def streaming_recall_at_k(
    predictions: TensorLike,
    labels: TensorLike,
    k: int,
    weights: TensorLike | None = None,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """How often the label is among the `k` highest predictions."""
    hits = tf.cast(v1.nn.in_top_k(predictions, labels, k), tf.float32)
    return v1.metrics.mean(hits, weights, metrics_collections, updates_collections, name or f"recall_at_{k}")


def f1_score(
    labels: TensorLike,
    predictions: TensorLike,
    weights: TensorLike | None = None,
    num_thresholds: int = 200,
    metrics_collections: Collections = None,
    updates_collections: Collections = None,
    name: str | None = None,
) -> Metric:
    """The best F1 score that any of some evenly spaced thresholds gives. Here the labels come first."""
    inner = [index / (num_thresholds - 1) for index in range(1, num_thresholds - 1)]
    thresholds = [-_EPSILON, *inner, 1 + _EPSILON]
    with v1.variable_scope(name, "f1"):
        precisions = v1.metrics.precision_at_thresholds(labels, predictions, thresholds, weights)
        recalls = v1.metrics.recall_at_thresholds(labels, predictions, thresholds, weights)
        value = tf.distribute.get_replica_context().merge_call(_best_f1, (precisions[0], recalls[0]))
        update = _best_f1(None, precisions[1], recalls[1])
    return collected((value, update), metrics_collections, updates_collections)


def collected(metric: Metric, metrics_collections: Collections, updates_collections: Collections) -> Metric:
    """The metric, once its two parts have joined the graph's collections."""
    v1.add_to_collections(metrics_collections or [], metric[0])
    v1.add_to_collections(updates_collections or [], metric[1])
    return metric


def _best_f1(strategy: tf.distribute.Strategy | None, precision: tf.Tensor, recall: tf.Tensor) -> tf.Tensor:
    return tf.reduce_max(2 * precision * recall / (precision + recall + _EPSILON))


def accuracy(
    predictions: TensorLike, labels: TensorLike, weights: TensorLike | None = None, name: str | None = None
) -> tf.Tensor:
    """The share of one batch's predictions that equal their labels."""
    labels = tf.convert_to_tensor(labels)
    if labels.dtype.is_floating:
        raise ConfigError(
            f"accuracy needs labels that are whole numbers, strings or booleans, got {labels.dtype.name}."
        )
    with v1.name_scope(name, "accuracy"):
        right = tf.cast(tf.equal(predictions, labels), tf.float32)
        counts = tf.ones_like(right) * (1.0 if weights is None else weights)
        return tf.reduce_sum(right * counts) / tf.reduce_sum(counts)


def aggregate_metrics(*value_update_tuples: Metric) -> tuple[list[tf.Tensor], list[tf.Operation]]:
    """The metrics' values, and their updates."""
    if not value_update_tuples:
        raise ConfigError("aggregate_metrics needs at least one (value, update) pair, got none.")
    return [value for value, _ in value_update_tuples], [update for _, update in value_update_tuples]


def aggregate_metric_map(names_to_tuples: Mapping[str, Metric]) -> tuple[dict[str, tf.Tensor], dict[str, tf.Operation]]:
    """The metrics' values by name, and their updates by name."""
    values, updates = aggregate_metrics(*names_to_tuples.values())
    return dict(zip(names_to_tuples, values, strict=True)), dict(zip(names_to_tuples, updates, strict=True))
