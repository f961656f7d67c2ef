"""Which of a graph's nodes hold trained values, and which depend on those."""

from collections.abc import Iterable, Mapping

from estimator_export._base.graph import ops, pixels
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, data_inputs, reading_values
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef

Path = Mapping[str, NodeDef]
"""Some of a graph's own nodes, by name."""


def holders(graph: Graph, path: Path, *, every_layer: bool = False) -> list[str]:
    """The float variables on a path. A frozen graph has none, so there it is the layers' products and embeddings.

    Args:
        every_layer: Whether those count beside variables too, since their weights may be constants.
    """
    variables = [name for name, node in path.items() if ops.is_float_variable(node) or _is_captured(graph, node)]
    if variables and not every_layer:
        return variables
    layers = [name for name, node in path.items() if _is_layer(node)]
    marked = (name for name, node in graph.top.nodes.items() if layers and pixels.stored_options(node) is not None)
    decoders = graph.top.upstream(marked)  # A product in our decoder only resizes a picture.
    return variables + [name for name in layers if name not in decoders]


def dependents(graph: Graph, path: Path, *, every_layer: bool = False, by_value: bool = False) -> set[str]:
    """The `holders`, and the nodes that depend on them. With `by_value`, needing only a shape does not count."""
    within = reading_values(path) if by_value else path
    return set(graph.top.downstream(holders(graph, path, every_layer=every_layer), within))


def prepared(graph: Graph, path: Path, weighted: set[str], tensors: Iterable[str]) -> set[str]:
    """The nodes whose values are computed from some tensors, and from none of the `weighted` ones."""
    return set(graph.top.after(tensors, reading_values(path) - weighted))


def are_used_in(graph: Graph, call: NodeDef) -> bool:
    """Whether a loop or a call computes with weights."""
    for frame, node in Frame(graph, graph.top).running([call.name], call.input):
        if node.op == "Einsum":  # A decoder has these too, for matrices that it computes.
            operands = (frame.origin(tensor)[1] for tensor in data_inputs(node))
            if any(one.op == "Const" and len(one.attr["value"].tensor.tensor_shape.dim) > 1 for one in operands):
                return True
        elif _is_layer(node) or _reads_floats(node):
            return True
    return False


def is_drawn(graph: Graph, initializer: str) -> bool:
    """Whether a variable's initializer gives it random values."""
    return any(map(ops.draws, graph.path([initializer])))


def _is_captured(graph: Graph, node: NodeDef) -> bool:
    """Whether a node stands for a float variable in a traced function. A table looks the same until it is read."""
    if node.op not in ops.PLACEHOLDERS or dtypes.from_number(node.attr["dtype"].type) != "resource":
        return False
    uses = graph.uses(node.name, lambda reader, _: reader.op in ops.FORWARDING)
    return any(_reads_floats(reader) for _, reader, _ in uses)


def _reads_floats(node: NodeDef) -> bool:
    return node.op in ("ReadVariableOp", "ResourceGather") and _gives_floats(node)


def _is_layer(node: NodeDef) -> bool:
    return node.op in ops.WEIGHTED_OPS or (node.op in ops.GATHERS and ops.embeds(node) and _gives_floats(node))


def _gives_floats(node: NodeDef) -> bool:
    return any("float" in dtypes.from_number(node.attr[key].type) for key in ("dtype", "Tparams") if key in node.attr)
