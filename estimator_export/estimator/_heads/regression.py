"""The regression heads."""

from collections.abc import Callable

import tensorflow as tf

from estimator_export._base.tensor_types import Tensors, WeightColumn
from estimator_export._base.tf_private import ExportOutput, RegressionOutput
from estimator_export.errors import ConfigError
from estimator_export.estimator._heads import checks
from estimator_export.estimator._heads.base import SingleHead, TensorDict
from estimator_export.estimator._heads.keys import MetricKeys, PredictionKeys
from estimator_export.estimator._heads.metrics import Metric
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE


class RegressionHead(SingleHead):
    """One or more numbers, with squared error.

    Args:
        label_dimension: how many numbers each example has.
        weight_column: the feature that weighs each example, or each of its numbers: a name or a `numeric_column`.
        loss_reduction: a `Reduction` other than `NONE`.
        loss_fn: takes `labels`, `logits` and, if it likes, `features`; returns losses shaped like the labels.
        inverse_link_fn: turns logits into predictions. The loss still sees the logits.
        name: the suffix of the metrics' keys.

    Examples:
        >>> head = ee.estimator.RegressionHead()
        >>> float(head.loss(labels=tf.constant([[5.0]]), logits=tf.constant([[3.0]])))
        4.0
    """

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self._loss_width = checks.count(label_dimension, "label_dimension", 1)
        super().__init__(self._loss_width, weight_column, loss_reduction, loss_fn, name)
        self._inverse_link_fn = inverse_link_fn

    def predictions(self, logits: Tensors) -> TensorDict:  # type: ignore[override]
        """`predictions`, and `logits` too if there is an inverse link."""
        return super().predictions(logits)

    def _processed_labels(self, logits: tf.Tensor, labels: Tensors) -> tf.Tensor:
        labels = checks.dense_labels(labels, logits, self._width, " Check label_dimension.")
        if labels.dtype == tf.string:
            raise ConfigError("Regression labels must be numbers, got strings. Use tf.strings.to_number in input_fn.")
        return tf.cast(labels, tf.float32)

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.math.squared_difference(logits, labels)

    def _predict(self, logits: tf.Tensor) -> TensorDict:
        if self._inverse_link_fn:
            return {PredictionKeys.PREDICTIONS: self._inverse_link_fn(logits), PredictionKeys.LOGITS: logits}
        return {PredictionKeys.PREDICTIONS: logits}

    def _own_metrics(self) -> dict[str, Metric]:
        return {
            MetricKeys.PREDICTION_MEAN: Metric("mean", PredictionKeys.PREDICTIONS),
            MetricKeys.LABEL_MEAN: Metric("mean", "labels"),
        }

    def _typed_signatures(self, predictions: TensorDict) -> dict[str, ExportOutput]:
        return {"regression": RegressionOutput(predictions[PredictionKeys.PREDICTIONS])}


class PoissonRegressionHead(RegressionHead):
    """Counts: predicts `exp(logits)`, with the Poisson loss.

    Args:
        label_dimension: how many counts each example has.
        compute_full_loss: whether the loss includes the term that depends on the labels alone.
        weight_column: as for `RegressionHead`, like `loss_reduction` and `name`.

    Examples:
        >>> ee.estimator.PoissonRegressionHead().predictions(tf.constant([[0.0]]))["predictions"].numpy().tolist()
        [[1.0]]
    """

    def __init__(
        self,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        compute_full_loss: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(label_dimension, weight_column, loss_reduction, inverse_link_fn=tf.exp, name=name)
        self._compute_full_loss = compute_full_loss

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self._poisson_loss(labels=labels, logits=logits)

    def _poisson_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.log_poisson_loss(labels, logits, self._compute_full_loss)


class LogisticRegressionHead(RegressionHead):
    """A number from 0 to 1: predicts `sigmoid(logits)`, with cross-entropy.

    Args:
        weight_column: as for `RegressionHead`, like `loss_reduction` and `name`.

    Examples:
        >>> ee.estimator.LogisticRegressionHead().predictions(tf.constant([[0.0]]))["predictions"].numpy().tolist()
        [[0.5]]
    """

    def __init__(
        self, weight_column: WeightColumn = None, loss_reduction: str = SUM_OVER_BATCH_SIZE, name: str | None = None
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, inverse_link_fn=tf.sigmoid, name=name)

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return self._logistic_loss(labels=labels, logits=logits)

    def _logistic_loss(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(checks.in_range(labels, 1), logits)
