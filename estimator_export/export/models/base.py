"""The one interface behind which every kind of model is called."""

import abc
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.outputs import apply_outputs

Outputs = Callable[[Any], Any]


class ModelAdapter(abc.ABC):
    """A model that is called on features by name and in inference mode, eagerly or inside a `tf.function`.

    Attributes:
        model: The object behind it.
        inputs: The specs of its inputs, by name, if it declares them.
    """

    model: Any
    inputs: dict[str, Any] | None = None

    @abc.abstractmethod
    def __call__(self, features: Any) -> Any:
        """The predictions, as the model gives them, for a dict of tensors or a bare one."""

    def predict(self, features: Any, outputs: Outputs | None = None) -> dict[str, tf.Tensor]:
        """A signature's outputs: those of the `outputs` function, or else the model's own under their own names."""
        predictions = self(features)
        return apply_outputs(outputs, self.named(predictions) if outputs is None else predictions)

    def named(self, predictions: Any) -> Any:
        """The predictions as a dict, if the model has names for them."""
        return predictions

    def rescales_pixels(self) -> bool:
        """Whether the model begins with a Rescaling layer that expects pixels from 0 to 255, as EfficientNet does."""
        return False

    def state(self) -> list[Any]:
        """What a SavedModel must track besides what its functions capture. Call it before tracing."""
        return []

    def release(self) -> None:  # noqa: B027
        """Frees what only tracing and saving needed."""


def is_pixel_factor(scale: float) -> bool:
    """Whether a factor brings 0..255 to a range that is 1 or 2 wide."""
    return 1 / 257 < scale < 1 / 126
