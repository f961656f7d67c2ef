"""tf.contrib.opt's optimizers that shrink the weights apart from the gradient step."""

from collections.abc import Iterable, Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import TensorLike
from estimator_export._base.tf_private.contrib import CustomUpdate


class DecoupledWeightDecayExtension(CustomUpdate):
    """Takes `weight_decay` times a variable off it before each update, whatever the learning rate is.

    List it ahead of a 1.x optimizer among a class's bases. A sparse gradient shrinks only its own rows.
    """

    def __init__(self, weight_decay: TensorLike, *args: object, **kwargs: object) -> None:
        super().__init__(*args, **kwargs)
        self._weight_decay = weight_decay
        self._decayed: set[str] = set()  # By name. Empty means all.
        self._given_to_minimize: Iterable[tf.Variable] | None = None

    def minimize(
        self,
        loss: tf.Tensor,
        global_step: TensorLike | None = None,
        var_list: Sequence[tf.Variable] | None = None,
        gate_gradients: int = v1.train.Optimizer.GATE_OP,
        aggregation_method: int | None = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: TensorLike | None = None,
        decay_var_list: Iterable[tf.Variable] | None = None,
    ) -> tf.Operation:
        """As the optimizer's own. `decay_var_list` holds the variables to shrink, by default all."""
        self._given_to_minimize = decay_var_list
        try:
            return super().minimize(  # type: ignore[misc]
                loss,
                global_step=global_step,
                var_list=var_list,
                gate_gradients=gate_gradients,
                aggregation_method=aggregation_method,
                colocate_gradients_with_ops=colocate_gradients_with_ops,
                name=name,
                grad_loss=grad_loss,
            )
        finally:
            self._given_to_minimize = None

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[tf.Tensor, tf.Variable]],
        global_step: TensorLike | None = None,
        name: str | None = None,
        decay_var_list: Sequence[tf.Variable] | None = None,
    ) -> tf.Operation:
        """As the optimizer's own. `decay_var_list` holds the variables to shrink, by default all."""
        self._decayed = {variable.name for variable in decay_var_list or self._given_to_minimize or []}
        return super().apply_gradients(grads_and_vars, global_step=global_step, name=name)  # type: ignore[misc]

    def update(self, gradient: TensorLike, variable: tf.Variable) -> tf.Operation:
        if self._decayed and variable.name not in self._decayed:
            return super().update(gradient, variable)
        decay = self._weight_decay() if callable(self._weight_decay) else self._weight_decay
        if isinstance(gradient, tf.IndexedSlices):
            shrunk = v1.scatter_sub(variable, gradient.indices, decay * tf.gather(variable, gradient.indices))
        else:
            shrunk = variable.assign_sub(decay * variable)
        with tf.control_dependencies([shrunk]):
            return super().update(gradient, variable)


def extend_with_decoupled_weight_decay(base_optimizer: type) -> type:
    """A subclass of a 1.x optimizer whose first argument is `weight_decay`."""
    return type("OptimizerWithDecoupledWeightDecay", (DecoupledWeightDecayExtension, base_optimizer), {})


class AdamWOptimizer(DecoupledWeightDecayExtension, v1.train.AdamOptimizer):
    """Adam with decoupled weight decay."""

    def __init__(
        self,
        weight_decay: TensorLike,
        learning_rate: TensorLike = 0.001,
        beta1: TensorLike = 0.9,
        beta2: TensorLike = 0.999,
        epsilon: TensorLike = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(weight_decay, learning_rate, beta1, beta2, epsilon, use_locking, name)


class MomentumWOptimizer(DecoupledWeightDecayExtension, v1.train.MomentumOptimizer):
    """Momentum with decoupled weight decay."""

    def __init__(
        self,
        weight_decay: TensorLike,
        learning_rate: TensorLike,
        momentum: TensorLike,
        use_locking: bool = False,
        name: str = "MomentumW",
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(weight_decay, learning_rate, momentum, use_locking, name, use_nesterov)
