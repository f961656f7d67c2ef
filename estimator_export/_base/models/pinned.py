"""A Keras model or a function with some of its inputs pinned."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.binding import bind
from estimator_export._base.models.sources.cut import constant_value, for_each_row
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError


class PinnedAdapter(ModelAdapter):
    """Another adapter, without the inputs that `constants` gives values."""

    def __init__(self, adapter: ModelAdapter, constants: Mapping[str, Any]) -> None:
        self._adapter, self.model, self._specs = adapter, adapter.model, adapter.inputs or {}
        self.inputs = {name: spec for name, spec in self._specs.items() if name not in constants}
        if not self.inputs or not all(isinstance(self._specs.get(name), tf.TensorSpec) for name in constants):
            raise ConfigError(
                f"--set takes some of the model's inputs, but not all. It got {show_names(constants)}, and the model "
                f"declares {show_names(self._specs)}."
            )
        self._values = {name: constant_value(name, value, self._specs[name]) for name, value in constants.items()}

    def __call__(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        assert self.inputs
        bound = bind(features, self.inputs)
        other = next(iter(bound.values()))
        for name, array in self._values.items():
            shape = self._specs[name].shape
            bound[name] = for_each_row(array, other) if shape.rank and shape[0] is None else tf.constant(array)
        return self._adapter(bound)

    def named(self, predictions: Any) -> Any:
        return self._adapter.named(predictions)

    def state(self) -> list[Any]:
        return self._adapter.state()
