"""Steps back through the ops that a reader expects. At any other op it gives up, with a `MismatchError`."""

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import source


class MismatchError(Exception):
    """The graph does not have the ops that a reader expects."""


def origin(tensor: tf.Tensor, through: Collection[str] = ops.IDENTITIES) -> tf.Tensor:
    """The tensor that reaches `tensor` through copies, and through casts that change no value."""
    tensor = source(tensor, through)
    is_widened = tensor.op.type == "Cast" and tensor.op.inputs[0].dtype.is_integer and tensor.dtype == tf.int64
    return origin(tensor.op.inputs[0], through) if is_widened else tensor


def made_by(tensor: tf.Tensor, *kinds: str, output: int = 0) -> tf.Operation:
    """The op that gives a tensor, which must be of one of some kinds."""
    tensor = origin(tensor)
    expect(tensor.op.type in kinds and tensor.value_index == output)
    return tensor.op


def is_made_by(tensor: tf.Tensor, *kinds: str) -> bool:
    return origin(tensor).op.type in kinds


def spells_an_integer(spelling: tf.Operation) -> bool:
    """Whether an `AsString` writes an integer with no padding, as hashing an integer does."""
    return spelling.inputs[0].dtype.is_integer and spelling.get_attr("width") == -1


def same(first: tf.Tensor, second: tf.Tensor) -> bool:
    return origin(first) is origin(second)


def number(tensor: tf.Tensor) -> Any:
    """The value of a constant that has just one."""
    value = tf.get_static_value(origin(tensor))
    expect(value is not None and np.size(value) == 1)
    return np.asarray(value, object if tensor.dtype == tf.string else None).item()


def expect(holds: object) -> None:
    if not holds:
        raise MismatchError
