"""The 1.x heads with one objective, under the names and with the arguments that subclasses know."""

from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike, WeightColumn
from estimator_export.estimator._heads import base, checks, classification, regression
from estimator_export.estimator._heads.base import TensorDict
from estimator_export.estimator._heads.keys import PredictionKeys
from estimator_export.estimator._heads.v1.interface import _Single
from estimator_export.estimator._specs.estimator_spec import MetricOps

_SUM = tf.compat.v1.losses.Reduction.SUM


class _BinaryLogisticHeadWithSigmoidCrossEntropyLoss(_Single):
    _metric_inputs = (PredictionKeys.LOGITS, PredictionKeys.LOGISTIC, PredictionKeys.CLASS_IDS)

    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self._weight_column = weight_column
        self._thresholds = () if thresholds is None else tuple(thresholds)
        self._label_vocabulary = label_vocabulary
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    def _stock(self) -> base.SingleHead:
        return classification.BinaryClassHead(
            self._weight_column, self._thresholds, self._label_vocabulary, _SUM, self._loss_fn, self._name
        )

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        logits: tf.Tensor,
        logistic: tf.Tensor,
        class_ids: tf.Tensor,
        weights: TensorLike,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        predictions = {PredictionKeys.LOGISTIC: logistic, PredictionKeys.CLASS_IDS: class_ids}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _MultiClassHeadWithSoftmaxCrossEntropyLoss(_Single):
    _metric_inputs = (PredictionKeys.CLASS_IDS,)

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self._n_classes = n_classes
        self._weight_column = weight_column
        self._label_vocabulary = label_vocabulary
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name

    def _stock(self) -> "_MultiClass":
        return _MultiClass(
            self._n_classes, self._weight_column, self._label_vocabulary, _SUM, self._loss_fn, self._name
        )

    def _processed_labels(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self._label_ids(checks.dense_labels(labels, logits, 1, classification.ONE_LABEL))

    def _label_ids(self, labels: tf.Tensor) -> tf.Tensor:
        return self._stock()._label_ids(labels, whole=True)

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        class_ids: tf.Tensor,
        weights: TensorLike,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        predictions = {PredictionKeys.CLASS_IDS: class_ids}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _RegressionHeadWithMeanSquaredErrorLoss(_Single):
    _metric_inputs = (PredictionKeys.PREDICTIONS,)

    def __init__(
        self,
        label_dimension: int,
        weight_column: WeightColumn = None,
        loss_reduction: str = _SUM,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        self._logits_dimension = label_dimension
        self._weight_column = weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._inverse_link_fn = inverse_link_fn
        self._name = name

    def _stock(self) -> base.SingleHead:
        return regression.RegressionHead(
            self._logits_dimension, self._weight_column, _SUM, self._loss_fn, self._inverse_link_fn, self._name
        )

    def _predictions(self, logits: tf.Tensor) -> TensorDict:
        # In 1.x, its tensors had no scope of their own.
        return self._stock()._predict(checks.checked_logits(logits, self.logits_dimension))

    def _eval_metric_ops(
        self,
        predicted_value: tf.Tensor,
        labels: tf.Tensor,
        weights: TensorLike,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        predictions = {PredictionKeys.PREDICTIONS: predicted_value}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _MultiLabelHead(_Single):
    _metric_inputs = (PredictionKeys.PROBABILITIES,)

    def __init__(self, head: "_MultiLabel") -> None:
        self._head = head
        self._loss_reduction = head.loss_reduction
        self._name = head.name

    def _stock(self) -> base.SingleHead:
        return self._head

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        probabilities: tf.Tensor,
        weights: TensorLike,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> MetricOps:
        predictions = {PredictionKeys.PROBABILITIES: probabilities}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _MultiClass(classification.MultiClassHead):
    _class_ids_name = "ExpandDims_2"


class _MultiLabel(classification.MultiLabelHead):
    def _predict(self, logits: tf.Tensor) -> TensorDict:
        return {key: value for key, value in super()._predict(logits).items() if key != PredictionKeys.CLASSES}
