"""A head's metrics as data, and their two forms: Keras objects in 2.x, `tf.compat.v1.metrics` ops in 1.x.

The forms give slightly different numbers (they interpolate the precision-recall curve differently), so both are kept.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Literal

import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer
from estimator_export.estimator._common.keras_support import keras2

v1 = tf.compat.v1


@dataclasses.dataclass(frozen=True)
class Metric:
    """One metric.

    Attributes:
        kind: what to compute. `majority` is the accuracy of always guessing the commoner of two labels.
        of: the key of the tensor to average, or to compare with the one under `labels`.
        threshold: the probability that divides the two classes.
        column: the one class to look at.
        weighted: whether example weights count.
    """

    kind: Literal["mean", "majority", "accuracy", "precision", "recall", "ROC", "PR"]
    of: str
    threshold: float | None = None
    column: int | None = None
    weighted: bool = True

    def as_keras(self, key: str) -> KerasLayer:
        """A new Keras metric."""
        metrics = keras2().metrics
        name = "".join(char if char.isascii() and (char.isalnum() or char in "./") else "_" for char in key)
        if self.kind in ("mean", "majority"):
            return (metrics.Mean if self.kind == "mean" else _keras_majority())(name=name)
        if self.kind in ("ROC", "PR"):
            return metrics.AUC(curve=self.kind, name=name)
        if self.kind != "accuracy":
            return (metrics.Precision if self.kind == "precision" else metrics.Recall)(self.threshold, name=name)
        if self.threshold is None:
            return metrics.Accuracy(name=name)
        return metrics.BinaryAccuracy(name=name, threshold=self.threshold)

    def update(self, metric: KerasLayer, observed: Mapping[str, object]) -> None:
        """Adds a batch to what `as_keras` gave."""
        *tensors, weights = self._arguments(observed)
        metric.update_state(*tensors, sample_weight=weights)

    def as_ops(self, observed: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        """A 1.x `(value, update_op)` pair."""
        *tensors, weights = self._arguments(observed)
        if self.kind in ("mean", "majority"):
            pair = v1.metrics.mean(*tensors, weights)
            return pair if self.kind == "mean" else tuple(tf.maximum(mean, 1 - mean) for mean in pair)
        if self.kind in ("ROC", "PR"):
            return v1.metrics.auc(*tensors, weights, curve=self.kind)
        if self.threshold is None:
            return getattr(v1.metrics, self.kind)(*tensors, weights)
        labels, scores = tensors
        if self.kind == "accuracy":
            return v1.metrics.accuracy(labels, tf.cast(scores >= self.threshold, tf.float32), weights)
        value, update = getattr(v1.metrics, f"{self.kind}_at_thresholds")(labels, scores, [self.threshold], weights)
        return value[0], update[0]

    def _arguments(self, observed: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
        tensors = [observed[key] for key in ([self.of] if self.kind in ("mean", "majority") else ["labels", self.of])]
        if self.column is not None:
            tensors = [tensor[..., self.column : self.column + 1] for tensor in tensors]
        return [*tensors, observed["weights"] if self.weighted else None]


@functools.cache
def _keras_majority() -> type:
    class Majority(keras2().metrics.Mean):  # type: ignore[misc]
        def result(self) -> tf.Tensor:
            return tf.math.divide_no_nan(tf.maximum(self.total, self.count - self.total), self.count)

    return Majority
