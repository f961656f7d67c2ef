"""The features that a `tf.Example` parser reads, from the parser's node."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Scope, data_inputs, node_name
from estimator_export._base.wire import dtypes, tensor_protos
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Shape, shape_from_proto

EXAMPLE_PARSERS = frozenset({"ParseExample", "ParseExampleV2", "ParseSingleExample"})

_BUILDERS_STEPS = ("Identity", "Cast", "ConcatV2", "GatherV2", "Reshape")


@dataclasses.dataclass(frozen=True)
class Feature:
    """One key that a parser reads.

    Attributes:
        shape: That of one record's value.
        form: How the parser gives it.
        tensors: The dense tensor; the indices, values and shape of a sparse one; or the values and splits of a ragged.
        default: What a record without the key gets, if that is a constant.
    """

    name: str
    dtype: str
    shape: Shape
    form: Literal["dense", "sparse", "ragged"]
    tensors: tuple[str, ...]
    optional: bool = True
    default: np.ndarray | None = None


def features(scope: Scope, parser: NodeDef) -> list[Feature] | None:
    """What a parser reads, or `None` if its keys are computed."""
    sparse, dense, ragged = (types(parser, name) for name in ("sparse_types", "Tdense", "ragged_value_types"))
    inputs = data_inputs(parser)
    defaults = [constant(scope, tensor) for tensor in inputs[len(inputs) - len(dense) :]]
    if parser.op == "ParseSingleExample":
        keys = [*parser.attr["sparse_keys"].list.s, *parser.attr["dense_keys"].list.s]
    else:  # After the records and their names come the sparse, dense and ragged keys, and then the defaults.
        values = (constant(scope, tensor) for tensor in inputs[2 : len(inputs) - len(dense)])
        keys = [key for value in values if value is not None for key in value.flat]
    if len(keys) != len(sparse) + len(dense) + len(ragged):
        return None
    names = (key.decode(errors="replace") for key in keys)
    groups = dict.fromkeys(("sparse_indices", "sparse_values", "sparse_shapes"), len(sparse))
    groups |= {"dense_values": len(dense), "ragged_values": len(ragged), "ragged_row_splits": len(ragged)}
    outputs = [(group, index) for group, count in groups.items() for index in range(count)]

    def tensors(form: str, index: int) -> tuple[str, ...]:
        # The graph numbers a node's outputs straight through; a function names each group.
        return tuple(
            f"{parser.name}:{group}:{index}" if scope.results else f"{parser.name}:{outputs.index((group, index))}"
            for group in groups
            if group.startswith(form)
        )

    found = [Feature(next(names), dtype, (None,), "sparse", tensors("sparse", at)) for at, dtype in enumerate(sparse)]
    for at, (dtype, default) in enumerate(zip(dense, defaults, strict=True)):
        shape = shape_from_proto(parser.attr["dense_shapes"].list.shape[at]) or ()
        optional = default is None or default.size > 0
        if None in shape:  # Its default is only what shorter lists are padded with.
            default = np.empty([size or 0 for size in shape], dtypes.to_numpy(dtype))
        elif default is not None:
            default = default.reshape([size or 0 for size in shape]) if optional else None
        found.append(Feature(next(names), dtype, shape, "dense", tensors("dense", at), optional, default))
    for at, dtype in enumerate(ragged):
        found.append(_as_built(scope, Feature(next(names), dtype, (None,), "ragged", tensors("ragged", at))))
    return found


def types(node: NodeDef, attribute: str) -> list[str]:
    """The element types that a node's attribute lists."""
    return [dtypes.from_number(number) for number in node.attr[attribute].list.type] if attribute in node.attr else []


def constant(scope: Scope, tensor: str) -> np.ndarray | None:
    """The values of a constant in the same scope, whatever shape they are given later."""
    node = scope.nodes.get(node_name(scope.source(tensor, ops.FORWARDING | {"Reshape"})))
    return tensor_protos.to_array(node.attr["value"].tensor) if node and node.op == "Const" else None


def _as_built(scope: Scope, feature: Feature) -> Feature:
    """Our own builder reads every feature as ragged, fills in its default, checks it, and then declares its shape."""
    for chain in _chains(scope, [node for node, at in scope.readers_of(feature.tensors[0]) if at == 0]):
        *steps, last = chain
        if last.op == "EnsureShape" and steps and steps[-1].op == "Reshape":
            shape = (shape_from_proto(last.attr["shape"].shape) or (None, None))[1:]
            filling = next((node for node in steps if node.op == "ConcatV2"), None)
            default = constant(scope, filling.input[1]) if filling else None
            if default is not None:
                default = default.reshape([-1 if size is None else size for size in shape])
            return Feature(feature.name, feature.dtype, shape, "dense", (f"{last.name}:0",), bool(filling), default)
    return feature


def _chains(scope: Scope, starts: list[NodeDef]) -> Iterator[list[Any]]:
    """Each way that values take from some nodes through the builder's steps, with the first other node."""
    pending = [[node] for node in starts]
    while pending:
        chain = pending.pop(0)
        if chain[-1].op in _BUILDERS_STEPS:
            pending += [[*chain, node] for node, at in scope.readers.get(chain[-1].name, ()) if at == 0]
        else:
            yield chain
