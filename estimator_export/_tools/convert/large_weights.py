"""Freezes a graph with its large weights kept apart, since each pass of a converter copies those in a graph."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import all_nodes, node_name
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export._base.wire.signature import shape_from_proto
from estimator_export._tools.convert import sizes

v1 = tf.compat.v1

_LEAST_INSIDE, _SHARE_INSIDE = 2**20, 0.01
"""The smallest weights, up to this many bytes or this share, stay in the graph, where the converter can fuse them."""


def frozen_without(
    session: tf.compat.v1.Session, part: GraphDef, outputs: list[str]
) -> tuple[GraphDef, dict[str, np.ndarray]]:
    """A frozen graph that has a placeholder for each large weight, and their values by those placeholders' tensors."""
    large = _large(part)
    values = {}
    for node in (node for node in part.node if node.name in large and node.op == "Const"):
        values[node.name] = tf.make_ndarray(node.attr["value"].tensor)
        node.CopyFrom(_placeholder(node.name, values[node.name]))
    reader = _StandIns(session, large.difference(values))
    frozen = tf_private.with_variables_frozen(reader, part, outputs)
    values |= reader.values
    for node in (node for node in frozen.node if node.name in values):
        node.CopyFrom(_placeholder(node.name, values[node.name]))
    _restore_shapes(frozen, reader.values)
    return frozen, {f"{node.name}:0": values[node.name] for node in frozen.node if node.name in values}


class _StandIns:
    """A session that gives an empty array, of shape `(0, *shape)`, in the place of each large variable."""

    def __init__(self, session: tf.compat.v1.Session, large: set[str]) -> None:
        self._session, self._large = session, large
        self.graph = session.graph
        self.values: dict[str, np.ndarray] = {}

    def run(self, tensors: list[str]) -> list[np.ndarray]:
        given = []
        for tensor, value in zip(tensors, self._session.run(tensors), strict=True):
            variable = node_name(tensor).removesuffix("/Read/ReadVariableOp")
            if variable in self._large:
                self.values[variable], value = value, np.empty((0, *value.shape), value.dtype)
            given.append(value)
        return given


def _large(part: GraphDef) -> set[str]:
    weights = sorted(((_size(node), node.name) for node in part.node), reverse=True)
    left = sum(size for size, _ in weights)
    inside, large = max(_LEAST_INSIDE, _SHARE_INSIDE * left), set()
    for size, name in weights:
        if left > inside:
            large.add(name)
            left -= size
    return large


def _size(node: NodeDef) -> int:
    """The bytes of a weight. A vector counts only if it is too long to be a setting or a layer's bias."""
    if node.op in ops.VARIABLE_OPS:
        size, shape = sizes.of_variable(node), node.attr["shape"].shape
    elif node.op == "Const" and not node.input and node.attr["dtype"].type != tf.string.as_datatype_enum:
        tensor = node.attr["value"].tensor
        size, shape = tensor.ByteSize(), tensor.tensor_shape
    else:
        return 0
    is_matrix = len(shape.dim) > 1 and tf.as_dtype(node.attr["dtype"].type).is_floating
    return size if is_matrix or size > _LEAST_INSIDE else 0


def _placeholder(name: str, value: np.ndarray) -> NodeDef:
    node = v1.NodeDef(name=name, op="Placeholder")
    node.attr["dtype"].type = tf.as_dtype(value.dtype).as_datatype_enum
    node.attr["shape"].shape.CopyFrom(tf.TensorShape(value.shape).as_proto())
    return node


def _restore_shapes(frozen: GraphDef, values: Mapping[str, np.ndarray]) -> None:
    """A loop that reads a variable has been told the shape of its stand-in."""
    stand_ins = {(0, *value.shape) for value in values.values()}
    for node in (node for node in all_nodes(frozen) if node.op in ops.LOOPS):
        for shape in node.attr["output_shapes"].list.shape:
            if shape_from_proto(shape) in stand_ins:
                del shape.dim[0]
