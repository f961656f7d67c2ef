"""What is refused, and what is warned about, before an export is published. Both read protos, whatever wrote them."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export.errors import ExportError

DEFAULT_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY

_log = logging.getLogger(__name__)
_PYTHON_OPS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})


def refuse_python_callbacks(graph_def: tf.compat.v1.GraphDef) -> None:
    """Raises `ExportError` if the graph, or a function in it, calls back into Python."""
    found = [f"{node.name!r} ({node.op})" for node in graph_def.node if node.op in _PYTHON_OPS]
    for function in graph_def.library.function:
        found += [
            f"{node.name!r} ({node.op}, in the function {function.signature.name!r})"
            for node in function.node_def
            if node.op in _PYTHON_OPS
        ]
    if found:
        more = f" and {len(found) - 3} more" if len(found) > 3 else ""
        raise ExportError(
            f"The graph to export calls Python at node {', '.join(found[:3])}{more}. A SavedModel does not hold "
            "Python code, so no other process could run it. Replace tf.py_func, tf.py_function or tf.numpy_function "
            "with TensorFlow ops, or build that node only when mode is not PREDICT."
        )


def warn_about_signatures(signatures: Mapping[str, Any]) -> None:
    """Logs a warning for each thing in `{name: SignatureDef}` that will trip a client."""
    signatures = {name: signature for name, signature in signatures.items() if not name.startswith("__")}
    if not signatures:
        _log.warning("The export has no signature, not even %r, so nothing can be predicted.", DEFAULT_SIGNATURE)
    elif DEFAULT_SIGNATURE not in signatures:
        _log.warning(
            "The export has no %r signature, so every request must name one of %s "
            '(--signature-name, or "signature_name" in the request).',
            DEFAULT_SIGNATURE,
            sorted(signatures),
        )
    faults: dict[str, list[str]] = {}
    for name, signature in sorted(signatures.items()):
        for fault in _batching_faults(signature):
            faults.setdefault(fault, []).append(name)
    for fault, names in faults.items():
        _log.warning("Signature %s: %s", ", ".join(map(repr, names)), fault)


def _batching_faults(signature: Any) -> list[str]:
    inputs, outputs = _known_shapes(signature.inputs), _known_shapes(signature.outputs)
    faults = [
        f"input {name!r} has shape (), which gcloud and row requests cannot feed: they always send a batch. "
        "Give its placeholder shape=[None] and map over it, or use build_serving_input_fn."
        for name, shape in inputs.items()
        if not shape
    ]
    if any(shape[:1] == [None] for shape in inputs.values()):
        faults += [
            f"output {name!r} has shape {tuple(shape)} whatever the batch size, so it does not have one row per "
            "instance and row requests will fail. Give it a leading batch dimension, or leave it out."
            for name, shape in outputs.items()
            if shape[:1] != [None]
        ]
    return faults


def _known_shapes(infos: Mapping[str, Any]) -> dict[str, list[int | None]]:
    """The shapes of the dense tensors whose rank is known."""
    return {
        name: tf.TensorShape(info.tensor_shape).as_list()
        for name, info in sorted(infos.items())
        if info.name and not info.tensor_shape.unknown_rank
    }
