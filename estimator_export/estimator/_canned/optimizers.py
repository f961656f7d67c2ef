"""A canned model's `optimizer` argument: a name, an optimizer, or a function that makes one."""

import functools
from collections.abc import Callable

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import Optimizer, OptimizerLike
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common import keras_support, optimizer_loans

v1 = tf.compat.v1

# Each name's class in tf.compat.v1.train and in Keras's optimizers.legacy.
_CLASSES = {
    "Adagrad": ("AdagradOptimizer", "Adagrad"),
    "Adam": ("AdamOptimizer", "Adam"),
    "Ftrl": ("FtrlOptimizer", "Ftrl"),
    "RMSProp": ("RMSPropOptimizer", "RMSprop"),
    "SGD": ("GradientDescentOptimizer", "SGD"),
}


def factory(optimizer: OptimizerLike, role: str, rate: float | None, *, keras: bool) -> Callable[[], Optimizer]:
    """Checks the argument, and returns a function that gives the optimizer for the current graph.

    Args:
        optimizer: what the user gave.
        role: the argument's name.
        rate: the learning rate of an optimizer given by name; `None` for Keras's default.
        keras: whether a name means a Keras optimizer or a 1.x one.
    """
    if isinstance(optimizer, str):
        if optimizer not in _CLASSES:
            raise ConfigError(f"{role} must be one of {list(_CLASSES)} or an optimizer, got {optimizer!r}.")
        return functools.partial(_named, optimizer, rate, keras)
    if callable(optimizer):
        return lambda: _checked(optimizer(), f"The result of {role}()")
    if keras_support.package_of(type(optimizer)) and hasattr(optimizer, "apply_gradients"):
        if keras_support.is_graph_optimizer(optimizer):
            return functools.partial(_lent, optimizer)
        keras_support.unused_copy(optimizer, role)  # Refuses now what could not be converted later.
        return functools.partial(_converted, optimizer, role)
    _checked(optimizer, role)
    return lambda: optimizer


def _lent(optimizer: Optimizer) -> Optimizer:
    optimizer_loans.lend(optimizer)
    return optimizer


def _converted(optimizer: Optimizer, role: str) -> Optimizer:
    with tf_private.eager_mode():  # Its rate is an eager variable.
        return keras_support.unused_copy(optimizer, role)


def _named(name: str, rate: float | None, keras: bool) -> Optimizer:
    in_1x, in_keras = _CLASSES[name]
    kind = getattr(keras_support.keras2().optimizers.legacy, in_keras) if keras else getattr(v1.train, in_1x)
    return kind() if rate is None else kind(learning_rate=rate)


def _checked(optimizer: Optimizer, role: str) -> Optimizer:
    keras_support.refuse_eager_optimizer(optimizer, role)
    if not (isinstance(optimizer, v1.train.Optimizer) or keras_support.is_graph_optimizer(optimizer)):
        raise ConfigTypeError(
            f"{role} must be a tf_keras.optimizers.legacy or tf.compat.v1.train optimizer, "
            f"got {type(optimizer).__name__}."
        )
    return optimizer
