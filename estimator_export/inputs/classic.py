"""tf.estimator's two builders of a `serving_input_fn`."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.inputs import advice
from estimator_export.inputs.receivers import ServingInputReceiver


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, object], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Makes a `serving_input_fn` whose one input, `examples`, takes serialized `tf.Example` records.

    Args:
        feature_spec: What `tf.io.parse_example` takes.
        default_batch_size: A fixed number of records per request. `None` allows any.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> spec = {"km": tf.io.FixedLenFeature([1], tf.float32)}
        >>> serving_input_fn = ee.estimator.export.build_parsing_serving_input_receiver_fn(spec)
        >>> with tf.Graph().as_default():
        ...     receiver = serving_input_fn()
        >>> list(receiver.receiver_tensors), list(receiver.features)
        (['examples'], ['km'])
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        records = tf.compat.v1.placeholder(tf.string, [default_batch_size], name="input_example_tensor")
        return ServingInputReceiver(tf.io.parse_example(records, feature_spec), {"examples": records})

    return serving_input_receiver_fn


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, tf.Tensor], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Makes a `serving_input_fn` that feeds each feature directly.

    Args:
        features: Tensors (or `tf.TensorSpec`s) that give each feature's dtype and shape. The first axis is the batch.
        default_batch_size: A fixed size for that axis. `None` allows any.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> serving_input_fn = ee.estimator.export.build_raw_serving_input_receiver_fn({"position": tf.zeros([1, 2])})
        >>> with tf.Graph().as_default():
        ...     print(serving_input_fn().receiver_tensors["position"].shape)
        (None, 2)
    """

    def serving_input_receiver_fn() -> ServingInputReceiver:
        if not isinstance(features, Mapping):
            raise ConfigError(f"features must be a dict of tensors, got {advice.kind(features)}.")
        placeholders = {name: _placeholder_like(model, name, default_batch_size) for name, model in features.items()}
        return ServingInputReceiver(placeholders, placeholders)

    return serving_input_receiver_fn


def _placeholder_like(model: tf.Tensor, name: str, batch_size: int | None) -> tf.Tensor:
    if not (hasattr(model, "dtype") and hasattr(model, "shape")):
        nested = f" {advice.b64_is_json_only(name)}" if isinstance(model, Mapping) and "b64" in model else ""
        raise ConfigError(f"features[{name!r}] must be a tensor, got {advice.kind(model)}.{nested}")
    shape = tf.TensorShape([batch_size]).concatenate(tf.TensorShape(model.shape)[1:])
    operation = getattr(model, "op", None)  # Eager tensors have none.
    return tf.compat.v1.placeholder(model.dtype, shape, name=getattr(operation, "name", None))
