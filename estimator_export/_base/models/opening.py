"""The one way from whatever the user calls a model, an object or a path, to a `ModelAdapter`.

What reads files is imported when a path is given, since a model in memory needs none of it.
"""

import dataclasses
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf

from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.callables import CallableAdapter
from estimator_export._base.models.keras_models import cut, keras_adapter, library_of
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.tensor_types import KerasModel
from estimator_export._base.wire.signature import choose
from estimator_export.errors import ConfigError


def open_model(model: Any, options: ModelOptions | None = None) -> ModelAdapter:
    """Makes any model but an Estimator callable on features."""
    require_eager()
    options = options or ModelOptions()
    name = os.fsdecode(model) if isinstance(model, locate.PathLike) else None
    form = None if name is None else locate.find_in_place(name)
    kind = form and form.kind
    options.check_for(kind)
    if options.signature_name is not None and kind in (None, Kind.KERAS_FILE):
        raise ConfigError("A signature name chooses among the signatures of a SavedModel folder, and this is not one.")
    if form and name is not None:
        if (model := _keras_model(form, name, options)) is None:
            return open_graph(form, name, options)
    elif options.output_layer:
        model = cut(model, options.output_layer)
    if options.features:
        raise ConfigError("--features takes the decoder or parser off a SavedModel or a graph, and this is not one.")
    if options.feeds or options.fetches:
        raise ConfigError(
            "Feeds and fetches name the tensors of a frozen graph, a checkpoint or a SavedModel. To end a Keras model "
            "at a layer, use output_layer= (--output-layer)."
        )
    if not isinstance(model, ModelAdapter):
        model = keras_adapter(model) if library_of(model) else CallableAdapter(model)
    if not options.constants:
        return model
    from estimator_export._base.models.pinned import PinnedAdapter

    return PinnedAdapter(model, options.constants)


def open_to_cut(model: object, options: ModelOptions) -> tuple[ModelAdapter, ModelOptions]:
    """Also gives the feeds and fetches that are still to be cut, since they have names only in a `FlatGraph`."""
    from estimator_export._base.models.sources.cut import UnknownTensorError

    if (options.feeds or options.fetches) and isinstance(model, locate.PathLike):
        kind = locate.find_any(model).kind
        try:
            if kind is not Kind.KERAS_FILE:
                return open_model(model, options), ModelOptions()
        except UnknownTensorError as error:
            if kind is not Kind.SAVED_MODEL and not error.has_functions:
                raise
    return open_model(model, dataclasses.replace(options, feeds={}, fetches={})), options


def _keras_model(form: Form, name: str, options: ModelOptions) -> KerasModel | None:
    """The Keras model in a file or, if a layer is asked for, in a SavedModel. Otherwise `None`."""
    from estimator_export._base.models import keras_files
    from estimator_export._base.models.sources.files import ModelFiles

    files = ModelFiles(form, name, options.allow_outside_files)
    if form.kind is Kind.KERAS_FILE:
        weights = None if options.weights is None else locate.local(options.weights)
        return keras_files.load(
            files, weights=weights, output_layer=options.output_layer, allow_code=options.allow_code
        )
    if options.output_layer and (form.path / keras_files.METADATA).exists():
        return keras_files.load_saved_model(files, options.output_layer)
    return None


def open_graph(form: Form, name: str, options: ModelOptions) -> ModelAdapter:
    """`open_model` for a SavedModel, a checkpoint or a frozen graph that has been found already."""
    from estimator_export._base.models.saved_models import LoadedSavedModel, SavedModelAdapter
    from estimator_export._base.models.sources.staging import Staged

    layer = options.output_layer
    if layer and form.kind is not Kind.SAVED_MODEL:  # A graph has no layers, so this names a node.
        options, layer = dataclasses.replace(options, fetches={**options.fetches, layer: layer}), None
    staged = Staged(form, name, options)
    saved = LoadedSavedModel(staged)
    signature = choose(saved.model.signatures, staged.signature_name)
    return SavedModelAdapter(saved, saved.inner_signature(signature, layer) if layer else signature)


def require_eager() -> None:
    if not tf.executing_eagerly():
        raise ConfigError(
            "This needs TensorFlow 2's eager mode, but a graph is being built or eager execution is disabled. Save the "
            "model, and run `estimator-export export` on the file."
        )


def namesakes_in_keras_file(path: Path, keras: ModuleType) -> list[str]:
    """For a caller that has Keras itself load a file: the user's layer classes that it would take for its own."""
    from estimator_export._base.models import keras_files

    return keras_files.namesakes(path, keras)
