"""Functions that wrap an Estimator in one that does a little more. They take the real tf.estimator's too."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.tensors import with_passthrough
from estimator_export._base.tensor_types import Feature, Tensors
from estimator_export._base.tf_private import PredictOutput
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import call_with_named, check_function
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.inputs.receivers import graph_passthrough


def add_metrics(estimator: Estimator, metric_fn: Callable[..., Mapping[str, object]]) -> Estimator:
    """An Estimator, on the same model folder, whose evaluations have more metrics.

    Args:
        estimator: the Estimator to extend.
        metric_fn: takes any of `features`, `labels`, `predictions` and `config`, and returns metrics as
            `EstimatorSpec.eval_metric_ops` holds them. They replace the model's metrics of the same name.

    Returns:
        The new Estimator. The given one is unchanged.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
        >>> model = model.train(input_fn)
        >>> model = ee.estimator.add_metrics(model, lambda features: {"km": tf.compat.v1.metrics.mean(features["km"])})
        >>> float(model.evaluate(input_fn)["km"])
        1.5
    """
    check_function(metric_fn, "metric_fn", optional=["features", "labels", "predictions", "config"])

    def model_fn(features: Tensors, labels: Tensors, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.EVAL:
            return spec
        more = call_with_named(metric_fn, features=features, labels=labels, predictions=spec.predictions, config=config)
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, **more})

    return _with_model_fn(estimator, model_fn)


def forward_features(
    estimator: Estimator,
    keys: str | Iterable[str] | None = None,
    sparse_default_values: Mapping[str, object] | None = None,
) -> Estimator:
    """An Estimator, on the same model folder, that copies features to its predictions and its predict signatures.

    This is how a row's key comes back with its prediction. In an export, a key may also be one of the
    `serving_input_fn`'s `passthrough` fields.

    Args:
        estimator: the Estimator to extend. Its predictions must be a dict.
        keys: the name of a feature, or several. By default, all.
        sparse_default_values: for each sparse feature among them, the value that pads it to a dense tensor.

    Returns:
        The new Estimator. The given one is unchanged.

    Examples:
        >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
        >>> model = model.train(lambda: ({"km": [1.0]}, [3.0]), steps=1)
        >>> model = ee.forward_features(model, "key")
        >>> next(model.predict(lambda: tf.data.Dataset.from_tensors({"km": [1.5], "key": ["a"]})))["key"]
        b'a'
    """
    names: list[Any] = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else list(keys)
    if keys is not None and not all(isinstance(name, str) for name in names):
        raise ConfigTypeError(f"forward_features: keys must be a string or a list of strings, got {keys!r}.")

    def model_fn(features: Tensors, labels: Tensors | None, mode: str, config: RunConfig) -> EstimatorSpec:
        # Taken first, since models often pop the key from their features.
        available = {**graph_passthrough(), **(features if isinstance(features, Mapping) else {})}
        spec = estimator.model_fn(features, labels, mode, config)
        if mode != ModeKeys.PREDICT:
            return spec
        if not isinstance(spec.predictions, dict):
            raise ConfigError("forward_features adds to a dict of predictions, but model_fn gave one tensor.")
        chosen = available if keys is None else names
        forwarded = {name: _dense(name, available, sparse_default_values or {}) for name in chosen}
        outputs = {
            name: PredictOutput(with_passthrough(output.outputs, forwarded, f"signature {name!r}"))
            if isinstance(output, PredictOutput)
            else output
            for name, output in spec.export_outputs.items()
        }
        predictions = with_passthrough(spec.predictions, forwarded, "the model")
        return spec._replace(predictions=predictions, export_outputs=outputs)

    return _with_model_fn(estimator, model_fn)


def unextended(estimator: object) -> Any:
    """The Estimator that `add_metrics` or `forward_features` was first given; any other one as it is."""
    while hasattr(estimator, "_extends"):
        estimator = estimator._extends
    return estimator


def model_behind(estimator: object) -> Any:
    """The object whose method is an Estimator's `model_fn`, as a canned model's is."""
    return getattr(getattr(unextended(estimator), "_model_fn", None), "__self__", None)


def _dense(name: str, features: Mapping[str, Feature], defaults: Mapping[str, object]) -> tf.Tensor:
    if name not in features:
        raise ConfigError(
            f"forward_features: there is no feature {name!r}, only {list(features)}. Return it from input_fn, and "
            f"give the serving_input_fn passthrough=[{name!r}]."
        )
    feature = features[name]
    if isinstance(feature, tf.SparseTensor) and name in defaults:
        return tf.sparse.to_dense(feature, defaults[name])
    if isinstance(feature, tf.SparseTensor | tf.RaggedTensor):
        raise ConfigError(
            f"forward_features: {name!r} must be a dense tensor, got a {type(feature).__name__}. Make it dense, or, if "
            "it is sparse, give its padding in sparse_default_values."
        )
    return tf.convert_to_tensor(feature)


def _with_model_fn(estimator: Any, model_fn: Callable[..., object]) -> Any:
    """A plain Estimator of the same make as `estimator`, ours or the real one."""
    bases = [kind for kind in type(estimator).__mro__ if "export_saved_model" in vars(kind)]
    if not bases:
        raise ConfigTypeError(f"estimator must be an Estimator, got {type(estimator).__name__}.")
    export = getattr(type(estimator), "_export_all_saved_models", None)
    if export is not getattr(bases[-1], "_export_all_saved_models", None):
        raise ConfigError(
            f"{type(estimator).__name__} overrides _export_all_saved_models, which an Estimator wrapped around it "
            "would pass over. Add the metrics or the features in its model_fn instead."
        )
    extended = bases[-1](model_fn, config=estimator.config, warm_start_from=estimator._warm_start_settings)
    extended._call_input_fn = estimator._call_input_fn  # Its input_fns still get the original's params.
    for name in ("_create_and_assert_global_step", "_validate_features_in_predict_input", "latest_checkpoint"):
        setattr(extended, name, getattr(estimator, name))  # A subclass may have overridden them.
    extended._extends = estimator
    return extended
