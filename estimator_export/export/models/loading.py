"""From whatever the user calls a model, an object or a path, to a `ModelAdapter`."""

import os
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError, ModelError
from estimator_export.export.models import keras_files
from estimator_export.export.models.base import ModelAdapter
from estimator_export.export.models.callables import CallableAdapter
from estimator_export.export.models.keras_models import cut, keras_adapter, library_of
from estimator_export.export.models.saved_models import LoadedSavedModel, SavedModelAdapter
from estimator_export.runtime import locate
from estimator_export.wire.signature import choose


def load_model(
    model: Any,
    *,
    weights: locate.PathLike | None = None,
    output_layer: str | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
) -> ModelAdapter:
    """Makes any model callable on features. The arguments are `export_model`'s."""
    require_eager()
    is_path = isinstance(model, str | bytes | os.PathLike)
    path = locate.local(model) if is_path else None
    if path and not path.exists():
        raise ModelError(f"{path} does not exist. Expected a SavedModel folder, or a .keras, .h5 or .json file.")
    is_saved_model = path is not None and (path.is_dir() or path.name in locate.GRAPH_FILES)
    if weights is not None and (is_saved_model or not is_path):
        raise ConfigError("A weights file goes with the path of a Keras file, such as architecture.json.")
    if signature_name is not None and not is_saved_model:
        raise ConfigError("A signature name chooses among the signatures of a SavedModel folder, and this is not one.")
    if isinstance(model, ModelAdapter):
        return model
    if path is None:
        model = cut(model, output_layer) if output_layer else model
        return keras_adapter(model) if library_of(model) else CallableAdapter(model)
    if not is_saved_model:
        weights_path = None if weights is None else locate.local(weights)
        return keras_adapter(
            keras_files.load(path, weights=weights_path, output_layer=output_layer, allow_code=allow_code)
        )
    folder = locate.find(path)
    if output_layer and (folder / keras_files.METADATA).exists():
        return keras_adapter(keras_files.load_saved_model(folder, output_layer))
    saved = LoadedSavedModel(folder)
    signature = choose(saved.model.signatures, signature_name)
    return SavedModelAdapter(saved, saved.inner_signature(signature, output_layer) if output_layer else signature)


def require_eager() -> None:
    if not tf.executing_eagerly():
        raise ConfigError(
            "This needs TensorFlow 2's eager mode, but a graph is being built or eager execution is disabled. Save the "
            "model, and run `estimator-export export` on the file."
        )
