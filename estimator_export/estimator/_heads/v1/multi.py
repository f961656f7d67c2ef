"""Several 1.x heads as one."""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, Optimizer, Tensors
from estimator_export.estimator._heads import base, checks
from estimator_export.estimator._heads.base import LossSpec, TrainOpFn
from estimator_export.estimator._heads.keys import MetricKeys
from estimator_export.estimator._heads.multi import NOT_CALLED, Group
from estimator_export.estimator._heads.v1.interface import _Head, _train_op
from estimator_export.estimator._specs.estimator_spec import MetricOps, ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec

v1 = tf.compat.v1


class _Multi(_Head):
    def __init__(self, group: Group) -> None:
        checks.refuse_overrides(self, NOT_CALLED)
        self._group = group
        self.name = group.name
        self.logits_dimension = group.width
        self.loss_reduction = getattr(group.heads[-1], "loss_reduction", v1.losses.Reduction.SUM_OVER_BATCH_SIZE)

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
        logits: Tensors,
        labels: Tensors | None = None,
        optimizer: Optimizer | None = None,
        train_op_fn: TrainOpFn | None = None,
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
        metrics: MetricOps = {}
        for head, spec in zip(group.heads, specs, strict=True):
            metrics[f"{MetricKeys.LOSS}/{head.name}"] = v1.metrics.mean(spec.loss)
            metrics.update(spec.eval_metric_ops)
        return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=(lambda: metrics, {}))
