"""The heads of `tf.contrib.estimator` and of the 1.x canned models: the same heads behind the 1.x interface.

That interface has `create_loss`, reports `tf.compat.v1.metrics`, and runs the graph's `UPDATE_OPS` with each step.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, FeatureColumn, Optimizer, Tensors, WeightColumn
from estimator_export.estimator._heads import base, checks, classification, regression, steps
from estimator_export.estimator._heads.base import LossSpec, TensorDict
from estimator_export.estimator._heads.keys import MetricKeys, PredictionKeys
from estimator_export.estimator._heads.multi import NOT_CALLED, Group
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec

v1 = tf.compat.v1
_SUM = v1.losses.Reduction.SUM
_MEAN = v1.losses.Reduction.SUM_OVER_BATCH_SIZE


class _Head:
    """The 1.x interface. A subclass also has `name` and `logits_dimension`, and one of the two ways to a spec."""

    def create_estimator_spec(
        self,
        features: Mapping[str, Feature],
        mode: str,
        logits: tf.Tensor,
        labels: tf.Tensor | None = None,
        optimizer: object = None,
        train_op_fn: Callable[[tf.Tensor], tf.Operation] | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns for these logits. The arguments are `Head.create_estimator_spec`'s."""
        spec = self._create_tpu_estimator_spec(
            features, mode, logits, labels, optimizer, train_op_fn, regularization_losses
        )
        return spec.as_estimator_spec()

    def _create_tpu_estimator_spec(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must implement create_estimator_spec.")

    def create_loss(self, features: Mapping[str, Feature], mode: str, logits: tf.Tensor, labels: tf.Tensor) -> LossSpec:
        """The loss and its ingredients."""
        raise NotImplementedError(f"{type(self).__name__} must implement create_loss.")


class _Single(_Head):
    def __init__(self, head: base.SingleHead) -> None:
        checks.refuse_overrides(self, {"_eval_metric_ops": "create_estimator_spec", "_label_ids": "create_loss"})
        self._head = head
        self.name = head.name
        self.logits_dimension = head.logits_dimension
        self.loss_reduction = steps.reduction_of(head.loss_reduction)

    def create_loss(self, features: Mapping[str, Feature], mode: str, logits: tf.Tensor, labels: tf.Tensor) -> LossSpec:
        parts = self._head._loss_spec(features, logits, labels)
        v1.losses.add_loss(parts.training_loss)
        return parts

    def _create_tpu_estimator_spec(
        self,
        features: Tensors,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Optimizer | None = None,
        train_op_fn: Callable[[tf.Tensor], tf.Operation] | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> TPUEstimatorSpec:
        base.check_mode(mode)
        head, penalties = self._head, regularization_losses
        with v1.name_scope(self.name, "head"):  # Adam's state is saved under this scope.
            predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                signatures = head._signatures(logits, predictions, features)
                return TPUEstimatorSpec(mode, predictions, export_outputs=signatures)
            parts = self.create_loss(features, mode, logits, labels)
            penalties = [tf.add_n(penalties)] if penalties else []
            loss = tf.add_n([parts.training_loss, *penalties])
            if mode == ModeKeys.EVAL:
                observed = head._observed(predictions, parts, penalties)
                metrics = {key: metric.as_ops(observed) for key, metric in head._metric_table(penalties).items()}
                return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=(lambda: metrics, {}))
            step = _train_op(loss, self.loss_reduction, optimizer, train_op_fn)
            shown = base.loss_summaries(loss, penalties)
            if self.loss_reduction == _SUM:
                total_weight = tf.reduce_sum(parts.weights * tf.ones_like(parts.unreduced_loss))
                shown[MetricKeys.LOSS_MEAN] = parts.training_loss / total_weight
        base.summarize({head._summary_key(key): value for key, value in shown.items()})
        return TPUEstimatorSpec(mode, predictions, loss, step)

    def _predictions(self, logits: tf.Tensor) -> TensorDict:
        if isinstance(self._head, regression.RegressionHead):  # In 1.x, its tensors had no scope of their own.
            return self._head._predict(checks.checked_logits(logits, self.logits_dimension))
        return self._head.predictions(logits)


class _Multi(_Head):
    def __init__(self, group: Group) -> None:
        checks.refuse_overrides(self, NOT_CALLED)
        self._group = group
        self.name = group.name
        self.logits_dimension = group.width
        self.loss_reduction = getattr(group.heads[-1], "loss_reduction", _MEAN)

    def create_loss(self, features: Mapping[str, Feature], mode: str, logits: tf.Tensor, labels: tf.Tensor) -> LossSpec:
        group = self._group
        each = {head.name: head.create_loss(features, mode, *own) for head, *own in group.split(logits, labels)}
        weights = dict(zip(each, group.weights, strict=True))
        return LossSpec(
            group.total(parts.training_loss for parts in each.values()),
            {name: parts.unreduced_loss * weights[name] for name, parts in each.items()},
            {name: tf.multiply(parts.weights, float(weights[name])) for name, parts in each.items()},
            {name: parts.processed_labels for name, parts in each.items()},
        )

    def _create_tpu_estimator_spec(
        self,
        features: Tensors,
        mode: str,
        logits: Any,
        labels: Any = None,
        optimizer: Optimizer | None = None,
        train_op_fn: Callable[[tf.Tensor], tf.Operation] | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> TPUEstimatorSpec:
        group = self._group
        specs = [
            head.create_estimator_spec(features, mode, *own, train_op_fn=lambda loss: tf.no_op())
            for head, *own in group.split(logits, labels)
        ]
        predictions = group.predictions(spec.predictions for spec in specs)
        if mode == ModeKeys.PREDICT:
            signatures = group.signatures([spec.export_outputs for spec in specs])
            return TPUEstimatorSpec(mode, predictions, export_outputs=signatures)
        loss = base.regularized(group.total(spec.loss for spec in specs), regularization_losses)
        if mode == ModeKeys.TRAIN:
            base.summarize({MetricKeys.LOSS: loss})
            step = _train_op(loss, self.loss_reduction, optimizer, train_op_fn)
            return TPUEstimatorSpec(mode, predictions, loss, step)
        metrics = {}
        for head, spec in zip(group.heads, specs, strict=True):
            metrics.update({f"{MetricKeys.LOSS}/{head.name}": v1.metrics.mean(spec.loss), **spec.eval_metric_ops})
        return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=(lambda: metrics, {}))


class _MultiClass(classification.MultiClassHead):
    _class_ids_name = "ExpandDims_2"


class _MultiLabel(classification.MultiLabelHead):
    def _predict(self, logits: tf.Tensor) -> TensorDict:
        return {key: value for key, value in super()._predict(logits).items() if key != PredictionKeys.CLASSES}


def _train_op(loss: tf.Tensor, loss_reduction: str, optimizer: Any, train_op_fn: Any) -> tf.Operation:
    variables = v1.trainable_variables() if hasattr(optimizer, "get_updates") else None
    step = steps.train_op(loss, loss_reduction, optimizer, variables, train_op_fn, None)
    updates = v1.get_collection(v1.GraphKeys.UPDATE_OPS)  # Read last, since `train_op_fn` may add to them.
    return steps.with_updates(step, updates)


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `MultiClassHead`."""
    return _Single(_MultiClass(n_classes, weight_column, label_vocabulary, loss_reduction, loss_fn, name))


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `BinaryClassHead`."""
    head = classification.BinaryClassHead(weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, name)
    return _Single(head)


def multi_label_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `MultiLabelHead`, which has no `classes` among its predictions."""
    chosen = classes_for_class_based_metrics
    head = _MultiLabel(n_classes, weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, chosen, name)
    return _Single(head)


def regression_head(
    weight_column: FeatureColumn | None = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    inverse_link_fn: Any = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `RegressionHead`."""
    head = regression.RegressionHead(label_dimension, weight_column, loss_reduction, loss_fn, inverse_link_fn, name)
    return _Single(head)


def poisson_regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> Any:
    """The 1.x form of `PoissonRegressionHead`."""
    head = regression.PoissonRegressionHead(label_dimension, weight_column, loss_reduction, compute_full_loss, name)
    return _Single(head)


def logistic_regression_head(
    weight_column: WeightColumn = None, loss_reduction: str = _MEAN, name: str | None = None
) -> Any:
    """The 1.x form of `LogisticRegressionHead`."""
    return _Single(regression.LogisticRegressionHead(weight_column, loss_reduction, name))


def multi_head(heads: Sequence[Any], head_weights: Sequence[float] | None = None) -> Any:
    """The 1.x form of `MultiHead`."""
    return _Multi(Group(heads, head_weights))


def _summing(head_fn: Callable[..., Any]) -> Callable[..., Any]:
    """`head_fn` with `SUM` as its default reduction."""

    @functools.wraps(head_fn)
    def summing(*args: Any, **kwargs: Any) -> Any:
        given = {"loss_reduction": _SUM, **inspect.signature(head_fn).bind(*args, **kwargs).arguments}
        return head_fn(**given)

    return summing


# Programs import these from tf.estimator's private `canned.head`.
_multi_class_head_with_softmax_cross_entropy_loss = _summing(multi_class_head)
_binary_logistic_head_with_sigmoid_cross_entropy_loss = _summing(binary_classification_head)
_regression_head = _summing(regression_head)


def _binary_logistic_or_multi_class_head(
    n_classes: int, weight_column: WeightColumn, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> Any:
    if n_classes == 2:
        return binary_classification_head(weight_column, None, label_vocabulary, loss_reduction)
    return multi_class_head(n_classes, weight_column, label_vocabulary, loss_reduction)
