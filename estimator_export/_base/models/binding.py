"""Matching features to a model's inputs: by name, and never by position."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Feature
from estimator_export._base.wire.mismatch import guess_at_name
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ExportError

_log = logging.getLogger(__name__)


def bind(
    features: Any,
    inputs: Mapping[str, Any],
    *,
    optional: Collection[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> dict[str, Any]:
    """The feature for each of a model's inputs. Names may differ only where there is one of each.

    Args:
        features: A dict of tensors, or a bare one.
        inputs: Each input's `tf.TypeSpec`, or `None` where the model declares none.
        optional: The inputs that need no feature.
        aliases: A second name for some inputs. One that is another input's own name does not count.
    """
    required = [name for name in inputs if name not in optional]
    if not isinstance(features, Mapping):
        if len(required) > 1 or (not required and len(inputs) != 1):
            raise ExportError(
                f"The model has the inputs {show_names(inputs)}, but the serving_input_fn gives one bare tensor. "
                "Give a dict of features with those names. If some are only for training, such as a label, export "
                "an inner layer (output_layer=, --output-layer)."
            )
        features = {(required or list(inputs))[0]: features}
    aliases = {name: alias for name, alias in (aliases or {}).items() if alias not in inputs}
    chosen = {name: name if name in features else aliases.get(name) for name in inputs}
    chosen = {name: feature for name, feature in chosen.items() if feature in features}
    if not chosen and len(features) == 1 and len(required or inputs) == 1:
        chosen = {(required or list(inputs))[0]: next(iter(features))}
    if missing := [name for name in required if name not in chosen]:
        raise ExportError(
            f"No feature is named like the model's input {show_names(missing)}. The model takes {show_names(inputs)}, "
            f"and the serving_input_fn gives {show_names(features)}. Features are bound by name, so rename them. If an "
            "input is only for training, such as a label, export an inner layer (output_layer=, --output-layer)."
        )
    unused = [name for name in features if name not in chosen.values()]
    if unused and (unfed := [name for name in inputs if name not in chosen]):
        raise ExportError(
            f"The model has no input for the feature {show_names(unused)}, and its input {show_names(unfed)} has no "
            f"feature and would keep its default.{guess_at_name(unused, unfed)} Rename the feature, or take it out of "
            "the features. To copy it to the reply, name it in passthrough=."
        )
    if unused and not tf.executing_eagerly():
        _log.warning(
            "The model has all its inputs, %s, and does not need the feature %s. To copy that to the reply, name it in "
            "the serving_input_fn's passthrough=.",
            show_names(inputs),
            show_names(unused),
        )
    return {name: conform(features[feature], inputs[name], name) for name, feature in chosen.items()}


def conform(feature: Feature, spec: Any, name: str) -> Feature:
    """A feature with the dtype and the rank that an input declares, where that loses nothing that matters."""
    if not isinstance(spec, tf.TensorSpec) or not isinstance(feature, tf.Tensor):
        return feature
    given = f"{feature.dtype.name} {feature.shape}"
    if spec.shape.rank == 2 and spec.shape[1] == 1 and feature.shape.rank == 1:
        feature = feature[:, tf.newaxis]
    elif spec.shape.rank == 1 and feature.shape.rank == 2 and feature.shape[1] == 1:
        feature = feature[:, 0]
    if not spec.shape.is_compatible_with(feature.shape) or not is_castable(feature.dtype, spec.dtype):
        raise ExportError(
            f"The model's input {name!r} is {spec.dtype.name} {spec.shape}, but its feature is {given}. "
            "Change the serving_input_fn to give what the model was trained on."
        )
    cast = tf.cast(feature, spec.dtype)
    if spec.dtype.is_integer and not spec.dtype.min <= feature.dtype.min <= feature.dtype.max <= spec.dtype.max:
        fits = tf.reduce_all(tf.equal(tf.cast(cast, feature.dtype), feature))
        with tf.control_dependencies([tf.debugging.Assert(fits, [f"A value of {name} is outside {spec.dtype.name}"])]):
            return tf.identity(cast)
    return cast


def is_castable(given: tf.DType, wanted: tf.DType) -> bool:
    """Whether a feature may go to an input. Numbers are cast, except floats to integers."""
    return (
        given == wanted
        or (wanted.is_floating and given.is_floating)
        or (given.is_integer and (wanted.is_floating or wanted.is_integer))
    )
