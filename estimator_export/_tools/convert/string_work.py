"""The part of a graph that works on strings: decoding, parsing, hashing and lookups. A file starts after it."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import ops, parsers
from estimator_export._base.graph.contents import IMAGE_DECODERS
from estimator_export._base.graph.graph import node_name
from estimator_export._tools.convert.flat_graph import FlatGraph, data_inputs

Path = Mapping[str, Any]

_ARRANGING_OPS = frozenset({"Cast", "Identity", "Reshape", "SelectV2"})
"""By these, a number that was read from text gets its type, its shape and its default."""


def nodes(flat: FlatGraph, outputs: Collection[str], fed: Collection[str]) -> set[str]:
    """The nodes that a caller must stand in for, among those that compute `outputs` when `fed` is given."""
    path = flat.scope.upstream(outputs, fed)
    seeds = {name for name in path if _touches_strings(flat.op(name))}
    after = downstream(flat, seeds, path)
    inside = inside_control_flow(flat, path)
    # Sparse and ragged values belong to the work until they are padded, and a parsed feature until it has its shape.
    ends = {name for name in after if ops.pads(path[name]) and not holds_weights(flat, [name], fed)}
    # A picture belongs to it until it has the model's size.
    decoded = downstream(flat, {name for name in seeds if path[name].op in IMAGE_DECODERS}, path)
    ends |= {name for name in decoded if path[name].op.startswith("Resize") and not holds_weights(flat, [name], fed)}
    ends |= {node_name(tensor) for tensor in parsed_features(flat, path.values())} & after

    numbers = _arranged_numbers(flat, {name for name in seeds if path[name].op == "StringToNumber"}, path)

    def must_follow(node: Any) -> bool:
        """Whether a node reads something from the work that a caller could not give."""
        if (
            node.op.startswith("TensorArray")
            and node.op != "TensorArrayV3"
            and node_name(data_inputs(node)[-1]) in work
        ):
            return True  # Its last input is the array's flow, which only looks like a number.
        if node.name in numbers and node.op in _ARRANGING_OPS:
            return not holds_weights(flat, [node.name], fed)
        read = [tensor for tensor in data_inputs(node) if node_name(tensor) in work and tensor not in fed]
        return any(node_name(one) in inside or flat.tensor(one).dtype in (tf.resource, tf.variant) for one in read)

    work: set[str] = set()
    grown = seeds | ends
    while grown:
        work |= after & flat.scope.upstream(grown, fed).keys()
        grown = {name for name in after - work if must_follow(path[name])}
    return work


def parsed_features(flat: FlatGraph, path: Iterable[Any]) -> dict[str, parsers.Feature]:
    """The features that the `tf.Example` parsers among some nodes read, by each tensor that they give."""
    found = (parsers.features(flat.scope, node) or () for node in path if node.op in parsers.EXAMPLE_PARSERS)
    return {tensor: feature for features in found for feature in features for tensor in feature.tensors}


def holds_weights(flat: FlatGraph, tensors: Iterable[str], fed: Collection[str]) -> bool:
    """Whether trained values go into some tensors. A product within a loop may be a decoder's, and does not count."""
    nodes = flat.scope.upstream(tensors, fed).values()
    return any(node.op in ops.WEIGHTED_OPS or _is_float_variable(node) for node in nodes)


def _arranged_numbers(flat: FlatGraph, readers: set[str], path: Path) -> set[str]:
    """The nodes that give the numbers which `readers` take from text, with their values unchanged."""
    numeric = downstream(flat, readers, path)

    def keeps_values(node: Any) -> bool:
        op = flat.op(node.name)
        if node.op == "Cast":
            return op.outputs[0].dtype.is_floating or not op.inputs[0].dtype.is_floating
        if node.op == "SelectV2":  # It may fill in for an empty string, but not for a number.
            return node_name(node.input[0]) not in numeric
        return node.op in _ARRANGING_OPS

    return downstream(flat, readers, {name: node for name, node in path.items() if keeps_values(node)})


def _is_float_variable(node: Any) -> bool:
    return node.op in ops.VARIABLE_OPS and tf.as_dtype(node.attr["dtype"].type).is_floating


def _touches_strings(op: tf.Operation) -> bool:
    return op.type.startswith("LookupTable") or any(one.dtype == tf.string for one in (*op.inputs, *op.outputs))


def _readers(flat: FlatGraph, name: str, path: Path) -> list[Any]:
    return [node for node, _ in flat.scope.readers.get(name, ()) if node.name in path]


def downstream(flat: FlatGraph, seeds: set[str], path: Path) -> set[str]:
    """The seeds, and every node that their results flow into."""
    found, pending = set(seeds), list(seeds)
    while pending:
        new = {node.name for node in _readers(flat, pending.pop(), path)} - found
        found |= new
        pending += new
    return found


def inside_control_flow(flat: FlatGraph, path: Path) -> set[str]:
    """The nodes whose results exist only within one of TensorFlow 1's branches or loops."""

    def step(node: Any) -> int:
        reads = {flat.scope.nodes[node_name(tensor)].op for tensor in data_inputs(node)}
        if node.op == "Enter" or (node.op == "Switch" and "LoopCond" not in reads):
            return 1
        if node.op == "Exit" or (node.op == "Merge" and "NextIteration" not in reads):
            return -1
        return 0

    depths = {name: 1 for name, node in path.items() if step(node) == 1}
    pending = list(depths)
    while pending:
        name = pending.pop()
        for node in _readers(flat, name, path):
            if node.op != "NextIteration" and depths[name] + step(node) > depths.get(node.name, 0):
                depths[node.name] = depths[name] + step(node)
                pending.append(node.name)
    return {*depths, *(name for name, node in path.items() if node.op == "NextIteration")}
