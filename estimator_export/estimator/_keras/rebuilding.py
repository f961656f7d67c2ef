"""A compiled Keras 2 model, rebuilt in an Estimator's graph.

In a graph, Keras 2 falls back on its 1.x engine, whose loss, metrics and training step are plain tensors and ops.
"""

import collections
import copy
import inspect
import warnings
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base import keras_private
from estimator_export._base.keras_packages import is_stock
from estimator_export._base.tensor_types import KerasLayer, KerasModel, Optimizer, Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator._common import keras_support
from estimator_export.estimator._common.arguments import MissingKeyError
from estimator_export.estimator._specs.estimator_spec import ModeKeys

v1 = tf.compat.v1
_BY_NAME = ("activation", "initializer", "regularizer", "constraint")
"""How the attributes of a layer end whose values its config holds by name."""


class Blueprint:
    """What it takes to rebuild a model, noted before any graph is open. The model itself is never changed."""

    def __init__(self, model: KerasModel, custom_objects: Mapping[str, object] | None) -> None:
        self.keras = keras_support.package_of(type(model))
        self._model = model
        self._custom_objects = dict(custom_objects or {})
        self._compile_arguments = keras_private.compile_arguments(model)
        self._optimizers = tf.nest.map_structure(lambda one: self._own(_portable(one)), model.optimizer)

    def _own(self, optimizer: Optimizer) -> Optimizer:
        """The optimizer as one of the model's own Keras.

        On TensorFlow 2.15, once tf_keras is imported, `keras` converts and loads optimizers as tf_keras's.
        """
        package, name = keras_support.package_of(type(optimizer)), type(optimizer).__name__
        if package in (None, self.keras) or type(optimizer) is not getattr(package.optimizers.legacy, name, None):
            return optimizer
        return getattr(self.keras.optimizers.legacy, name).from_config(optimizer.get_config())

    def build(self, mode: str, features: Tensors | None = None, labels: Tensors | None = None) -> KerasModel:
        """A copy of the model in the current graph, compiled unless it is to predict. Placeholders fill any gaps."""
        weights = None
        if isinstance(features, Mapping) and set(features) == {"features", "sample_weights"}:
            features, weights = features["features"], features["sample_weights"]
        with warnings.catch_warnings(), self.keras.utils.custom_object_scope(self._custom_objects):
            warnings.filterwarnings("ignore", message=".*(set_learning_phase|updates).*")
            self.keras.backend.set_learning_phase(int(mode == ModeKeys.TRAIN))
            clone = keras_private.clone_on(self.keras, self._model, self._inputs(features), self._custom_objects)
            self._refuse_replaced_namesakes(clone)
            if mode != ModeKeys.PREDICT:
                self._compile(clone, labels)
                weights = _for_each_output(weights, clone.output_names)
                keras_private.finish_compiling(clone, weights, training=mode == ModeKeys.TRAIN)
        return clone

    def _refuse_replaced_namesakes(self, clone: KerasModel) -> None:
        """Keras rebuilds inner layers and activations from their names, and so may swap the user's and its own."""
        original, rebuilt = self._namesakes(self._model), self._namesakes(clone)
        if lost := sorted(original - rebuilt):
            raise ConfigError(
                f"The model has its own {lost[0]}, and Keras's of that name would take its place in the Estimator. "
                f"Pass custom_objects={{{lost[0]!r}: {lost[0]}}}."
            )
        if self._model.built and (mixed := sorted(name for name in original if rebuilt[name] > original[name])):
            raise ConfigError(
                f"The model has both Keras's {mixed[0]} and its own, which would take the place of both in the "
                "Estimator. Rename your own."
            )

    def _namesakes(self, model: KerasModel) -> collections.Counter[str]:
        """How often a model uses each class or function of the user's that is named like one of Keras's."""
        keras = self.keras
        modules = (keras.layers, keras.activations, keras.initializers, keras.regularizers, keras.constraints)
        layers = keras_private.all_layers(model)
        settings = (value for layer in layers for name, value in vars(layer).items() if name.endswith(_BY_NAME))
        definitions = (
            part if inspect.isfunction(part) else type(part) for part in (*layers, *filter(callable, settings))
        )
        names = (definition.__name__ for definition in definitions if not is_stock(definition))
        return collections.Counter(name for name in names if any(hasattr(module, name) for module in modules))

    def _inputs(self, features: Tensors | None) -> Tensors | list[tf.Tensor] | None:
        if not isinstance(features, Mapping):
            return _in_order(features, [], "features")
        if keras_private.knows_inputs(self._model):
            return _in_order(features, self._model.input_names, "features")
        numbered = [f"input_{number + 1}" for number in range(len(features))]
        if isinstance(self._model.inputs, list) and set(numbered) == set(features):
            return _in_order(features, numbered, "features")
        return {name: _tensor(value) for name, value in features.items()}

    def _compile(self, clone: KerasModel, labels: Tensors | None) -> None:
        step = v1.train.get_or_create_global_step()
        keras_private.track_variable(self.keras, step)
        arguments = {
            **self._compile_arguments,
            "optimizer": tf.nest.map_structure(lambda optimizer: _counting(optimizer, step), self._optimizers),
            "target_tensors": _in_order(labels, clone.output_names, "labels"),
        }
        for key in ("metrics", "weighted_metrics"):
            arguments[key] = tf.nest.map_structure(self._new_metric, arguments[key])
        clone.compile(**arguments)

    def _new_metric(self, metric: Any) -> KerasLayer | None:
        is_object = isinstance(metric, self.keras.metrics.Metric)
        return type(metric).from_config(metric.get_config()) if is_object else metric


def _wraps_1x_optimizer(optimizer: Optimizer) -> bool:
    return isinstance(getattr(optimizer, "optimizer", None), v1.train.Optimizer)


def _portable(optimizer: Optimizer) -> Optimizer:
    if _wraps_1x_optimizer(optimizer):
        return optimizer
    return keras_support.unused_copy(optimizer, "The model's optimizer")


def _counting(optimizer: Any, step: tf.Variable) -> Optimizer:
    """A new optimizer like this one, which advances `step`."""
    if _wraps_1x_optimizer(optimizer):
        return type(optimizer)(optimizer.optimizer, step)
    optimizer = copy.deepcopy(optimizer)
    optimizer.iterations = step
    return optimizer


def _tensor(value: tf.Tensor) -> tf.Tensor:
    return value if tf.is_tensor(value) else v1.convert_to_tensor_or_sparse_tensor(value)


def _in_order(values: Tensors | None, names: list[str], role: str) -> list[tf.Tensor] | None:
    if values is None:
        return None
    if isinstance(values, Mapping):
        if missing := [name for name in names if name not in values]:
            side = "input" if role == "features" else "output"
            raise MissingKeyError(
                f"{role} must have a key for each of the Keras model's {side}s, {names}, got {list(values)}. "
                f"Use the key {missing[0]!r}, or rename that layer."
            )
        values = [values[name] for name in names]
    return [_tensor(value) for value in (values if isinstance(values, list | tuple) else [values])]


def _for_each_output(weights: tf.Tensor | None, outputs: list[str]) -> list[tf.Tensor] | None:
    if weights is None:
        return None
    if isinstance(weights, Mapping) and set(weights) <= set(outputs):
        return [weights.get(name) for name in outputs]
    listed = list(weights) if isinstance(weights, list | tuple) else [weights]
    if isinstance(weights, Mapping) or len(listed) != len(outputs):
        got = f"the keys {list(weights)}" if isinstance(weights, Mapping) else f"{len(listed)} tensor(s)"
        raise ConfigError(f"sample_weights must be a list or a dict that follows the outputs {outputs}, got {got}.")
    return listed
