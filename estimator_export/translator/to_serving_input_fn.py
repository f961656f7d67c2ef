"""`to_serving_input_fn`: a `tf.function` as the `serving_input_fn` of an Estimator."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.program import build_in_graph
from estimator_export._base.models import callables
from estimator_export._base.models.saved_models import LoadedSavedModel
from estimator_export._base.tensor_types import Tensors
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError
from estimator_export.inputs.receivers import Receiver, ServingInputReceiver, TensorServingInputReceiver
from estimator_export.translator import saving
from estimator_export.translator.endpoint import Endpoint
from estimator_export.translator.preprocessing import Preprocessor

v1 = tf.compat.v1

Preprocess = Callable[[dict[str, tf.Tensor]], Tensors]


def to_serving_input_fn(tf_function: Any) -> Callable[[], Receiver]:
    """Makes a `serving_input_fn` whose receiver tensors are a function's inputs and whose features are its result.

    The lookup tables, vocabulary files and variables that the function uses go with it, as they are now.

    Args:
        tf_function: A `tf.function` with an `input_signature`, or a concrete function. It returns a dict of features
            or one bare feature. An argument's default value makes that input optional.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> @tf.function(input_signature=[tf.TensorSpec([None], name="miles")], autograph=False)
        ... def prepare(miles):
        ...     return {"km": miles * 1.5}
        >>> serving_input_fn = ee.to_serving_input_fn(prepare)
        >>> with tf.Graph().as_default():
        ...     receiver = serving_input_fn()
        >>> list(receiver.receiver_tensors), list(receiver.features)
        (['miles'], ['km'])
    """
    if original := getattr(tf_function, "made_from", None):  # It has the passthrough and the alternatives too.
        return original
    declared = callables.declared_arguments(tf_function)
    if not declared:
        raise ConfigError(
            "to_serving_input_fn needs a tf.function with an input signature, such as "
            "tf.function(preprocess, input_signature=[tf.TensorSpec([None], tf.string, name='image_bytes')])."
        )
    specs = callables.named_specs(declared)
    if composite := [name for name, spec in specs.items() if not isinstance(spec, tf.TensorSpec)]:
        raise ConfigError(f"Input {composite[0]!r} is sparse or ragged, which no request can carry. Make it dense.")
    defaults = _defaults(tf_function, declared)

    def call(tensors: dict[str, tf.Tensor]) -> Tensors:
        return tf_function(**callables.packed(declared, tensors))

    preprocess = _Detached(call, specs) if tf.executing_eagerly() else call

    def serving_input_fn() -> Receiver:
        placeholders = {
            name: v1.placeholder_with_default(tf.constant(defaults[name], spec.dtype), spec.shape)
            if name in defaults
            else v1.placeholder(spec.dtype, spec.shape)
            for name, spec in specs.items()
        }
        features = preprocess(placeholders)
        if isinstance(features, Mapping):
            return ServingInputReceiver(dict(features), placeholders)
        return TensorServingInputReceiver(features, placeholders)

    return serving_input_fn


def _defaults(tf_function: Any, declared: dict[str, dict[str, tf.TensorSpec] | tf.TensorSpec]) -> dict[str, object]:
    """The default value of each input that is a whole argument and has one."""
    defaults = {}
    for argument, parameter in callables.parameters(tf_function).items():
        spec, value = declared.get(argument), parameter.default
        if isinstance(spec, tf.TensorSpec) and value is not parameter.empty and value is not None:
            defaults[spec.name or argument] = value.numpy() if hasattr(value, "numpy") else value
    return defaults


class _Detached:
    """A function parted from this process's eager state, which a TensorFlow 1 graph cannot capture, by saving it."""

    def __init__(self, function: Preprocess, specs: dict[str, tf.TensorSpec]) -> None:
        def flattened(tensors: dict[str, tf.Tensor]) -> tuple[Tensors, dict[str, tf.Tensor]]:
            features = function(tensors)
            self._structure = tf.nest.map_structure(tf.type_spec_from_value, features)
            return {str(at): part for at, part in enumerate(tf.nest.flatten(features, expand_composites=True))}, {}

        self._scratch = tempfile.TemporaryDirectory(prefix="estimator-export-")  # It holds the assets.
        endpoints = {DEFAULT_SIGNATURE: Endpoint(Preprocessor(specs, receive=flattened), None)}
        saving.save(endpoints, Path(self._scratch.name))
        saved = LoadedSavedModel(self._scratch.name)
        self._signature = saved.model.signatures[DEFAULT_SIGNATURE]
        self._snapshot = saved.snapshot()

    def __call__(self, tensors: dict[str, tf.Tensor]) -> Tensors:
        inputs, outputs = self._signature.inputs, self._signature.outputs
        feeds = {inputs[name].name: tensor for name, tensor in tensors.items()}
        flat = build_in_graph(self._snapshot, feeds, [outputs[str(at)].name for at in range(len(outputs))])
        return tf.nest.pack_sequence_as(self._structure, flat, expand_composites=True)
