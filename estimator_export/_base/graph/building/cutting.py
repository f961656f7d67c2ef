"""The one way to cut a part out of a graph, and the edits that make its nodes portable."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import tensorflow.compat.v1 as v1

from estimator_export._base import tf_private
from estimator_export._base.graph.graph import functions_of, tensor_name, walk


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
