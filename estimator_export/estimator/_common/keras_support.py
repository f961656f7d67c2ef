"""Finding Keras 2, which can build graphs, and making its optimizers fit for one."""

import copy
from types import ModuleType
from typing import Any

import tensorflow as tf

from estimator_export._base import keras_private
from estimator_export._base.keras_packages import package_of, tf_keras
from estimator_export._base.tensor_types import Optimizer
from estimator_export.errors import ConfigError
from estimator_export.estimator._common import optimizer_loans

SWITCH_TO_KERAS_2 = (
    "start the program with `estimator-export run`, or set TF_USE_LEGACY_KERAS=1 before TensorFlow is imported, "
    "so that tf.keras is Keras 2"
)


def keras2() -> ModuleType:
    """The Keras 2 package: tf_keras, or the `keras` that TensorFlow 2.15 brings. It is imported on first use."""
    bundled = package_of(tf.keras.Model) if tf.__version__.startswith("2.15.") else None
    return bundled if bundled and not _is_version_3(bundled) else tf_keras()


def is_keras3(value: object) -> bool:
    """Whether `value` is an instance of a Keras 3 class."""
    package = package_of(type(value))
    return package is not None and _is_version_3(package)


def is_graph_optimizer(value: object) -> bool:
    """Whether `value` is one of Keras 2's `optimizers.legacy`, the only ones that can add a step to a graph."""
    return hasattr(value, "get_updates") and hasattr(value, "apply_gradients")


def refuse_eager_optimizer(optimizer: object, role: str) -> None:
    """Explains what to write in place of a Keras optimizer that cannot add a step to a graph."""
    package = package_of(type(optimizer))
    if package is None or not isinstance(optimizer, package.optimizers.Optimizer) or is_graph_optimizer(optimizer):
        return
    name = type(optimizer).__name__
    twin = name if hasattr(keras2().optimizers.legacy, name) else "Adam"
    if _is_version_3(package):
        raise ConfigError(
            f"{role} is a Keras 3 optimizer ({name}), which cannot train an Estimator's graph. "
            f"Use tf_keras.optimizers.legacy.{twin}(...), or {SWITCH_TO_KERAS_2}."
        )
    raise ConfigError(
        f"{role} is the {name} of the kind that Keras 2.11 introduced, which cannot train an Estimator's graph. "
        f"Use tf.keras.optimizers.legacy.{twin}(...)."
    )


def unused_copy(optimizer: Any, role: str) -> Optimizer:
    """A legacy optimizer with the settings of a Keras 2 `optimizer` and no variables. Deep-copy it for each graph."""
    if is_graph_optimizer(optimizer):
        optimizer_loans.take_back(optimizer)
        if keras_private.has_made_variables(optimizer):
            return type(optimizer).from_config(optimizer.get_config())
        return copy.deepcopy(optimizer)  # Unlike the config, this keeps a rate that is a function.
    package, name = package_of(type(optimizer)), type(optimizer).__name__
    inner = getattr(optimizer, "inner_optimizer", optimizer)
    has_twin = (
        not _is_version_3(package)
        and type(inner) is getattr(package.optimizers.experimental, type(inner).__name__, None)
        and hasattr(package.optimizers.legacy, type(inner).__name__)
    )
    if not (has_twin and tf.executing_eagerly()):
        refuse_eager_optimizer(optimizer, role)
    if lost := [setting for setting in ("weight_decay", "use_ema") if getattr(inner, setting, None)]:
        raise ConfigError(
            f"{role} sets {lost[0]}, but an Estimator trains with tf.keras.optimizers.legacy.{name}, which lacks it. "
            "Remove that setting."
        )
    return keras_private.as_legacy_optimizer(package, optimizer)


def _is_version_3(package: ModuleType) -> bool:
    return not package.__version__.startswith("2.")
