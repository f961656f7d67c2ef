"""Small steps on tensors that the decoders, helpers and attention share."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, RNNCell, TensorLike
from estimator_export.errors import ConfigError

Embedding = Callable[[tf.Tensor], tf.Tensor] | TensorLike
Nested = Any
"""A tensor, or tuples and dicts of them."""


def size_of(tensor: tf.Tensor, axis: int) -> int | tf.Tensor:
    """The length of an axis, as a number if it is known."""
    return tf.compat.dimension_value(tensor.shape[axis]) or tf.shape(tensor)[axis]


def of_rank(value: TensorLike, ranks: tuple[int, ...], role: str, dtype: tf.DType | None = None) -> tf.Tensor:
    """`value` as a tensor, which must be known to have one of these ranks."""
    tensor = tf.convert_to_tensor(value, dtype, name=role)
    if tensor.shape.rank not in ranks:
        raise ConfigError(f"{role} must have rank {' or '.join(map(str, ranks))}, got the shape {tensor.shape}.")
    return tensor


def embedding_function(embedding: Embedding) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function from ids to their vectors, given one or a table."""
    return embedding if callable(embedding) else lambda ids: tf.nn.embedding_lookup(embedding, ids)


def transpose_batch_time(x: tf.Tensor) -> tf.Tensor:
    """The tensor with its first two axes exchanged."""
    rank = x.shape.rank
    if rank is None:
        return tf.transpose(x, tf.concat([[1, 0], tf.range(2, tf.rank(x))], 0))
    return tf.transpose(x, [1, 0, *range(2, rank)]) if rank > 1 else x


def unstack_ta(inp: tf.Tensor) -> tf.TensorArray:
    """An array of the tensor's rows."""
    return tf.TensorArray(inp.dtype, tf.shape(inp)[0], element_shape=inp.shape[1:]).unstack(inp)


def zero_state_tensors(state_size: Nested, batch_size: TensorLike, dtype: tf.DType) -> Nested:
    """A batch of zeros for each size."""

    def zeros(size: TensorLike | tf.TensorShape) -> tf.Tensor:
        is_scalar_tensor = tf.is_tensor(size) and tf.convert_to_tensor(size).shape.rank == 0
        return tf.zeros([batch_size, *([size] if is_scalar_tensor else tf.TensorShape(size).as_list())], dtype)

    return tf.nest.map_structure(zeros, state_size)


def choose_rows(condition: tf.Tensor, chosen: tf.Tensor, others: tf.Tensor) -> tf.Tensor:
    """The rows of `chosen` where the condition holds, and elsewhere those of `others`."""
    return tf.compat.v1.where(condition, chosen, others)


def output_size(cell: RNNCell, output_layer: KerasLayer | None) -> Nested:
    """The shape of one example's output, after the layer if there is one."""
    if output_layer is None:
        return cell.output_size
    batched = tf.nest.map_structure(lambda size: tf.TensorShape([None]).concatenate(size), cell.output_size)
    return tf.nest.map_structure(lambda shape: shape[1:], output_layer.compute_output_shape(batched))
