"""The internals that tf.contrib and tf.estimator handed on, or built their tables and optimizers on."""

from typing import Any

import tensorflow as tf

# tf.contrib.framework handed on the names of these three.
from tensorflow.python.framework import smart_cond

# tf.contrib.lookup and tf.contrib.summary were these very modules, and have no public successor with their arguments.
from tensorflow.python.ops import lookup_ops, summary_ops_v2

# tf.estimator's export_lib was made of these functions and tables.
from tensorflow.python.saved_model import model_utils

# tf.contrib.tpu's loops, which run on any device.
from tensorflow.python.tpu import training_loop
from tensorflow.python.util import deprecation, nest

__all__ = ["deprecation", "lookup_ops", "model_utils", "nest", "smart_cond", "summary_ops_v2", "training_loop"]


class SharedHashTable(lookup_ops.HashTable):
    """tf.contrib.lookup's `HashTable`. Tables of one `shared_name` are one table."""

    def __init__(
        self,
        initializer: lookup_ops.TableInitializerBase,
        default_value: object,
        shared_name: str | None = None,
        name: str | None = None,
    ) -> None:
        self._chosen_name = shared_name
        super().__init__(initializer, default_value, name)

    def _create_resource(self) -> tf.Tensor:
        self._shared_name: str = self._chosen_name or self._shared_name
        return super()._create_resource()


class CustomUpdate:
    """Ahead of a 1.x optimizer among a class's bases, this sends the update of every variable through `update`."""

    def update(self, gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable) -> tf.Operation:
        """The op that applies a tensor, or `IndexedSlices` with no repeated index. Here it is the optimizer's own."""
        optimizer: Any = super()
        sparse = isinstance(gradient, tf.IndexedSlices)
        if not hasattr(variable, "handle"):
            apply = optimizer._apply_sparse if sparse else optimizer._apply_dense
            return apply(gradient, variable)
        if sparse:
            return optimizer._resource_apply_sparse(gradient.values, variable, gradient.indices)
        return optimizer._resource_apply_dense(gradient, variable)

    def _apply_dense(self, grad: tf.Tensor | tf.IndexedSlices, var: tf.Variable) -> tf.Operation:
        return self.update(grad, var)

    _apply_sparse = _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor) -> tf.Operation:
        return self.update(tf.IndexedSlices(grad, indices), var)


class CustomAdam(CustomUpdate, tf.compat.v1.train.AdamOptimizer):
    """The state of Adam, for its variants."""

    def settings(self, dtype: tf.DType) -> list[tf.Tensor]:
        """The learning rate, beta1, beta2 and epsilon."""
        return [tf.cast(value, dtype) for value in (self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)]

    def powers(self, dtype: tf.DType) -> list[tf.Tensor]:
        """The betas, to the power of the number of this step."""
        return [tf.cast(power, dtype) for power in self._get_beta_accumulators() if power is not None]


class CustomAdamWithOnePower(CustomAdam):
    """The same, without the variable `beta2_power`."""

    def _create_non_slot_variable(
        self, initial_value: object, name: str, colocate_with: tf.Variable
    ) -> tf.Variable | None:
        return super()._create_non_slot_variable(initial_value, name, colocate_with) if name == "beta1_power" else None

    def _finish(self, update_ops: list[tf.Operation], name_scope: str) -> tf.Operation:
        power, _ = self._get_beta_accumulators()
        with tf.control_dependencies(update_ops):
            return tf.group(power.assign(power * self._beta1_t), name=name_scope)


def learning_rate_of(optimizer: tf.compat.v1.train.Optimizer) -> object:
    """What one of TensorFlow's own 1.x optimizers was given as its rate. For another it may be `None`."""
    return getattr(optimizer, "_lr", getattr(optimizer, "_learning_rate", None))
