"""The one way to cut a part out of a graph, and the edits that make its nodes portable."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow.compat.v1 as v1

from estimator_export._base import tf_private
from estimator_export._base.graph.graph import functions_of, node_name, tensor_name, walk


def part_of(graph_def: v1.GraphDef, nodes: Iterable[v1.NodeDef]) -> v1.GraphDef:
    """A new graph with copies of some nodes, free to run anywhere, and the functions that they call."""
    part = v1.GraphDef(versions=graph_def.versions, node=nodes)
    functions = functions_of(graph_def)

    def called(by: Iterable[v1.NodeDef]) -> Iterator[str]:
        names = (name for node in by for name in (node.op, *(one.name for one in function_references(node))))
        return (name for name in names if name in functions)

    for name in walk(called(part.node), lambda caller: called(functions[caller].node_def)):
        part.library.function.append(functions[name])
    for node in part.node:
        unpin(node)
    return part


def traced(
    function: Callable[..., Any], inputs: Sequence[tuple[str, v1.TensorSpec]], scope: str, *, in_function: bool = False
) -> tuple[list[v1.NodeDef], Any]:
    """The nodes that a function of some tensors makes, to add to their graph, and its results' names.

    Args:
        scope: What the new nodes' names start with.
        in_function: Whether they are for a function's body, which spells tensors in its own way.
    """
    with v1.Graph().as_default() as graph:
        stand_ins = [v1.placeholder(spec.dtype, spec.shape) for _, spec in inputs]
        results = function(*stand_ins)
    given = {stand_in.op.name: tensor for stand_in, (tensor, _) in zip(stand_ins, inputs, strict=True)}

    def name(op: v1.Operation) -> str:
        return node_name(given[op.name]) if op.name in given else f"{scope}/{op.name}"

    def spelled(tensor: v1.Tensor) -> str:
        output = f"{tensor.op.op_def.output_arg[0].name}:" if in_function else ""
        return given.get(tensor.op.name) or f"{name(tensor.op)}:{output}{tensor.value_index}"

    nodes = []
    for op in graph.get_operations()[len(inputs) :]:
        read = [spelled(tensor) if in_function else spelled(tensor).removesuffix(":0") for tensor in op.inputs]
        waits = [f"^{name(earlier)}" for earlier in op.control_inputs]
        nodes.append(v1.NodeDef(name=name(op), op=op.type, input=read + waits, attr=op.node_def.attr))
        unpin(nodes[-1])
    return nodes, v1.nest.map_structure(spelled, results)


def function_references(node: v1.NodeDef) -> Iterator[v1.NameAttrList]:
    """The attribute values by which a node names functions."""
    for value in node.attr.values():
        if value.HasField("func"):
            yield value.func
        yield from value.list.func


def rewire(nodes: Iterable[v1.NodeDef], replacements: Mapping[str, str]) -> None:
    """Makes some nodes read other tensors in place of some. Those are keyed by their `tensor_name`."""
    for node in nodes:
        for position, old in enumerate(node.input):
            if (new := replacements.get(tensor_name(old), old).removesuffix(":0")) != old:
                node.input[position] = new


def drop_waits(nodes: Iterable[v1.NodeDef], is_dropped: Callable[[str], bool]) -> None:
    """Removes the control edges by which some nodes wait for others, which `is_dropped` picks by name."""
    for node in nodes:
        node.input[:] = [name for name in node.input if not (name.startswith("^") and is_dropped(name[1:]))]


def unpin(node: v1.NodeDef) -> None:
    """Lets a node run on any device, and apart from any other node."""
    node.ClearField("device")
    node.attr.pop(tf_private.COLOCATION_ATTRIBUTE, None)


def identity(name: str, inputs: Sequence[str], dtype: int) -> v1.NodeDef:
    """A node that hands on its first input. Copy it over a node to replace that one."""
    return v1.NodeDef(name=name, op="Identity", input=inputs, attr={"T": v1.AttrValue(type=dtype)})


@functools.cache
def op_def(op: str) -> Any:
    """The definition of an op, or `None` if this TensorFlow has none."""
    try:
        return v1.Graph().op_def_for_type(op)
    except (v1.errors.NotFoundError, RuntimeError):
        return None
