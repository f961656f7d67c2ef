"""The constants of a graph that name files, and so may become an export's assets."""

import os
from collections.abc import Collection

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import GraphDef, NodeDef


def possible_assets(graph_def: GraphDef, targets: Collection[str]) -> dict[str, str]:
    """`{tensor: path}` for each constant of the graph itself that is the whole path of a file that `targets` read."""
    top, found = Frame.of(graph_def), {}
    if not any(map(ops.file_inputs, top.graph.path(targets))):
        return {}
    for frame, reader in top.running(targets):
        if source := path_constant(frame, reader):
            found[f"{source.name}:0"] = texts(source)[0]
    return found


def path_constant(frame: Frame, reader: NodeDef) -> NodeDef | None:
    """The constant of the graph itself that is the whole path of the one file which a node reads."""
    if reader.op not in ops.ONE_FILE_READERS:
        return None
    [tensor] = ops.file_inputs(reader)
    if frame.scope.nodes.get(node_name(tensor), reader).op == "PlaceholderWithDefault":
        return None  # A request may name another file.
    home, source = frame.origin(tensor)
    is_scalar = texts(source) and not source.attr["value"].tensor.tensor_shape.dim
    return source if is_scalar and not home.caller else None


def texts(node: NodeDef) -> list[str]:
    """The values of a string constant that are not empty. Any other node has none."""
    if node.op != "Const" or node.attr["dtype"].type != dtypes.DTYPES["string"].number:
        return []
    return [os.fsdecode(value) for value in node.attr["value"].tensor.string_val if value]
