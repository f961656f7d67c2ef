"""The canned networks and optimizers as functions, for a `model_fn` of a library's own."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from estimator_export import estimator as api
from estimator_export._base.tensor_types import Activation, FeatureColumn, Optimizer, OptimizerLike, TensorLike, Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator import v1 as api_v1
from estimator_export.estimator._canned import optimizers
from estimator_export.estimator._specs.run_config import RunConfig


def get_optimizer_instance(opt: OptimizerLike, learning_rate: float | None = None) -> Optimizer:
    """The 1.x optimizer that a canned model makes of a name, an instance or a function."""
    return optimizers.factory(opt, "opt", learning_rate, keras=False)()


def get_optimizer_instance_v2(opt: OptimizerLike, learning_rate: float | None = None) -> Optimizer:
    """A Keras optimizer, from its name, from a function that makes it, or as it is."""
    make = optimizers.factory(opt, "optimizer", learning_rate, keras=True)
    return make() if isinstance(opt, str) or callable(opt) else opt


def dnn_model_fn_v2(
    features: Tensors,
    labels: TensorLike,
    mode: str,
    head: api.Head,
    hidden_units: Sequence[int],
    feature_columns: list[FeatureColumn],
    optimizer: OptimizerLike = "Adagrad",
    activation_fn: Activation = tf.nn.relu,
    dropout: float | None = None,
    config: RunConfig | None = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> api.EstimatorSpec:
    """The `model_fn` of the 2.x `DNNEstimator`."""
    options = {"optimizer": optimizer, "activation_fn": activation_fn, "dropout": dropout, "batch_norm": batch_norm}
    model_fn = _model_fn(api.DNNEstimator, use_tpu, head, hidden_units, feature_columns, **options)
    return model_fn(features, labels, mode, config)


def dnn_model_fn(
    features: Tensors,
    labels: TensorLike,
    mode: str,
    head: api.Head,
    hidden_units: Sequence[int],
    feature_columns: Sequence[FeatureColumn],
    optimizer: OptimizerLike = "Adagrad",
    activation_fn: Activation = tf.nn.relu,
    dropout: float | None = None,
    input_layer_partitioner: Callable[..., object] | None = None,
    config: RunConfig | None = None,
    use_tpu: bool = False,
    batch_norm: bool = False,
) -> api.EstimatorSpec:
    """The `model_fn` of the 1.x `DNNEstimator`."""
    options = {"optimizer": optimizer, "activation_fn": activation_fn, "dropout": dropout, "batch_norm": batch_norm}
    options["input_layer_partitioner"] = input_layer_partitioner
    model_fn = _model_fn(api_v1.DNNEstimator, use_tpu, head, hidden_units, feature_columns, **options)
    return model_fn(features, labels, mode, config)


def linear_model_fn_v2(
    features: Tensors,
    labels: TensorLike,
    mode: str,
    head: api.Head,
    feature_columns: Sequence[FeatureColumn],
    optimizer: OptimizerLike,
    config: RunConfig | None,
    sparse_combiner: str = "sum",
) -> api.EstimatorSpec:
    """The `model_fn` of the 2.x `LinearEstimator`."""
    options = {"optimizer": optimizer, "sparse_combiner": sparse_combiner}
    return _model_fn(api.LinearEstimator, False, head, feature_columns, **options)(features, labels, mode, config)


def linear_model_fn(
    features: Tensors,
    labels: TensorLike,
    mode: str,
    head: api.Head,
    feature_columns: Sequence[FeatureColumn],
    optimizer: OptimizerLike,
    partitioner: Callable[..., object] | None,
    config: RunConfig | None,
    sparse_combiner: str = "sum",
) -> api.EstimatorSpec:
    """The `model_fn` of the 1.x `LinearEstimator`."""
    options = {"optimizer": optimizer, "partitioner": partitioner, "sparse_combiner": sparse_combiner}
    return _model_fn(api_v1.LinearEstimator, False, head, feature_columns, **options)(features, labels, mode, config)


def validate_linear_sdca_optimizer_for_linear_classifier(
    feature_columns: Sequence[FeatureColumn], n_classes: int, optimizer: OptimizerLike, sparse_combiner: str
) -> None:
    """Accepts everything. It only ever refused a `LinearSDCA` optimizer, and none can be made here."""


def _model_fn(
    kind: Callable[..., api.Estimator], use_tpu: bool, *args: object, **options: object
) -> Callable[..., api.EstimatorSpec]:
    if use_tpu:
        raise ConfigError("Real TPUs are not supported. Pass use_tpu=False.")
    return kind(*args, model_dir=".", **options).model_fn  # An Estimator touches no file until it is used.
