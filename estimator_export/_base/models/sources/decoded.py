"""Where the pixels of an image input, and the columns of a CSV input, are ready for the model."""

from collections.abc import Collection, Iterator, Sequence

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, node_name, reading_values
from estimator_export._base.graph.inputs import column_names
from estimator_export._base.graph.pixels import stored_options
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire.messages import NodeDef

_LAYERS = (*ops.CONVOLUTIONS, "BiasAdd")


def readers(graph: Graph, tensor: str) -> list[NodeDef]:
    """The graph's own nodes that a tensor's values reach, nearest first."""
    scope = graph.top
    return [scope.nodes[name] for name in scope.after([tensor], reading_values(scope.nodes))]


def outside_loops(graph: Graph, tensor: str) -> Iterator[NodeDef]:
    """Those of a tensor's `readers` that lie in no 1.x branch or loop."""
    return (node for node in readers(graph, tensor) if node.name not in graph.top.inside_control_flow)


def pixels(editor: Editor, graph: Graph, files: str, outputs: Collection[str]) -> tuple[str, tf.TensorSpec] | None:
    """The first image or batch of images through which alone some files reach the outputs."""
    frame = Frame(graph, graph.top)
    needed = editor.upstream(outputs)
    steps = [node.name for node in outside_loops(graph, files) if node.name in needed]
    specs = editor.outputs_of(steps)
    for name in steps:  # Our own decoder marks its result.
        if stored_options(editor.nodes[name]) is not None and specs[f"{name}:0"].shape.rank in (3, 4):
            return f"{name}:0", specs[f"{name}:0"]
    for tensor in specs:
        spec = specs[tensor]
        if (
            spec.shape.rank is None and editor.nodes[node_name(tensor)].op in ops.LIST_STACKS
        ):  # Freezing drops its shape.
            spec = tf.TensorSpec([None] * 4, spec.dtype)
        if spec.shape.rank not in (3, 4) or not (spec.dtype.is_floating or spec.dtype.is_integer):
            continue
        before = graph.path([tensor])
        if any(node.op in (*_LAYERS, *ops.VARIABLE_OPS) for node in before):
            return None
        is_decoded = any(node.op in ops.IMAGE_DECODERS for node in before)
        after_cut = (node for _, node in frame.sources(outputs, [tensor]))
        if is_decoded and not any(node.op in ops.IMAGE_DECODERS for node in after_cut):
            while len(graph.top.readers_of(tensor)) == 1 and (copies := graph.top.copies_of(tensor)):
                [tensor] = copies  # Which may declare more of the shape.
            return tensor, tf.TensorSpec(spec.shape.merge_with(specs.get(tensor, spec).shape), spec.dtype)
    return None


def columns(graph: Graph, parser: NodeDef, names: Sequence[str], needed: Collection[str]) -> dict[str, str]:
    """The tensor of each column that is used. Only our own builder leaves the columns' `names` in the graph."""
    scope, found = graph.top, {}
    for cell in column_names.cells(parser):
        if names:
            if field := _field(graph, cell.tensor, len(names), names.count(names[cell.place])):
                found[names[cell.place]] = field
        elif any(reader.name in needed for reader, _ in scope.readers_of(cell.tensor)):
            found[cell.name] = cell.tensor
    return {name: tensor for name, tensor in found.items() if node_name(tensor) in needed}


def _field(graph: Graph, cells: str, count: int, width: int) -> str | None:
    """Our builder stacks a field's cells, reads any numbers from them, and then gives them their declared shape."""
    scope = graph.top
    stack = next(
        (node for node in readers(graph, cells) if node.op == "Pack" and node.attr["N"].i == width < count), None
    )
    if stack is None:
        return None
    start = stack
    if any(reader.op == "StringStrip" for reader, _ in scope.readers_of(stack.name)):
        numbers = (node for node in readers(graph, f"{stack.name}:0") if node.op == "StringToNumber")
        start = next(node for node in numbers if scope.nodes[node_name(node.input[0])].op == "Reshape")
    shaped = (node for node in readers(graph, f"{start.name}:0") if node.op == "Reshape")
    return next((f"{node.name}:0" for node in shaped if _starts_with_batch(graph, node)), None)


def _starts_with_batch(graph: Graph, reshape: NodeDef) -> bool:
    shape = graph.top.constant(reshape.input[1])
    return shape is not None and shape.ravel()[:1].tolist() == [-1]
