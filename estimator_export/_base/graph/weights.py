"""Which of a graph's nodes hold trained values, and which depend on those."""

from collections.abc import Mapping

from estimator_export._base.graph import ops, pixels
from estimator_export._base.graph.graph import Graph, reading_values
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
    layers = [name for name, node in path.items() if node.op in ops.WEIGHTED_OPS or _is_embedding(node)]
    marked = (name for name, node in graph.top.nodes.items() if layers and pixels.stored_options(node) is not None)
    decoders = graph.top.upstream(marked)  # A product in our decoder only resizes a picture.
    return variables + [name for name in layers if name not in decoders]


def dependents(graph: Graph, path: Path, *, every_layer: bool = False, by_value: bool = False) -> set[str]:
    """The `holders`, and the nodes that depend on them. With `by_value`, needing only a shape does not count."""
    within = reading_values(path) if by_value else path
    return set(graph.top.downstream(holders(graph, path, every_layer=every_layer), within))


def _is_captured(graph: Graph, node: NodeDef) -> bool:
    """Whether a node stands for a float variable in a traced function. A table looks the same until it is read."""
    if node.op not in ops.PLACEHOLDERS or dtypes.from_number(node.attr["dtype"].type) != "resource":
        return False
    uses = graph.uses(node.name, lambda reader, _: reader.op in ops.FORWARDING)
    return any(reader.op in ("ReadVariableOp", "ResourceGather") and _gives_floats(reader) for _, reader, _ in uses)


def _is_embedding(node: NodeDef) -> bool:
    return node.op in ops.GATHERS and ops.embeds(node) and _gives_floats(node)


def _gives_floats(node: NodeDef) -> bool:
    return any("float" in dtypes.from_number(node.attr[key].type) for key in ("dtype", "Tparams") if key in node.attr)
