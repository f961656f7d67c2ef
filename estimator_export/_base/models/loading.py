"""From whatever the user calls a model, an object or a path, to a `ModelAdapter`."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.models import keras_files
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.callables import CallableAdapter
from estimator_export._base.models.keras_models import cut, keras_adapter, library_of
from estimator_export._base.models.pinned import PinnedAdapter
from estimator_export._base.models.saved_models import LoadedSavedModel, SavedModelAdapter
from estimator_export._base.models.sources.cut import Cut, Tensors
from estimator_export._base.models.sources.files import ModelFiles
from estimator_export._base.models.sources.staging import Staged
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.wire.signature import choose
from estimator_export.errors import ConfigError


def load_model(
    model: Any,
    *,
    weights: locate.PathLike | None = None,
    output_layer: str | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
    feeds: Tensors | None = None,
    fetches: Tensors | None = None,
    constants: Mapping[str, Any] | None = None,
    moving_averages: bool | None = None,
    allow_outside_files: bool = False,
    features: bool = False,
) -> ModelAdapter:
    """Makes any model callable on features. The arguments are `export_model`'s, and `export --features`."""
    require_eager()
    cutting = dataclasses.replace(Cut.of(feeds, fetches, constants), features=features)
    is_path = isinstance(model, str | bytes | os.PathLike)
    name = os.fsdecode(model) if is_path else ""
    # A copy of a folder on this machine would not show where its links lead.
    form = locate.find_any(name.removeprefix("file://")) if is_path else None
    if moving_averages and (form is None or form.kind is not Kind.CHECKPOINT):
        raise ConfigError("Moving averages are taken from a checkpoint with its .meta, and this is not one.")
    if weights is not None and (form is None or form.kind is not Kind.KERAS_FILE):
        raise ConfigError("A weights file goes with the path of a Keras file, such as architecture.json.")
    if form and form.kind is not Kind.KERAS_FILE:
        if not (output_layer and (form.path / keras_files.METADATA).exists()):
            if output_layer and form.kind is not Kind.SAVED_MODEL:  # A graph has no layers, so this names a node.
                cutting = dataclasses.replace(cutting, fetches={**cutting.fetches, output_layer: output_layer})
                output_layer = None
            staged = Staged(
                form,
                name,
                cutting,
                signature_name,
                moving_averages=moving_averages,
                allow_outside_files=allow_outside_files,
            )
            return _graph_adapter(staged, output_layer)
        files = ModelFiles(form, name, allow_outside_files)
        model, output_layer = keras_files.load_saved_model(files, output_layer), None
    elif signature_name is not None:
        raise ConfigError("A signature name chooses among the signatures of a SavedModel folder, and this is not one.")
    elif form:
        weights_path = None if weights is None else locate.local(weights)
        files = ModelFiles(form, name, allow_outside_files)
        model = keras_files.load(files, weights=weights_path, output_layer=output_layer, allow_code=allow_code)
        output_layer = None
    if features:
        raise ConfigError("--features takes the decoder or parser off a SavedModel or a graph, and this is not one.")
    if cutting.feeds or cutting.fetches:
        raise ConfigError(
            "Feeds and fetches name the tensors of a frozen graph, a checkpoint or a SavedModel. To end a Keras model "
            "at a layer, use output_layer= (--output-layer)."
        )
    if not isinstance(model, ModelAdapter):
        model = cut(model, output_layer) if output_layer else model
        model = keras_adapter(model) if library_of(model) else CallableAdapter(model)
    return PinnedAdapter(model, cutting.constants) if cutting.constants else model


def _graph_adapter(staged: Staged, output_layer: str | None) -> SavedModelAdapter:
    saved = LoadedSavedModel(staged)
    signature = choose(saved.model.signatures, staged.signature_name)
    return SavedModelAdapter(saved, saved.inner_signature(signature, output_layer) if output_layer else signature)


def require_eager() -> None:
    if not tf.executing_eagerly():
        raise ConfigError(
            "This needs TensorFlow 2's eager mode, but a graph is being built or eager execution is disabled. Save the "
            "model, and run `estimator-export export` on the file."
        )
