"""The canned networks as functions, for a `model_fn` that has its own head or loss."""

from collections.abc import Callable, Iterable
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.estimator._canned.networks import Deep, Linear
from estimator_export.estimator._common.arguments import argument_names
from estimator_export.estimator._heads.checks import count
from estimator_export.estimator._specs.estimator_spec import ModeKeys

v1 = tf.compat.v1


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Iterable[Any],
    activation_fn: Any,
    dropout: float | None,
    input_layer_partitioner: Any,
    batch_norm: bool,
) -> Callable[[Any, str], tf.Tensor]:
    """A function from `(features, mode)` to `units` logits. The other arguments are the 1.x `DNNClassifier`'s.

    Batch normalization puts its updates in `UPDATE_OPS`.
    """
    network, units = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm), count(units, "units", 1)

    def dnn_logit_fn(features: Any, mode: str) -> tf.Tensor:
        built = network.build(features, units, mode == ModeKeys.TRAIN, input_partitioner=input_layer_partitioner)
        for update in built.updates:
            v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
        return built.logits

    return dnn_logit_fn


def linear_logit_fn_builder(
    units: int, feature_columns: Iterable[Any], sparse_combiner: str = "sum"
) -> Callable[[Any], tf.Tensor]:
    """A function from `features` to `units` logits. The other arguments are `LinearClassifier`'s."""
    network, units = Linear(feature_columns, sparse_combiner), count(units, "units", 1)
    return lambda features: network.build(features, units, training=False).logits


def call_logit_fn(logit_fn: Callable[..., Any], features: Any, mode: str, params: Any, config: Any) -> Any:
    """Calls `logit_fn` with `features` and those of the other arguments that it names."""
    offered = {"mode": mode, "params": params, "config": config}
    logits = logit_fn(
        features=features, **{name: offered[name] for name in argument_names(logit_fn) if name in offered}
    )
    named = logits if isinstance(logits, dict) else {"": logits}
    if not all(isinstance(name, str) and isinstance(value, tf.Tensor) for name, value in named.items()):
        raise ConfigError(f"logit_fn must return a tensor or a dict of tensors by name, got {type(logits).__name__}.")
    return logits
