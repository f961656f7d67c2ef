"""The metrics in `canned.head`, from which libraries make 1.x heads of their own. Each gives `(value, update_op)`."""

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike
from estimator_export.estimator._heads.metrics import Metric

_Pair = tuple[tf.Tensor, tf.Tensor]
_Weights = TensorLike | None


def indicator_labels_mean(labels: TensorLike, weights: _Weights = None, name: str | None = None) -> _Pair:
    """The weighted mean of the labels."""
    return _ops(Metric("mean", "scores"), None, labels, weights, name)


def predictions_mean(predictions: TensorLike, weights: _Weights = None, name: str | None = None) -> _Pair:
    """The weighted mean of the predictions."""
    return _ops(Metric("mean", "scores"), None, predictions, weights, name)


def accuracy_baseline(labels_mean: _Pair) -> _Pair:
    """The accuracy of always guessing the commoner label."""
    value, update = (tf.maximum(mean, 1 - mean) for mean in labels_mean)
    return value, update


def auc(
    labels: TensorLike, predictions: TensorLike, weights: _Weights = None, curve: str = "ROC", name: str | None = None
) -> _Pair:
    """The area under the `ROC` or the `PR` curve."""
    return tf.compat.v1.metrics.auc(labels, tf.cast(predictions, tf.float32), weights, curve=curve, name=name)


def accuracy_at_threshold(
    labels: TensorLike, predictions: TensorLike, weights: _Weights, threshold: float, name: str | None = None
) -> _Pair:
    """The accuracy, where a prediction from `threshold` up means 1."""
    return _ops(Metric("accuracy", "scores", threshold), labels, predictions, weights, name)


def precision_at_threshold(
    labels: TensorLike, predictions: TensorLike, weights: _Weights, threshold: float, name: str | None = None
) -> _Pair:
    """The precision, where a prediction above `threshold` means 1."""
    return _ops(Metric("precision", "scores", threshold), labels, predictions, weights, name)


def recall_at_threshold(
    labels: TensorLike, predictions: TensorLike, weights: _Weights, threshold: float, name: str | None = None
) -> _Pair:
    """The recall, where a prediction above `threshold` means 1."""
    return _ops(Metric("recall", "scores", threshold), labels, predictions, weights, name)


def _ops(metric: Metric, labels: TensorLike | None, scores: TensorLike, weights: _Weights, name: str | None) -> _Pair:
    with tf.compat.v1.name_scope(name, metric.kind):
        return metric.as_ops({"labels": labels, "scores": tf.cast(scores, tf.float32), "weights": weights})
