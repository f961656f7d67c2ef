"""Questions about the tensors of the graph that is being built."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.graph import upstream
from estimator_export._base.graph.ops import SHAPE_READERS
from estimator_export._base.tensor_types import Feature
from estimator_export._base.wire.messages import NodeDef
from estimator_export.errors import ExportError


def with_passthrough(
    outputs: Mapping[str, Feature], passthrough: Mapping[str, tf.Tensor], location: str
) -> dict[str, Feature]:
    """`outputs` and a copy of each passthrough tensor. Refuses a name that means something else in `outputs`."""
    merged = dict(outputs)
    for name, tensor in passthrough.items():
        if name not in merged:
            merged[name] = tf.identity(tensor)
        elif source(merged[name]) is not source(tensor):
            raise ExportError(
                f"{name!r} is to be passed through, but {location} already has an output of that name "
                f"(its outputs: {sorted(outputs)}). Rename one of the two."
            )
    return merged


def nodes_behind(
    targets: Iterable[str], fed: Collection[str] = (), graph: tf.Graph | None = None
) -> dict[str, NodeDef]:
    """The nodes that run when `targets` do, in `graph` or else the default one."""
    operation = (graph or tf.compat.v1.get_default_graph()).get_operation_by_name
    return upstream(lambda name: operation(name).node_def, targets, fed)


def value_readers(tensor: tf.Tensor, within: Collection[str]) -> list[tf.Operation]:
    """Those of the ops `within` that read a tensor's values, and not only its shape."""
    return [op for op in tensor.consumers() if op.name in within and op.type not in SHAPE_READERS]


def source(tensor: tf.Tensor, through: Collection[str] = ("Identity",)) -> tf.Tensor:
    """The tensor that reaches `tensor` through ops of some kinds, which hand on their inputs."""
    while tf.is_symbolic_tensor(tensor) and tensor.op.type in through:
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def tensor_names(tensors: Any) -> list[str]:
    """The names of the dense tensors that make up some nested, sparse or ragged ones. Other values are left out."""
    return [tensor.name for tensor in tf.nest.flatten(tensors, expand_composites=True) if tf.is_symbolic_tensor(tensor)]


def value_of(stored: tf.Tensor) -> tf.Tensor:
    """A constant's or a variable's value. The handle of a variable gets an op that reads it."""
    if stored.dtype != tf.resource:
        return stored
    with stored.graph.as_default():
        return tf.raw_ops.ReadVariableOp(resource=stored, dtype=stored.op.get_attr("dtype"))


def table_entries(
    session: tf.compat.v1.Session, table: tf.Tensor, key_type: tf.DType, value_type: tf.DType
) -> tuple[np.ndarray, np.ndarray]:
    """The keys and values that the lookup table with some handle holds in a session."""
    with session.graph.as_default():
        keys, values = session.run(
            tf.raw_ops.LookupTableExportV2(table_handle=table, Tkeys=key_type, Tvalues=value_type)
        )
    return keys, values


def stored_shape(stored: tf.Tensor) -> tf.TensorShape:
    """The shape of a tensor, or that of the variable whose handle it is."""
    return tf.TensorShape(stored.op.get_attr("shape")) if stored.op.type == "VarHandleOp" else stored.shape
