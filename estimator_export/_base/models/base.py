"""The one interface behind which every kind of model is called."""

import abc
from collections.abc import Callable, Collection
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import pixels
from estimator_export._base.graph.flow import Frame
from estimator_export._base.models.named import apply_outputs
from estimator_export._base.tensor_types import Tensors
from estimator_export.errors import ExportError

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

    def predict(self, features: Tensors, outputs: Outputs | None = None) -> dict[str, tf.Tensor]:
        """A signature's outputs: those of the `outputs` function, or else the model's own under their own names."""
        predictions = self(features)
        if not tf.executing_eagerly():
            _refuse_pixels_scaled_twice(predictions)
        return apply_outputs(outputs, self.named(predictions) if outputs is None else predictions)

    def input_names(self, features: Collection[str]) -> list[set[str]]:
        """For each input, the names that a feature for it may have. There are none if it takes the whole dict."""
        return [{name} for name in self.inputs or ()]

    def named(self, predictions: object) -> Any:
        """The predictions as a dict, if the model has names for them."""
        return predictions

    def rescales_pixels(self, name: str | None = None) -> bool:
        """Whether the model scales an input, or any, as pixels from 0 to 255, as EfficientNet does."""
        if not self.inputs:
            return False
        starts: set[str] = set()

        def call(features: dict[str, tf.Tensor]) -> tf.Tensor:
            dense = {key: tensor for key, tensor in features.items() if isinstance(tensor, tf.Tensor)}
            starts.update(tensor.op.name for key, tensor in dense.items() if name in (None, key))
            return self(features)

        graph = tf.function(call, autograph=False).get_concrete_function(self.inputs).graph
        top = Frame.of(graph.as_graph_def())
        outputs = [tensor.name for tensor in graph.outputs]
        return pixels.is_rescaled(top, outputs, lambda frame, node: frame is top and node.name in starts)

    def with_batch_axis(self) -> "ModelAdapter":
        """The model as an export should offer it, with one row of each input for each instance."""
        return self

    def state(self) -> list[Any]:
        """What a SavedModel must track besides what its functions capture. Call it before tracing."""
        return []

    def release(self) -> None:  # noqa: B027
        """Frees what only tracing and saving needed."""


def _refuse_pixels_scaled_twice(predictions: Any) -> None:
    graph = tf.compat.v1.get_default_graph()
    flat = tf.nest.flatten(predictions, expand_composites=True)
    outputs = [tensor.name for tensor in flat if tf.is_symbolic_tensor(tensor) and tensor.graph is graph]
    if pixels.is_scaled_twice(Frame.of(graph.as_graph_def()), outputs):
        raise ExportError(pixels.SCALED_TWICE)
