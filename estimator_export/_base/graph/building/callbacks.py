"""The one fault that no export may have: a call back into Python."""

import tensorflow as tf

from estimator_export._base.graph.ops import calls_python, named
from estimator_export.errors import ExportError


def refuse_python_callbacks(graph_def: tf.compat.v1.GraphDef) -> None:
    """Raises `ExportError` if the graph, or a function in it, calls back into Python."""
    found = [named(node) for node in graph_def.node if calls_python(node)]
    for function in graph_def.library.function:
        found += [
            f"{node.name!r} ({node.op}, in the function {function.signature.name!r})"
            for node in function.node_def
            if calls_python(node)
        ]
    if found:
        more = f" and {len(found) - 3} more" if len(found) > 3 else ""
        raise ExportError(
            f"The graph to export calls Python at node {', '.join(found[:3])}{more}. A SavedModel does not hold "
            "Python code, so no other process could run it. Replace tf.py_func, tf.py_function or tf.numpy_function "
            "with TensorFlow ops, or build that node only when mode is not PREDICT."
        )
