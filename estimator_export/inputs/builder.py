"""`build_serving_input_fn`, and what it shares with the builders for tf.Example and CSV."""

import abc
import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.building.loops import common_count, repeated
from estimator_export.errors import ConfigError
from estimator_export.inputs import advice
from estimator_export.inputs.base import Input, check_field
from estimator_export.inputs.receivers import (
    BARE_INPUT,
    Receiver,
    ServingInputReceiver,
    TensorServingInputReceiver,
    built_by,
)
from estimator_export.inputs.tensor import Tensor

Features = Mapping[str, Input] | Input
Passthrough = Iterable[str] | Mapping[str, Tensor]


class ServingInputFn(abc.ABC):
    """A `serving_input_fn` made from input descriptions. A subclass says how a request carries the fields.

    Attributes:
        features: The inputs by feature name, each with its `field` filled in.
        bare: Whether the model takes its only feature as a bare tensor.
        passthrough: The inputs that are copied to the outputs, by output name.
        fields: Both kinds by field, features first.
        takes_examples: Whether a request carries the fields in `tf.Example` records.
    """

    takes_examples = False

    def __init__(self, features: Features, passthrough: Passthrough) -> None:
        self.bare = isinstance(features, Input)
        self.features = _described({BARE_INPUT: features} if self.bare else features, "features", Input)
        self.passthrough = _described(_passthrough_by_name(passthrough), "passthrough", Tensor)
        if not self.features:
            raise ConfigError("features is empty: describe at least one input, such as {'x': Tensor()}.")
        self.fields = _by_field(features=self.features, passthrough=self.passthrough)

    def __call__(self) -> Receiver:
        if tf.executing_eagerly():
            raise ConfigError(
                "A serving_input_fn makes placeholders, so it only runs inside a graph. Pass it, without calling it, "
                "to an exporter or to estimator_export.to_tf_function, or call it under tf.Graph().as_default()."
            )
        placeholders, values = self._receive()
        features = {name: input.to_feature(values[input.field]) for name, input in self.features.items()}
        # TensorFlow Serving cannot fetch a tensor that it also feeds.
        passthrough = {name: tf.identity(values[input.field]) for name, input in self.passthrough.items()}
        if self.bare:
            return built_by(
                self, TensorServingInputReceiver(features[BARE_INPUT], placeholders, passthrough=passthrough)
            )
        return built_by(self, ServingInputReceiver(features, placeholders, passthrough=passthrough))

    def sample(self, count: int = 2) -> dict[str, np.ndarray] | None:
        """A synthetic batch for the receiver's tensors, or `None` if some input cannot make values."""
        values = {}
        for field, input in self.fields.items():
            if (batch := input.sample(count)) is None:
                return None
            values[field] = batch
        return self._pack(values, count)

    @abc.abstractmethod
    def _receive(self) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        """Makes the placeholders, and from them a batch of values for each field."""

    @abc.abstractmethod
    def _pack(self, values: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        """The reverse of `_receive`: what to feed so that the fields get `values`."""


class _FieldsInputFn(ServingInputFn):
    """Each field is an input of the signature."""

    def _receive(self) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        placeholders = {field: _placeholder(input) for field, input in self.fields.items()}
        optional = [field for field, input in self.fields.items() if input.default_value is not None]
        values = dict(placeholders)
        if optional:
            required = [tensor for field, tensor in placeholders.items() if field not in optional]
            count = tf.shape(required[0])[0] if required else common_count(placeholders.values())
            values |= {field: repeated(placeholders[field], count) for field in optional}
        return placeholders, values

    def _pack(self, values: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        return values


def build_serving_input_fn(features: Features, *, passthrough: Passthrough = ()) -> ServingInputFn:
    """Makes a `serving_input_fn` with one flat placeholder of shape `[None, ...]` for each field.

    Args:
        features: The model's feature names, each with an `Image`, a `Tensor` or `Bytes`. One bare input gives the
            model a bare tensor.
        passthrough: Fields that are copied to the outputs and that the model never sees: the names of string fields,
            or `{name: Tensor}` for other types.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()}, passthrough=["key"])
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> ee.local_predict(folder, [{"km": 1.5, "key": "a"}])
        {'predictions': [{'fare': 3.0, 'key': 'a'}]}
    """
    return _FieldsInputFn(features, passthrough)


def _placeholder(input: Input) -> tf.Tensor:
    spec, default = input.request_spec, input.default_value
    shape = [None, *spec.shape.as_list()]
    name = re.sub(r"^[^A-Za-z0-9]+|[^A-Za-z0-9_.]", "", input.field) or None
    if default is None:
        return tf.compat.v1.placeholder(spec.dtype, shape, name=name)
    return tf.compat.v1.placeholder_with_default(tf.constant(default[np.newaxis], spec.dtype), shape, name=name)


def _passthrough_by_name(passthrough: Any) -> Any:
    if isinstance(passthrough, Mapping):
        return passthrough
    names = (
        list(passthrough) if isinstance(passthrough, Iterable) and not isinstance(passthrough, str) else [passthrough]
    )
    if all(isinstance(name, str) for name in names):
        return {name: Tensor((), tf.string) for name in names}
    raise ConfigError(
        "passthrough must be a list of names, such as ['key'], or a dict such as {'id': Tensor((), 'int64')}."
    )


def _described(inputs: Any, location: str, expected: type) -> dict[str, Input]:
    """Checks `{name: input}`, and gives each input that has no field its name."""
    wanted = "a Tensor" if expected is Tensor else "an Image, a Tensor or Bytes"
    if not isinstance(inputs, Mapping):
        raise ConfigError(f"{location} must be a dict whose values are each {wanted}, got {advice.kind(inputs)}.")
    described = {}
    for name, input in inputs.items():
        if not isinstance(name, str):
            raise ConfigError(f"{location} keys must be strings, got {name!r}.")
        if not isinstance(input, expected):
            nested = f" {advice.b64_is_json_only(name)}" if isinstance(input, Mapping) and "b64" in input else ""
            raise ConfigError(
                f"{location}[{name!r}] must be {wanted} of estimator_export, got {advice.kind(input)}.{nested}"
            )
        described[name] = _with_field(input, name, f"{location}[{name!r}]")
    return described


def _with_field(input: Any, name: str, location: str) -> Input:
    if input.field is not None:
        return input
    check_field(name, location)
    return dataclasses.replace(input, field=name)


def _by_field(**groups: dict[str, Input]) -> dict[str, Input]:
    fields: dict[str, Input] = {}
    locations: dict[str, str] = {}
    for group, inputs in groups.items():
        for name, input in inputs.items():
            location = f"{group}[{name!r}]"
            if input.field in fields:
                raise ConfigError(
                    f"{locations[input.field]} and {location} both read the field {input.field!r}. "
                    "Give one of them another key with field=."
                )
            fields[input.field], locations[input.field] = input, location
    return fields
