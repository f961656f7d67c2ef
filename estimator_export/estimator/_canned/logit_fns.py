"""The canned networks as functions, for a `model_fn` that has its own head or loss."""

from collections.abc import Callable, Iterable

import tensorflow as tf

from estimator_export._base.tensor_types import Activation, FeatureColumn, Partitioner, Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator._canned.networks import Deep, Linear
from estimator_export.estimator._common.arguments import named_by
from estimator_export.estimator._heads.checks import count
from estimator_export.estimator._specs.estimator_spec import ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig

v1 = tf.compat.v1


def dnn_logit_fn_builder(
    units: int,
    hidden_units: Iterable[int],
    feature_columns: Iterable[FeatureColumn],
    activation_fn: Activation,
    dropout: float | None,
    input_layer_partitioner: Partitioner | None,
    batch_norm: bool,
) -> Callable[[Tensors, str], tf.Tensor]:
    """The 1.x `DNNClassifier`'s network alone. Batch normalization puts its updates in `UPDATE_OPS`.

    Args:
        units: how many logits each example gets.
        hidden_units: as for `v1.DNNClassifier`, like `feature_columns`, `activation_fn`, `dropout`,
            `input_layer_partitioner` and `batch_norm`.

    Returns:
        A function from `(features, mode)` to the logits.

    Examples:
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> logit_fn = ee.estimator.v1.experimental.dnn_logit_fn_builder(3, [8], columns, tf.nn.relu, None, None, False)
        >>> with tf.Graph().as_default():
        ...     print(logit_fn({"km": tf.constant([1.0, 2.0])}, "train").shape)
        (2, 3)
    """
    network, units = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm), count(units, "units", 1)

    def dnn_logit_fn(features: Tensors, mode: str) -> tf.Tensor:
        built = network.build(features, units, mode == ModeKeys.TRAIN, input_partitioner=input_layer_partitioner)
        for update in built.updates:
            v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
        return built.logits

    return dnn_logit_fn


def linear_logit_fn_builder(
    units: int, feature_columns: Iterable[FeatureColumn], sparse_combiner: str = "sum"
) -> Callable[[Tensors], tf.Tensor]:
    """`LinearClassifier`'s network alone.

    Args:
        units: how many logits each example gets.
        feature_columns: as for `LinearClassifier`, like `sparse_combiner`.

    Returns:
        A function from `features` to the logits.

    Examples:
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> logit_fn = ee.estimator.v1.experimental.linear_logit_fn_builder(3, columns)
        >>> with tf.Graph().as_default():
        ...     print(logit_fn({"km": tf.constant([1.0, 2.0])}).shape)
        (2, 3)
    """
    network, units = Linear(feature_columns, sparse_combiner), count(units, "units", 1)
    return lambda features: network.build(features, units, training=False).logits


def call_logit_fn(
    logit_fn: Callable[..., object], features: Tensors, mode: str, params: object, config: RunConfig | None
) -> tf.Tensor:
    """Calls `logit_fn` with `features` and those of the other arguments that it names.

    Args:
        logit_fn: takes `features` and any of `mode`, `params` and `config`.
        features: what the `model_fn` was given, like `mode`, `params` and `config`.

    Returns:
        What `logit_fn` returns, which must be a tensor or a dict of tensors by name.

    Examples:
        >>> def logit_fn(features, params):
        ...     return params["rate"] * features["km"]
        >>> features = {"km": tf.constant([1.5])}
        >>> ee.estimator.experimental.call_logit_fn(logit_fn, features, "eval", {"rate": 2}, None).numpy().tolist()
        [3.0]
    """
    logits = logit_fn(features=features, **named_by(logit_fn, mode=mode, params=params, config=config))
    named = logits if isinstance(logits, dict) else {"": logits}
    if not all(isinstance(name, str) and isinstance(value, tf.Tensor) for name, value in named.items()):
        raise ConfigError(f"logit_fn must return a tensor or a dict of tensors by name, got {type(logits).__name__}.")
    return logits
