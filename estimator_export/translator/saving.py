"""Endpoints to a SavedModel in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building import graph_file
from estimator_export._base.graph.building.callbacks import refuse_python_callbacks
from estimator_export._base.wire.messages import MetaGraphDef
from estimator_export.errors import ExportError
from estimator_export.translator import tracking
from estimator_export.translator.endpoint import PREDICT, Endpoint, saved_names


def save(endpoints: Mapping[str, Endpoint], folder: Path) -> list[tf.Variable]:
    """Writes one signature for each endpoint, and the state that they use. Gives the variables that it wrote."""
    state = [item for endpoint in endpoints.values() for item in endpoint.state()]
    saved = {key: saved_names(endpoint.preprocessor.specs) for key, endpoint in endpoints.items()}
    functions = {key: endpoint.function(saved[key]) for key, endpoint in endpoints.items()}
    traced = {key: function.get_concrete_function() for key, function in functions.items()}
    for function in traced.values():
        refuse_python_callbacks(function.graph.as_graph_def())
    root = tracking.holder([*state, *tracking.captured_state(traced.values())])
    # Only a tf.function carries defaults, but saving traces it a second time.
    signatures = {key: functions[key] if endpoints[key].preprocessor.defaults else traced[key] for key in endpoints}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(root, str(folder), signatures, options)
    except AssertionError as error:
        raise ExportError(
            "The model uses a resource, such as a lookup table, whose Python object no longer exists. Create it once, "
            "outside the function that uses it, and keep a reference to it."
        ) from error
    _finish_signatures(folder, endpoints, saved)
    return list(root.weights)


def _finish_signatures(folder: Path, endpoints: Mapping[str, Endpoint], saved: Mapping[str, Mapping[str, str]]) -> None:
    """Writes what `tf.saved_model.save` has no way to be told: methods, and input names that are not node names."""
    names = {key: {stand_in: name for name, stand_in in saved[key].items() if stand_in != name} for key in endpoints}
    unfinished = [key for key, endpoint in endpoints.items() if names[key] or endpoint.method != PREDICT]

    def finish(meta_graph: MetaGraphDef) -> None:
        for key in unfinished:
            signature = meta_graph.signature_def[key]
            signature.method_name = endpoints[key].method
            _rename(signature.inputs, names[key])
            _rename(signature.defaults, names[key])

    if unfinished:
        graph_file.edit(folder, finish)


def _rename(entries: Any, names: Mapping[str, str]) -> None:
    # One input's new name may be another's old one, so all are taken out before any is put back.
    moved = {names[old]: entries.pop(old) for old in names.keys() & entries.keys()}
    for name, entry in moved.items():
        entries[name].CopyFrom(entry)
