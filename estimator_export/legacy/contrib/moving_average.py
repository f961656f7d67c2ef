"""tf.contrib.opt's `MovingAverageOptimizer`."""

from collections.abc import Hashable, Iterable
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import Optimizer, TensorLike
from estimator_export.errors import ConfigError, Error


class _NotAppliedError(Error, RuntimeError):
    """The averages do not exist yet."""


class MovingAverageOptimizer(v1.train.Optimizer):
    """Trains with `opt`, and keeps an average of each trained variable in `<name>/ExponentialMovingAverage`.

    Without `sequential_update`, an average may take in the value from before the step or from after it.
    """

    def __init__(
        self,
        opt: Optimizer,
        average_decay: TensorLike = 0.9999,
        num_updates: TensorLike | None = None,
        sequential_update: bool = True,
    ) -> None:
        super().__init__(use_locking=False, name="MovingAverage")
        self._optimizer = opt
        self._ema = v1.train.ExponentialMovingAverage(average_decay, num_updates)
        self._sequential_update = sequential_update
        self._partners: dict[Hashable, tf.Variable] = {}  # Of each variable its average, and the reverse.

    def compute_gradients(self, *args: object, **kwargs: object) -> list[tuple[tf.Tensor, tf.Variable]]:
        """The inner optimizer's gradients."""
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[tf.Tensor, tf.Variable]],
        global_step: TensorLike | None = None,
        name: str | None = None,
    ) -> tf.Operation:
        """One step of the inner optimizer, and of the averages."""
        pairs = list(grads_and_vars)
        step = self._optimizer.apply_gradients(pairs, global_step=global_step, name=name)
        trained = [variable for gradient, variable in pairs if gradient is not None]
        with tf.control_dependencies([step] if self._sequential_update else []):
            averaging = self._ema.apply(trained)
        for variable in trained:
            average = self._ema.average(variable)
            self._partners |= {variable.ref(): average, average.ref(): variable}
        return tf.group(step, averaging, name="train_with_avg")

    def swapping_saver(
        self, var_list: Any = None, name: str = "swapping_saver", **kwargs: object
    ) -> tf.compat.v1.train.Saver:
        """A `Saver` that writes each average under its variable's name, and the reverse. Use it for training only."""
        if not self._partners:
            raise _NotAppliedError("There are no averages to save yet. Call minimize or apply_gradients first.")
        named = v1.global_variables() if var_list is None else var_list
        if not isinstance(named, dict):
            named = tf_private.by_checkpoint_name(named)
        named = {key: list(value) if _is_partitioned(value) else value for key, value in named.items()}
        saved = {variable.ref() for variable in tf.nest.flatten(named) if isinstance(variable, tf.Variable)}

        def swapped(variable: tf.Variable) -> tf.Variable:
            partner = self._partners.get(variable.ref(), variable) if isinstance(variable, tf.Variable) else variable
            if partner is not variable and partner.ref() not in saved:
                raise ConfigError(f"var_list has {variable.op.name}, so it also needs {partner.op.name}.")
            return partner

        return v1.train.Saver(tf.nest.map_structure(swapped, named), name=name, **kwargs)


def _is_partitioned(value: object) -> bool:
    return isinstance(value, Iterable) and not tf.is_tensor(value)
