"""The files that a graph reads by a path of its own. An export is complete only if they are among its assets."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from estimator_export._base.graph import ops
from estimator_export._base.graph.assets import texts
from estimator_export._base.graph.description import Description, init_ops
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name
from estimator_export._base.wire.signature import Signature

_FIX = (
    "The export would fail, or answer otherwise, once that file is moved or changed. Read it in Python and give the "
    "graph its contents, fill a table with tf.lookup.TextFileInitializer or, for export_model, wrap the path in a "
    "tf.saved_model.Asset that is made outside the function."
)


def outside(description: Description, signature: Signature | None = None) -> Finding | None:
    """Finds the files, other than its assets, that an export reads in a signature or else as it loads."""
    if signature:  # A loader gives the assets' places to the init op alone.
        paths = [path for _, path in _constant_paths(description, *signature.tensors)]
    else:
        paths = [
            path
            for frame, path in _constant_paths(description, init_ops(description.meta_graph), ())
            if frame.caller or not (description.folder / "assets" / Path(path).name).is_file()
        ]
    if not paths:
        return None
    shown = ", ".join(map(repr, sorted(set(paths))[:3]))
    summary = f"It reads {shown}, which is not part of the export."
    return Finding(Fault.OUTSIDE_FILE, summary, (_FIX,))


def _constant_paths(
    description: Description, targets: Collection[str], fed: Collection[str]
) -> Iterator[tuple[Frame, str]]:
    """The constants that paths are made of, except those of a path that a request or a TensorFlow 2 asset gives."""
    graph_def, top = description.meta_graph.graph_def, description.frame
    in_functions = any(ops.file_inputs(node) for function in graph_def.library.function for node in function.node_def)
    if not in_functions and not any(map(ops.file_inputs, graph_def.node)):
        return
    inputs = set(map(node_name, fed))
    for frame, node in top.running(targets, fed):
        if in_functions and node.op == "TensorSliceDataset":  # A dataset of files hands each name to a function.
            sources = frame.sources(node.input, fed, stop=lambda source: bool(ops.file_inputs(source)))
            yield from ((inner, text) for inner, one in sources for text in texts(one) if os.path.isfile(text))  # noqa: PTH113
        for tensor in ops.file_inputs(node):
            parts = list(frame.sources([tensor], fed))
            from_outside = (one for inner, one in parts if inner is top)
            if not any(one.name in inputs or one.op in ops.PLACEHOLDERS | ops.VARIABLE_OPS for one in from_outside):
                yield from ((inner, text) for inner, one in parts for text in texts(one))
