"""tf.contrib.opt's variants of Adam and of momentum, with the variable names of their checkpoints."""

from collections.abc import Iterable

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import TensorLike
from estimator_export._base.tf_private.contrib import CustomAdam, CustomAdamWithOnePower, CustomUpdate
from estimator_export.errors import ConfigError


class _Rows:
    """The rows that a gradient has values for: all of them, unless it is sparse."""

    def __init__(self, gradient: tf.Tensor | tf.IndexedSlices) -> None:
        sparse = isinstance(gradient, tf.IndexedSlices)
        self.indices = gradient.indices if sparse else None
        self.gradient = gradient.values if sparse else gradient

    def of(self, value: object) -> tf.Tensor:
        return tf.convert_to_tensor(value) if self.indices is None else tf.gather(value, self.indices)

    def assign(self, variable: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        return variable.assign(rows) if self.indices is None else v1.scatter_update(variable, self.indices, rows)

    def subtract(self, variable: tf.Variable, rows: tf.Tensor) -> tf.Operation:
        return variable.assign_sub(rows) if self.indices is None else v1.scatter_sub(variable, self.indices, rows)

    def dense_gradient(self, variable: tf.Variable) -> tf.Tensor:
        if self.indices is None:
            return self.gradient
        return tf.math.unsorted_segment_sum(self.gradient, self.indices, tf.shape(variable)[0])


class LazyAdamOptimizer(CustomAdam):
    """Adam in which a sparse gradient changes only its own rows, of the variable and of both moments."""

    def update(self, gradient: TensorLike, variable: tf.Variable) -> tf.Operation:
        if not isinstance(gradient, tf.IndexedSlices):
            return super().update(gradient, variable)
        rows, m, v = _Rows(gradient), self.get_slot(variable, "m"), self.get_slot(variable, "v")
        rate, beta1, beta2, epsilon = _corrected_settings(self, variable)
        mean = _blend(beta1, rows.of(m), rows.gradient)
        square = _blend(beta2, rows.of(v), tf.square(rows.gradient))
        step = rate * mean / (tf.sqrt(square) + epsilon)
        return tf.group(rows.assign(m, mean), rows.assign(v, square), rows.subtract(variable, step))


class NadamOptimizer(CustomAdam):
    """Adam with Nesterov's momentum. A sparse gradient moves only its own rows, while all moments decay."""

    def update(self, gradient: TensorLike, variable: tf.Variable) -> tf.Operation:
        rows, m, v = _Rows(gradient), self.get_slot(variable, "m"), self.get_slot(variable, "v")
        rate, beta1, beta2, epsilon = _corrected_settings(self, variable)
        dense = rows.dense_gradient(variable)
        mean = _blend(beta1, m, dense)
        square = _blend(beta2, v, tf.square(dense))
        step = rate * _blend(beta1, rows.of(mean), rows.gradient) / (tf.sqrt(rows.of(square)) + epsilon)
        return tf.group(m.assign(mean), v.assign(square), rows.subtract(variable, step))


class AdaMaxOptimizer(CustomAdamWithOnePower):
    """Adam that divides by a decaying maximum of the gradient. A sparse gradient changes only its own rows."""

    def __init__(
        self,
        learning_rate: TensorLike = 0.001,
        beta1: TensorLike = 0.9,
        beta2: TensorLike = 0.999,
        epsilon: TensorLike = 1e-8,
        use_locking: bool = False,
        name: str = "AdaMax",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)

    def update(self, gradient: TensorLike, variable: tf.Variable) -> tf.Operation:
        rows, m, v = _Rows(gradient), self.get_slot(variable, "m"), self.get_slot(variable, "v")
        rate, beta1, beta2, epsilon = self.settings(variable.dtype.base_dtype)
        [power] = self.powers(variable.dtype.base_dtype)
        mean = _blend(beta1, rows.of(m), rows.gradient)
        largest = tf.maximum(beta2 * rows.of(v), tf.abs(rows.gradient))
        step = rate / (1 - power) * mean / (largest + epsilon)
        return tf.group(rows.assign(m, mean), rows.assign(v, largest), rows.subtract(variable, step))


class LARSOptimizer(CustomUpdate, v1.train.MomentumOptimizer):
    """Momentum whose rate is scaled, for each variable, by the ratio of its norm to its gradient's.

    A variable gets neither that nor `weight_decay` if its gradient is sparse, or its name holds one of `skip_list`.
    """

    def __init__(
        self,
        learning_rate: TensorLike,
        momentum: float = 0.9,
        weight_decay: float = 0.0001,
        eeta: float = 0.001,
        epsilon: float = 0.0,
        name: str = "LARSOptimizer",
        skip_list: Iterable[str] | None = None,
        use_nesterov: bool = False,
    ) -> None:
        if momentum < 0 or weight_decay < 0:
            raise ConfigError(f"momentum and weight_decay must be 0 or more, got {momentum} and {weight_decay}.")
        super().__init__(learning_rate, momentum, name=name, use_nesterov=use_nesterov)
        self._learning_rate, self._momentum, self._use_nesterov = learning_rate, momentum, use_nesterov
        self._weight_decay, self._eeta, self._epsilon = weight_decay, eeta, epsilon
        self._skip_list = list(skip_list or [])

    def update(self, gradient: TensorLike, variable: tf.Variable) -> tf.Operation:
        if isinstance(gradient, tf.IndexedSlices):
            return super().update(gradient, variable)
        rate, gradient = self.compute_lr(gradient, variable)
        slot = self.get_slot(variable, "momentum")
        velocity = self._momentum * slot + rate * gradient
        step = self._momentum * velocity + rate * gradient if self._use_nesterov else velocity
        return tf.group(slot.assign(velocity), variable.assign_sub(step))

    def compute_lr(self, grad: tf.Tensor, var: tf.Variable) -> tuple[TensorLike, tf.Tensor]:
        """A variable's own rate, and its gradient with the weight decay."""
        rate = self._learning_rate() if callable(self._learning_rate) else self._learning_rate
        if any(part in var.name for part in self._skip_list):
            return rate, grad
        return rate * self._trust(tf.norm(var), tf.norm(grad)), grad + self._weight_decay * var

    def _trust(self, size: tf.Tensor, slope: tf.Tensor) -> tf.Tensor:
        ratio = self._eeta * size / (slope + self._weight_decay * size + self._epsilon)
        return tf.where((size > 0) & (slope > 0), ratio, tf.ones_like(ratio))


def _corrected_settings(adam: CustomAdam, variable: tf.Variable) -> list[tf.Tensor]:
    """Adam's settings, with the rate corrected for moments that start at zero."""
    rate, *others = adam.settings(variable.dtype.base_dtype)
    power1, power2 = adam.powers(variable.dtype.base_dtype)
    return [rate * tf.sqrt(1 - power2) / (1 - power1), *others]


def _blend(share: tf.Tensor, old: object, new: tf.Tensor) -> tf.Tensor:
    return share * old + (1 - share) * new
