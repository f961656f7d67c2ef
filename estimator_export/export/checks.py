"""What is refused, and what is warned about, before an export is published. Both read protos, whatever wrote them."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export.errors import ExportError
from estimator_export.runtime.analysis import hazards
from estimator_export.runtime.analysis.description import calls_python
from estimator_export.wire.signature import show_names, signatures_from_proto

_log = logging.getLogger(__name__)


def refuse_python_callbacks(graph_def: tf.compat.v1.GraphDef) -> None:
    """Raises `ExportError` if the graph, or a function in it, calls back into Python."""
    found = [f"{node.name!r} ({node.op})" for node in graph_def.node if calls_python(node)]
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


def warn_about_signatures(signature_defs: Mapping[str, Any]) -> None:
    """Logs a warning for each thing in `{name: SignatureDef}` that will trip a client, as `inspect` would."""
    signatures = signatures_from_proto(signature_defs)
    for hazard in hazards.of_model(signatures):
        _log.warning("%s", hazard)
    affected: dict[str, list[str]] = {}
    for key, signature in signatures.items():
        for hazard in hazards.of_signature(signature):
            affected.setdefault(hazard, []).append(key)
    for hazard, keys in affected.items():
        _log.warning("Signature %s: %s", show_names(keys), hazard)
