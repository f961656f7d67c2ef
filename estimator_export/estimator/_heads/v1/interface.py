"""The 1.x interface of a head, and what those with one objective share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, Optimizer, TensorLike, Tensors
from estimator_export.estimator._heads import base, checks, steps
from estimator_export.estimator._heads.base import LossSpec, TensorDict, TrainOpFn
from estimator_export.estimator._heads.keys import MetricKeys, PredictionKeys
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, MetricOps, ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec

v1 = tf.compat.v1
_SUM = v1.losses.Reduction.SUM
_NONE = v1.losses.Reduction.NONE
_METRIC_ARGUMENTS = {PredictionKeys.PREDICTIONS: "predicted_value"}  # Any other is named like its prediction.


class _Head:
    """The 1.x interface. A subclass also has `name` and `logits_dimension`, and one of the two ways to a spec."""

    def create_estimator_spec(
        self,
        features: Mapping[str, Feature],
        mode: str,
        logits: tf.Tensor,
        labels: tf.Tensor | None = None,
        optimizer: object = None,
        train_op_fn: TrainOpFn | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns for these logits. The arguments are `Head.create_estimator_spec`'s."""
        spec = self._create_tpu_estimator_spec(
            features, mode, logits, labels, optimizer, train_op_fn, regularization_losses
        )
        return spec.as_estimator_spec()

    def _create_tpu_estimator_spec(self, *args: Any, **kwargs: Any) -> TPUEstimatorSpec:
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
    _eval_metric_ops: Callable[..., MetricOps]
    _metric_inputs: tuple[str, ...]
    """The predictions that `_eval_metric_ops` takes."""

    def _stock(self) -> base.SingleHead:
        """The 2.x head for this one's settings as they are now. Its own reduction is not used."""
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
        logits: Tensors,
        labels: Tensors | None = None,
        optimizer: Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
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
                    **{_METRIC_ARGUMENTS.get(key, key): predictions[key] for key in self._metric_inputs},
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
        self,
        predictions: TensorDict,
        labels: tf.Tensor,
        weights: TensorLike,
        losses: tf.Tensor,
        penalty: tf.Tensor | None,
    ) -> MetricOps:
        head = self._stock()
        penalties = [] if penalty is None else [penalty]
        observed = head._observed(predictions, LossSpec(None, losses, weights, labels), penalties)
        return {key: metric.as_ops(observed) for key, metric in head._metric_table(penalties).items()}


def _train_op(
    loss: tf.Tensor, loss_reduction: str, optimizer: Optimizer | None, train_op_fn: TrainOpFn | None
) -> tf.Operation:
    variables = v1.trainable_variables() if hasattr(optimizer, "get_updates") else None
    return _append_update_ops(steps.train_op(loss, loss_reduction, optimizer, variables, train_op_fn, None))


def _append_update_ops(train_op: tf.Operation) -> tf.Operation:
    return steps.with_updates(train_op, v1.get_collection(v1.GraphKeys.UPDATE_OPS))


def _summary_key(head_name: str | None, val: str) -> str:
    return f"{val}/{head_name}" if head_name else val
