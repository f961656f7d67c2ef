"""Endpoints to a SavedModel in a folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.callbacks import refuse_python_callbacks
from estimator_export._base.wire import protos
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
    _finish_signatures(folder / "saved_model.pb", endpoints, saved)
    return list(root.weights)


def _finish_signatures(path: Path, endpoints: Mapping[str, Endpoint], saved: Mapping[str, Mapping[str, str]]) -> None:
    """Writes what `tf.saved_model.save` has no way to be told: methods, and input names that are not node names."""
    saved_model = protos.UnparsedSavedModel.FromString(path.read_bytes())
    meta_graph = tf.compat.v1.MetaGraphDef.FromString(saved_model.meta_graphs[0])
    changed = False
    for key, endpoint in endpoints.items():
        signature = meta_graph.signature_def[key]
        names = {stand_in: name for name, stand_in in saved[key].items() if stand_in != name}
        if names or endpoint.method != PREDICT:
            changed = True
            signature.method_name = endpoint.method
            _rename(signature.inputs, names)
            _rename(signature.defaults, names)
    if changed:
        saved_model.meta_graphs[0] = meta_graph.SerializeToString(deterministic=True)
        path.write_bytes(saved_model.SerializeToString())
        (path.parent / "fingerprint.pb").unlink(missing_ok=True)  # It describes the file as it was.


def _rename(entries: Any, names: Mapping[str, str]) -> None:
    # One input's new name may be another's old one, so all are taken out before any is put back.
    moved = {names[old]: entries.pop(old) for old in names.keys() & entries.keys()}
    for name, entry in moved.items():
        entries[name].CopyFrom(entry)
