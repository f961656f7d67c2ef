"""From a loss to a training step, with a 1.x or a Keras optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Optimizer
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common import keras_support

v1 = tf.compat.v1

SUM = "sum"
SUM_OVER_BATCH_SIZE = "sum_over_batch_size"
_REDUCTIONS = {
    SUM: v1.losses.Reduction.SUM,
    SUM_OVER_BATCH_SIZE: v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    "auto": v1.losses.Reduction.SUM_OVER_BATCH_SIZE,
    **{name: name for name in v1.losses.Reduction.all() if name != v1.losses.Reduction.NONE},
}


def reduction_of(loss_reduction: str) -> str:
    """The 1.x name of a `Reduction` of either API."""
    if loss_reduction not in list(_REDUCTIONS):
        raise ConfigError(f"loss_reduction must be one of {list(_REDUCTIONS)}, got {loss_reduction!r}.")
    return _REDUCTIONS[loss_reduction]


def minimize(
    optimizer: Any,
    loss: tf.Tensor,
    variables: Sequence[tf.Variable] | None,
    loss_reduction: str,
    global_step: tf.Variable | None = None,
) -> tf.Operation:
    """One step of `optimizer`. A 1.x optimizer advances `global_step`; a Keras one advances its own `iterations`."""
    if not keras_support.is_graph_optimizer(optimizer):
        keras_support.refuse_eager_optimizer(optimizer, "optimizer")
        if not hasattr(optimizer, "minimize"):
            raise ConfigTypeError(f"optimizer must be an optimizer object, got {type(optimizer).__name__}.")
        # A subclass need not take the argument that tf.estimator did not give it.
        given = {"global_step": global_step, "var_list": variables}
        return optimizer.minimize(loss, **{name: value for name, value in given.items() if value is not None})
    if not isinstance(variables, list | tuple):
        raise ConfigError(
            f"A Keras optimizer needs trainable_variables as a list, got {type(variables).__name__}. "
            "Pass the model's trainable_variables."
        )
    # Replicas' gradients are added up. A 1.x optimizer makes this correction itself.
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    if replicas > 1 and reduction_of(loss_reduction) != v1.losses.Reduction.SUM:
        loss /= replicas
    return optimizer.get_updates(loss, variables)[0]


def train_op(
    loss: tf.Tensor,
    loss_reduction: str,
    optimizer: Optimizer | None,
    variables: Sequence[tf.Variable] | None,
    train_op_fn: Callable[[tf.Tensor], object] | None,
    update_ops: Sequence[tf.Operation] | None,
) -> tf.Operation:
    """The step that `optimizer` or `train_op_fn` makes, together with `update_ops`."""
    if (optimizer is None) == (train_op_fn is None):
        given = "neither" if optimizer is None else "both"
        raise ConfigError(f"To train, a head needs either optimizer or train_op_fn, got {given}.")
    if update_ops is not None and not isinstance(update_ops, list | tuple):
        raise ConfigTypeError(f"update_ops must be a list, got {type(update_ops).__name__}.")
    if train_op_fn is None:
        step = minimize(optimizer, loss, variables, loss_reduction, v1.train.get_global_step())
    else:
        step = train_op_fn(loss)
    return with_updates(step, update_ops)


def with_updates(step: tf.Operation, update_ops: Sequence[tf.Operation] | None) -> tf.Operation:
    """One op that runs `step` and `update_ops`."""
    return tf.group(step, *update_ops) if update_ops else step
