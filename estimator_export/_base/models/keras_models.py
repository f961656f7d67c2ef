"""Models of Keras 3 and of tf-keras. Neither library is imported here: the model says which one it belongs to."""

import inspect
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base import keras_private
from estimator_export._base.graph.graph import walk
from estimator_export._base.keras_packages import package_of
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.binding import bind
from estimator_export._base.models.callables import CallableAdapter, call_model
from estimator_export._base.tensor_types import KerasModel, Tensors
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError


def library_of(model: object) -> Any:
    """The Keras that a layer or a model comes from, or `None` for anything else."""
    package = package_of(type(model))
    return package if package and isinstance(model, package.layers.Layer) else None


def keras_adapter(model: KerasModel) -> ModelAdapter:
    """A Keras layer or model as a `ModelAdapter`."""
    if (backend := library_of(model).backend.backend()) != "tensorflow":
        raise ConfigError(f"Keras runs on {backend} in this process. Set KERAS_BACKEND=tensorflow to export a model.")
    return _Functional(model) if _has_graph(model) else _Subclassed(model)


def in_training(adapter: ModelAdapter) -> ModelAdapter | None:
    """The adapter that calls a functional Keras model as `fit` does, or `None` for any other model."""
    return _Functional(adapter.model, training=True) if isinstance(adapter, _Functional) else None


def cut(model: KerasModel, layer_name: str) -> KerasModel:
    """The part of a model that leads to one layer's output, with only the inputs that it needs."""
    if not library_of(model) or not _has_graph(model):
        raise ConfigError(
            "An output layer can be chosen only in a Functional or built Sequential Keras model. For other models, "
            "pass a function that computes the inner output, such as lambda x: model.head(model.body(x))."
        )
    layers = {layer.name: layer for layer in model.layers}
    if layer_name not in layers:
        raise ConfigError(
            f"The model has no layer {layer_name!r}. From its output back, it has {show_names(reversed(layers))}."
        )
    calls = keras_private.layer_calls(model)
    own = [node for node in calls if keras_private.layer_of(node) is layers[layer_name]]
    if len(own) != 1:
        raise ConfigError(f"The model calls {layer_name!r} {len(own)} times, so it has no one output. Choose another.")
    outputs = tf.nest.flatten(own[0].outputs)
    producers = {id(tensor): node for node in calls for tensor in tf.nest.flatten(node.outputs)}

    def arguments(tensor: int) -> Iterable[int]:
        call = producers.get(tensor)
        return map(id, keras_private.arguments_of(call)) if call and not call.is_input else ()

    needed = set(walk(map(id, outputs), arguments))
    inputs = {name: tensor for name, tensor in _named_inputs(model).items() if id(tensor) in needed}
    return library_of(model).Model(inputs, outputs[0] if len(outputs) == 1 else outputs)


class _Functional(ModelAdapter):
    """A model that knows its inputs and outputs."""

    def __init__(self, model: KerasModel, *, training: bool = False) -> None:
        self.model, self._training = model, training
        self._tensors = _named_inputs(model)
        self.inputs = {name: _spec(tensor) for name, tensor in self._tensors.items()}

    def __call__(self, features: Tensors) -> Tensors | list[tf.Tensor]:
        assert self.inputs is not None
        aliases = {name: keras_private.layer_name(tensor) for name, tensor in self._tensors.items()}
        bound = bind(features, self.inputs, aliases=aliases)
        by_tensor = {id(self._tensors[name]): feature for name, feature in bound.items()}
        structure = keras_private.graph_of(self.model).input
        arguments = tf.nest.map_structure(lambda tensor: by_tensor[id(tensor)], structure)
        return call_model(self.model, arguments, training=self._training)

    def input_names(self, features: Collection[str]) -> list[set[str]]:
        return [{name, keras_private.layer_name(tensor)} for name, tensor in self._tensors.items()]

    def named(self, predictions: Tensors | list[tf.Tensor]) -> Any:
        flat = tf.nest.flatten(predictions)
        if isinstance(predictions, Mapping) or len(flat) != len(self.model.outputs):
            return predictions
        names = [keras_private.layer_name(tensor) for tensor in self.model.outputs]
        unique = [
            name if names.count(name) == 1 else f"{name}_{names[:at].count(name)}" for at, name in enumerate(names)
        ]
        return dict(zip(unique, flat, strict=True))


class _Subclassed(CallableAdapter):
    """A layer or a model that is described only by its `call`."""

    _takes_any_keyword = False  # The keywords of `call` are Keras's own, and are often handed on to inner layers.

    def __init__(self, model: KerasModel) -> None:
        super().__init__(model, described_by=model.call)
        self._mode["training"] = False  # Keras hands it down to inner layers even if `call` does not take it.
        self._first = next(iter(self._parameters), "")

    def _bindable(self, features: Tensors) -> dict[str, inspect.Parameter]:
        named = super()._bindable(features)
        # Keras's own `mask` takes a feature only beside the first parameter's. Otherwise that one takes the dict.
        if not (isinstance(features, Mapping) and features.keys() >= {self._first, "mask"}):
            named.pop("mask", None)
        return named

    def _run(self, /, *args: object, **kwargs: object) -> Tensors:
        if not args and self._first in kwargs:
            args = (kwargs.pop(self._first),)
        return super()._run(*args, **kwargs)


def _has_graph(model: KerasModel) -> bool:
    return bool(keras_private.layer_calls(model) and getattr(model, "inputs", None))


def _named_inputs(model: KerasModel) -> dict[str, Any]:
    structure = keras_private.graph_of(model).input
    if isinstance(structure, Mapping):
        filled = {key: value for key, value in structure.items() if tf.nest.flatten(value)}
        if not any(map(tf.nest.is_nested, filled.values())):
            return filled
    return {keras_private.layer_name(tensor): tensor for tensor in tf.nest.flatten(structure)}


def _spec(tensor: tf.Tensor) -> Any:
    """An input's spec, for any batch size: a model that was built by a call remembers that call's."""
    shape = None if tensor.shape is None or tf.TensorShape(tensor.shape).rank is None else [None, *tensor.shape[1:]]
    if hasattr(tensor, "type_spec") and not isinstance(tensor.type_spec, tf.TensorSpec):
        return tensor.type_spec
    if getattr(tensor, "sparse", False):
        return tf.SparseTensorSpec(shape, tensor.dtype)
    kind = tf.RaggedTensorSpec if getattr(tensor, "ragged", False) else tf.TensorSpec
    return kind(shape, tensor.dtype)
