"""The part of a graph that works on strings: decoding, parsing, hashing and lookups. A file starts after it."""

from collections.abc import Collection, Iterable, Mapping

import tensorflow as tf

from estimator_export._base.graph import ops, pixels, weights
from estimator_export._base.graph.graph import input_tensors, node_name
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.messages import NodeDef

_ARRANGING_OPS = frozenset({"Cast", "Identity", "Reshape", "SelectV2"})
"""By these, a number that was read from text gets its type, its shape and its default."""
_SPECTRA = ("AudioSpectrogram", "Mfcc")


def nodes(flat: FlatGraph, outputs: Collection[str], fed: Collection[str]) -> set[str]:
    """The nodes that a caller must stand in for, among those that compute `outputs` when `fed` is given."""
    path = flat.scope.upstream(outputs, fed)
    seeds = {name for name in path if _touches_strings(flat.op(name))}
    after = set(flat.scope.downstream(seeds, path))
    inside = flat.scope.inside_control_flow
    # Sparse and ragged values belong to the work until they are padded, and a parsed feature until it has its shape.
    ends = {name for name in after if ops.pads(path[name]) and not holds_weights(flat, [name], fed)}
    # A picture belongs to it until it has the model's size.
    decoded = set(flat.scope.downstream({name for name in seeds if path[name].op in ops.IMAGE_DECODERS}, path))
    resized = (name for name in decoded if path[name].op.startswith(ops.RESIZES))
    ends |= {name for name in resized if not holds_weights(flat, [name], fed)}
    ends |= {name for name in after if pixels.stored_options(path[name]) is not None}
    # So does a sound until it has its spectrum, for which neither format has ops.
    ends |= {name for name in after if path[name].op in _SPECTRA and not holds_weights(flat, [name], fed)}
    ends |= {node_name(tensor) for tensor in parsed_features(flat, path.values())} & after

    numbers = _arranged_numbers(flat, {name for name in seeds if path[name].op == "StringToNumber"}, path)

    def must_follow(node: NodeDef) -> bool:
        """Whether a node reads something from the work that a caller could not give."""
        if (
            node.op.startswith("TensorArray")
            and node.op != "TensorArrayV3"
            and node_name(input_tensors(node)[-1]) in work
        ):
            return True  # Its last input is the array's flow, which only looks like a number.
        if node.name in numbers and node.op in _ARRANGING_OPS:
            return not holds_weights(flat, [node.name], fed)
        read = [tensor for tensor in input_tensors(node) if node_name(tensor) in work and tensor not in fed]
        return any(node_name(one) in inside or flat.tensor(one).dtype in (tf.resource, tf.variant) for one in read)

    work: set[str] = set()
    grown = seeds | ends
    while grown:
        work |= after & flat.scope.upstream(grown, fed).keys()
        grown = {name for name in after - work if must_follow(path[name])}
    return work


def parsed_features(flat: FlatGraph, path: Iterable[NodeDef]) -> dict[str, parsers.Feature]:
    """The features that the `tf.Example` parsers among some nodes read, by each tensor that they give."""
    found = (parsers.features(flat.scope, node) or () for node in path if node.op in parsers.EXAMPLE_PARSERS)
    return {tensor: feature for features in found for feature in features for tensor in feature.tensors}


def holds_weights(flat: FlatGraph, tensors: Iterable[str], fed: Collection[str]) -> bool:
    """Whether trained values go into some tensors."""
    return bool(weights.holders(flat.graph, flat.scope.upstream(tensors, fed), every_layer=True))


def _arranged_numbers(flat: FlatGraph, readers: set[str], path: Mapping[str, NodeDef]) -> set[str]:
    """The nodes that give the numbers which `readers` take from text, with their values unchanged."""
    numeric = set(flat.scope.downstream(readers, path))

    def keeps_values(node: NodeDef) -> bool:
        op = flat.op(node.name)
        if node.op == "Cast":
            return op.outputs[0].dtype.is_floating or not op.inputs[0].dtype.is_floating
        if node.op == "SelectV2":  # It may fill in for an empty string, but not for a number.
            return node_name(node.input[0]) not in numeric
        return node.op in _ARRANGING_OPS

    return set(flat.scope.downstream(readers, {name: node for name, node in path.items() if keeps_values(node)}))


def _touches_strings(op: tf.Operation) -> bool:
    return op.type.startswith("LookupTable") or any(one.dtype == tf.string for one in (*op.inputs, *op.outputs))
