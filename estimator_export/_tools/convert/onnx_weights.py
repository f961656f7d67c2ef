"""Writes an ONNX model with the weights that were kept out of its conversion, without copying them into a message."""

import collections
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.wire.messages import Message

_GRAPH, _INITIALIZER, _RAW_DATA = 7, 5, 9
"""Field numbers: in `ModelProto`, in `GraphProto` and in `TensorProto`."""


def all_nodes(graph: Message) -> Iterator[Message]:
    """An ONNX graph's nodes, with those of its branches and loops."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from all_nodes(attribute.g)


def write(onnx: Any, model: Message, weights: Mapping[str, np.ndarray], file: Path) -> None:
    """The inputs of `model` that `weights` names become initializers."""
    graph = model.graph
    for at in reversed([at for at, input in enumerate(graph.input) if input.name in weights]):
        del graph.input[at]
    stored = []
    for name, array in _rearranged(onnx, graph, dict(weights)).items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        head = onnx.TensorProto(name=name, dims=array.shape, data_type=dtype).SerializeToString()
        head += _field(_RAW_DATA, array.nbytes)
        stored.append((_field(_INITIALIZER, len(head) + array.nbytes) + head, array))
    nodes = graph.SerializeToString()
    model.ClearField("graph")
    with file.open("wb") as stream:
        stream.write(model.SerializeToString())
        stream.write(_field(_GRAPH, len(nodes) + sum(len(head) + array.nbytes for head, array in stored)) + nodes)
        for head, array in stored:
            stream.write(head)
            stream.write(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).view(np.uint8).data)


def _rearranged(onnx: Any, graph: Message, weights: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Carries out the nodes that only lay a weight out anew, as for a convolution. Gives the weights that are read."""
    uses = collections.Counter(name for node in all_nodes(graph) for name in node.input)
    uses.update(output.name for output in graph.output)
    constants = {one.name: one for one in graph.initializer}
    done = []
    for at, node in enumerate(graph.node):
        if not node.input or node.input[0] not in weights or uses[node.input[0]] != 1:
            continue
        if node.op_type == "Transpose":
            order = next((one.ints for one in node.attribute if one.name == "perm"), None)
            weights[node.output[0]] = weights.pop(node.input[0]).transpose(order)
        elif node.op_type == "Reshape" and node.input[1] in constants:
            shape = onnx.numpy_helper.to_array(constants[node.input[1]])
            if not shape.all():  # A 0 stands for the old size.
                continue
            weights[node.output[0]] = weights.pop(node.input[0]).reshape(shape)
        else:
            continue
        done.append(at)
    for at in reversed(done):
        del graph.node[at]
    read = {name for node in all_nodes(graph) for name in node.input} | {output.name for output in graph.output}
    for at in reversed([at for at, one in enumerate(graph.initializer) if one.name in uses.keys() - read]):
        del graph.initializer[at]
    return {name: array for name, array in weights.items() if name in read}


def _field(number: int, length: int) -> bytes:
    """What stands before the bytes of a field: its tag, and its length in groups of seven bits."""
    encoded = bytearray([number << 3 | 2])
    while length >= 128:
        length, low = divmod(length, 128)
        encoded.append(low | 128)
    return bytes([*encoded, length])
