"""The heads of `tf.contrib.estimator` and of the 1.x canned models: the same heads behind the 1.x interface.

That interface has `create_loss`, reports `tf.compat.v1.metrics`, and runs the graph's `UPDATE_OPS` with each step.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, Optimizer, Tensors, WeightColumn
from estimator_export.estimator._heads import base, checks, classification, regression, steps
from estimator_export.estimator._heads.base import LossSpec, TensorDict
from estimator_export.estimator._heads.keys import MetricKeys, PredictionKeys
from estimator_export.estimator._heads.multi import NOT_CALLED, Group
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec

v1 = tf.compat.v1
_SUM = v1.losses.Reduction.SUM
_NONE = v1.losses.Reduction.NONE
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
    """A head with one objective, which leaves its work to the 2.x head that `_stock` makes.

    Subclasses that were written for tf.estimator read and set its private attributes, and override or call
    `_eval_metric_ops`, so those keep their names and arguments.
    """

    _name: str | None
    _loss_reduction: str

    def _stock(self) -> base.SingleHead:
        """The 2.x head for this one's settings as they are now. Its own reduction is not used."""
        raise NotImplementedError

    def _eval_metric_ops(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        raise NotImplementedError

    def _metric_arguments(self, predictions: TensorDict) -> TensorDict:
        """Those arguments of `_eval_metric_ops` that are predictions."""
        raise NotImplementedError

    @property
    def name(self) -> str | None:
        """The suffix of this head's metrics and summaries."""
        return self._name

    @property
    def logits_dimension(self) -> int:
        """How many logits the model must give this head for each example."""
        return self._stock().logits_dimension

    @property
    def loss_reduction(self) -> str:
        """How the examples' losses become one number. A subclass that makes its own spec may have `NONE`."""
        return _NONE if self._loss_reduction == _NONE else steps.reduction_of(self._loss_reduction)

    def create_loss(self, features: Mapping[str, Feature], mode: str, logits: tf.Tensor, labels: tf.Tensor) -> LossSpec:
        logits = checks.checked_logits(logits, self.logits_dimension)
        labels = self._processed_labels(logits, labels)
        losses, weights = self._stock()._unweighted_loss_and_weights(logits, labels, features)
        loss = v1.losses.compute_weighted_loss(losses, weights, reduction=self.loss_reduction)
        return LossSpec(loss, losses, weights, labels)

    def _processed_labels(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor:
        return self._stock()._processed_labels(logits, labels)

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
        with v1.name_scope(self.name, "head"):  # Adam's state is saved under this scope.
            predictions = self._predictions(logits)
            if mode == ModeKeys.PREDICT:
                signatures = self._stock()._signatures(logits, predictions, features)
                return TPUEstimatorSpec(mode, predictions, export_outputs=signatures)
            parts = LossSpec(*self.create_loss(features=features, mode=mode, logits=logits, labels=labels))
            penalties = [tf.add_n(regularization_losses)] if regularization_losses else []
            loss = tf.add_n([parts.training_loss, *penalties])
            if mode == ModeKeys.EVAL:
                metrics = self._eval_metric_ops(
                    labels=parts.processed_labels,
                    weights=parts.weights,
                    unreduced_loss=parts.unreduced_loss,
                    regularization_loss=penalties[0] if penalties else None,
                    **self._metric_arguments(predictions),
                )
                return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=(lambda: metrics, {}))
            step = _train_op(loss, self.loss_reduction, optimizer, train_op_fn)
            shown = base.loss_summaries(loss, penalties)
            if self.loss_reduction == _SUM:
                total_weight = tf.reduce_sum(parts.weights * tf.ones_like(parts.unreduced_loss))
                shown[MetricKeys.LOSS_MEAN] = parts.training_loss / total_weight
        base.summarize({_summary_key(self.name, key): value for key, value in shown.items()})
        return TPUEstimatorSpec(mode, predictions, loss, step)

    def _predictions(self, logits: tf.Tensor) -> TensorDict:
        return self._stock().predictions(logits)

    def _metrics(
        self, predictions: TensorDict, labels: tf.Tensor, weights: Any, losses: tf.Tensor, penalty: tf.Tensor | None
    ) -> dict[str, Any]:
        head, penalties = self._stock(), [] if penalty is None else [penalty]
        observed = head._observed(predictions, LossSpec(None, losses, weights, labels), penalties)
        return {key: metric.as_ops(observed) for key, metric in head._metric_table(penalties).items()}


class _BinaryLogisticHeadWithSigmoidCrossEntropyLoss(_Single):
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

    def _metric_arguments(self, predictions: TensorDict) -> TensorDict:
        keys = (PredictionKeys.LOGITS, PredictionKeys.LOGISTIC, PredictionKeys.CLASS_IDS)
        return {key: predictions[key] for key in keys}

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        logits: tf.Tensor,
        logistic: tf.Tensor,
        class_ids: tf.Tensor,
        weights: Any,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> dict[str, Any]:
        predictions = {PredictionKeys.LOGISTIC: logistic, PredictionKeys.CLASS_IDS: class_ids}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _MultiClassHeadWithSoftmaxCrossEntropyLoss(_Single):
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

    def _metric_arguments(self, predictions: TensorDict) -> TensorDict:
        return {"class_ids": predictions[PredictionKeys.CLASS_IDS]}

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        class_ids: tf.Tensor,
        weights: Any,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> dict[str, Any]:
        predictions = {PredictionKeys.CLASS_IDS: class_ids}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _RegressionHeadWithMeanSquaredErrorLoss(_Single):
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

    def _metric_arguments(self, predictions: TensorDict) -> TensorDict:
        return {"predicted_value": predictions[PredictionKeys.PREDICTIONS]}

    def _eval_metric_ops(
        self,
        predicted_value: tf.Tensor,
        labels: tf.Tensor,
        weights: Any,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> dict[str, Any]:
        predictions = {PredictionKeys.PREDICTIONS: predicted_value}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


class _MultiLabelHead(_Single):
    def __init__(self, head: "_MultiLabel") -> None:
        self._head = head
        self._loss_reduction = head.loss_reduction
        self._name = head.name

    def _stock(self) -> base.SingleHead:
        return self._head

    def _metric_arguments(self, predictions: TensorDict) -> TensorDict:
        return {"probabilities": predictions[PredictionKeys.PROBABILITIES]}

    def _eval_metric_ops(
        self,
        labels: tf.Tensor,
        probabilities: tf.Tensor,
        weights: Any,
        unreduced_loss: tf.Tensor,
        regularization_loss: tf.Tensor | None,
    ) -> dict[str, Any]:
        predictions = {PredictionKeys.PROBABILITIES: probabilities}
        return self._metrics(predictions, labels, weights, unreduced_loss, regularization_loss)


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
    return _append_update_ops(steps.train_op(loss, loss_reduction, optimizer, variables, train_op_fn, None))


def _append_update_ops(train_op: tf.Operation) -> tf.Operation:
    return steps.with_updates(train_op, v1.get_collection(v1.GraphKeys.UPDATE_OPS))


def _summary_key(head_name: str | None, val: str) -> str:
    return f"{val}/{head_name}" if head_name else val


def _checked(head: _Single) -> Any:
    """The head, if its settings can work. As in tf.estimator, the functions check them and the classes do not."""
    steps.reduction_of(head.loss_reduction)
    head._stock()
    return head


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `MultiClassHead`."""
    settings = (n_classes, weight_column, label_vocabulary, loss_reduction, loss_fn, name)
    return _checked(_MultiClassHeadWithSoftmaxCrossEntropyLoss(*settings))


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `BinaryClassHead`."""
    settings = (weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, name)
    return _checked(_BinaryLogisticHeadWithSigmoidCrossEntropyLoss(*settings))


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
    return _MultiLabelHead(head)


def regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    inverse_link_fn: Any = None,
    name: str | None = None,
) -> Any:
    """The 1.x form of `RegressionHead`."""
    settings = (label_dimension, weight_column, loss_reduction, loss_fn, inverse_link_fn, name)
    return _checked(_RegressionHeadWithMeanSquaredErrorLoss(*settings))


def poisson_regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> Any:
    """The 1.x form of `PoissonRegressionHead`."""
    head = regression.PoissonRegressionHead(label_dimension, weight_column, loss_reduction, compute_full_loss, name)
    return regression_head(weight_column, label_dimension, loss_reduction, head._example_losses, tf.exp, name)


def logistic_regression_head(
    weight_column: WeightColumn = None, loss_reduction: str = _MEAN, name: str | None = None
) -> Any:
    """The 1.x form of `LogisticRegressionHead`."""
    head = regression.LogisticRegressionHead(weight_column, loss_reduction, name)
    return regression_head(weight_column, 1, loss_reduction, head._example_losses, tf.sigmoid, name)


def multi_head(heads: Sequence[Any], head_weights: Sequence[float] | None = None) -> Any:
    """The 1.x form of `MultiHead`."""
    return _Multi(Group(heads, head_weights))


def _summing(head_fn: Callable[..., Any]) -> Callable[..., Any]:
    """`head_fn` with `SUM` as its default reduction."""

    signature = inspect.signature(head_fn)

    @functools.wraps(head_fn)
    def summing(*args: Any, **kwargs: Any) -> Any:
        return head_fn(**{"loss_reduction": _SUM, **signature.bind(*args, **kwargs).arguments})

    parameters = dict(signature.parameters)
    parameters["loss_reduction"] = parameters["loss_reduction"].replace(default=_SUM)
    summing.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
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
