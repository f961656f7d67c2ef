"""Names for the kinds of value that TensorFlow's, Keras's and the Estimator's functions take."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import tensorflow as tf

Feature: TypeAlias = tf.Tensor | tf.SparseTensor | tf.RaggedTensor
Tensors: TypeAlias = Feature | Mapping[str, Feature]
"""One tensor, or several by name: features, labels, logits or predictions."""
TensorLike: TypeAlias = tf.Tensor | tf.Variable | np.ndarray | float
"""What `tf.convert_to_tensor` takes. A list of numbers works too."""
Activation: TypeAlias = Callable[[tf.Tensor], tf.Tensor] | str | None
Initializer: TypeAlias = Callable[..., tf.Tensor] | TensorLike | None
Partitioner: TypeAlias = Callable[..., Sequence[int]]
"""From a variable's shape and type to the number of parts along each of its axes."""
VariableScope: TypeAlias = str | tf.compat.v1.VariableScope | None
Reuse: TypeAlias = bool | enum.Enum | None
"""Whether a scope's variables exist already. The enum is `AUTO_REUSE`."""
Collections: TypeAlias = Sequence[str] | None
"""The names of graph collections."""
RNNState: TypeAlias = tf.Tensor | tuple
"""The state of a recurrent cell: a tensor, or nested tuples of them."""
Hook: TypeAlias = tf.compat.v1.train.SessionRunHook
Listener: TypeAlias = tf.compat.v1.train.CheckpointSaverListener
RunContext: TypeAlias = tf.compat.v1.train.SessionRunContext
RunValues: TypeAlias = tf.compat.v1.train.SessionRunValues


class FeatureColumn(Protocol):
    """A column of `tf.feature_column`. TensorFlow does not export the base class, and its kinds share little."""

    name: str

    def __getattr__(self, member: str) -> Any: ...


class Optimizer(Protocol):
    """An optimizer of TensorFlow 1 or of Keras, which have no common base class."""

    def apply_gradients(self, *args: object, **kwargs: object) -> tf.Operation: ...

    def __getattr__(self, member: str) -> Any: ...

    def __setattr__(self, member: str, value: object) -> None: ...


OptimizerLike: TypeAlias = Optimizer | Callable[[], Optimizer] | str
"""An optimizer, a function that makes one, or its name."""
WeightColumn: TypeAlias = FeatureColumn | str | None


class KerasLayer(Protocol):
    """A layer or a model of Keras 2 or 3. Neither package is imported until it is needed."""

    name: str
    weights: list[tf.Variable]

    def __call__(self, *args: object, **kwargs: object) -> Any: ...

    def __getattr__(self, member: str) -> Any: ...


class RNNCell(KerasLayer, Protocol):
    """A cell of `tf.compat.v1.nn.rnn_cell`, whose class cannot be named without importing Keras 2."""


class KerasModel(KerasLayer, Protocol):
    layers: list[KerasLayer]
