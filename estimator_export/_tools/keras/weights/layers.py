"""The layers of a Keras model that hold weights of their own."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator

import tensorflow as tf

from estimator_export._base import keras_private
from estimator_export._base.tensor_types import KerasLayer, KerasModel
from estimator_export._tools.keras.weights import spelling


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """A layer and its own weights, by their short names.

    Attributes:
        lineage: The layers that hold it, from the outermost, and then itself. The model is not among them.
    """

    model: KerasLayer
    lineage: tuple[KerasLayer, ...]
    weights: dict[str, tf.Variable]

    @property
    def keras(self) -> KerasLayer:
        return self.lineage[-1]

    @property
    def path(self) -> str:
        return "/".join(layer.name for layer in self.lineage)

    @property
    def chosen_names(self) -> list[str]:
        """The names along the path that the model's author chose, and not Keras."""
        return [layer.name for layer in self.lineage if number(layer) is None]

    @property
    def has_chosen_name(self) -> bool:
        """Whether it has such a name itself. A cell may go by that of the recurrent layer around it."""
        own = self.lineage[-2:] if self.is_recurrent else self.lineage[-1:]
        return any(number(layer) is None for layer in own)

    @property
    def is_recurrent(self) -> bool:
        return "recurrent_kernel" in self.weights

    @property
    def follows(self) -> str | None:
        """The name of the layer whose result is this one's only input."""
        with contextlib.suppress(AttributeError, ValueError):  # It has several, or is in no graph of layers.
            return keras_private.layer_name(self.keras.input)
        return None

    def shape(self, weight: str) -> tuple[int, ...]:
        return tuple(self.weights[weight].shape)


def of_model(model: KerasModel) -> list[Layer]:
    """In the model's order. A weight that several layers share belongs to the first."""
    seen: set[int] = set()

    def walk(layer: KerasLayer, lineage: tuple[KerasLayer, ...]) -> Iterator[Layer]:
        for inner in keras_private.inner_layers(layer):
            yield from walk(inner, (*lineage, inner))
        own = [weight for weight in layer.weights if id(weight) not in seen]
        seen.update(map(id, own))
        if own:
            yield Layer(model, lineage or (layer,), _by_name(own))

    return list(walk(model, ()))


def number(keras_layer: KerasLayer) -> int | None:
    """The number in a layer's name, if Keras chose that name."""
    return spelling.number(keras_layer.name, type(keras_layer).__name__)


def _by_name(weights: list[tf.Variable]) -> dict[str, tf.Variable]:
    named: dict[str, tf.Variable] = {}
    for weight in weights:
        name = re.sub(r".*/|:\d+$", "", weight.name)
        named[f"{name}_{len(named)}" if name in named else name] = weight
    return named
