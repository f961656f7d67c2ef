"""What the tools take from an Estimator: its checkpoint, its first batch, its predictions and its graph."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.building import marks
from estimator_export._base.graph.building.tensors import placeholders_like
from estimator_export._base.models import training_graphs
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Feature
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import GraphDef
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ModelError
from estimator_export.estimator import _graphs
from estimator_export.estimator._extenders import unextended
from estimator_export.estimator._modes import exporting
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._specs.estimator_spec import ModeKeys
from estimator_export.export.plan import InputFn
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.inputs.receivers import BARE_FEATURE, ServingInputReceiver

v1 = tf.compat.v1

_SPARSE_PARTS = ("indices", "values", "dense_shape")


@dataclasses.dataclass(frozen=True)
class Batch:
    """The features that an `input_fn` gives: their `specs`, nested as they are, and their first `values` by name."""

    specs: Any
    values: dict[str, np.ndarray | tf.compat.v1.SparseTensorValue]

    @property
    def is_flat(self) -> bool:
        return isinstance(self.specs, Mapping) and not any(map(tf.nest.is_nested, self.specs.values()))


def first_batch(estimator: EstimatorLike, input_fn: Callable[..., object]) -> Batch:
    with _graphs.seeded_graph(estimator):
        features, _, hooks = _graphs.read_input(estimator._call_input_fn(input_fn, ModeKeys.PREDICT))
        if isinstance(features, Mapping):
            features = {key: np.array(value) if isinstance(value, list) else value for key, value in features.items()}
        if any(isinstance(feature, tf.RaggedTensor) for feature in tf.nest.flatten(features)):
            raise ConfigError("input_fn gives a ragged feature, which no converted model takes. Pad it.")
        features = tf.nest.map_structure(v1.convert_to_tensor_or_sparse_tensor, features)
        batch = None
        with v1.train.MonitoredSession(hooks=hooks) as session:
            batch = session.run(tf.nest.flatten(features))
    if batch is None:
        raise ConfigError("input_fn must give a batch of features, got no batch.")
    specs = tf.nest.map_structure(tf.type_spec_from_value, features)
    return Batch(specs, dict(zip(_by_name(specs), batch, strict=True)))


def receiver_like(batch: Mapping[str, np.ndarray]) -> ServingInputReceiver:
    """A request that holds dense features as they are."""
    given = placeholders_like(batch)
    return ServingInputReceiver(dict(given), given)


def checkpoint_of(estimator: Any, chosen: PathLike | None) -> str:
    """The checkpoint that the user has chosen, or else the latest."""
    if not (checkpoint := os.fsdecode(chosen) if chosen else estimator.latest_checkpoint()):
        raise ModelError(f"{estimator.model_dir} holds no checkpoint. Train the model first.")
    return checkpoint


def predictions(estimator: Any, checkpoint: str | None, features: Mapping[str, Feature]) -> dict[Any, np.ndarray]:
    """The Estimator's predictions for one batch of eager tensors."""

    def input_fn() -> tf.data.Dataset:
        copies = tf.nest.map_structure(lambda part: tf.constant(part.numpy()), features, expand_composites=True)
        return tf.data.Dataset.from_tensors(copies)

    [batch] = estimator.predict(input_fn, checkpoint_path=checkpoint, yield_single_examples=False)
    return batch


@dataclasses.dataclass(frozen=True)
class Saved:
    """A SavedModel with an Estimator's features as its inputs, and all the predictions as its outputs.

    Attributes:
        request: The first batch of `input_fn`, as the signature takes it.
        structure: The features' names, nested as `input_fn` gave them, if that was not in a flat dict.
    """

    estimator: EstimatorLike
    input_fn: Callable[..., object] | None
    checkpoint: str
    folder: Path
    request: Feeds | None
    structure: Any

    def training_graph(self) -> GraphDef | None:
        """The graph that was saved with the checkpoint or else, if `input_fn` gives labels, one that is built now."""
        if tf.io.gfile.exists(f"{self.checkpoint}.meta"):
            return training_graphs.read(self.checkpoint)
        if not self.input_fn:
            return None
        with _graphs.seeded_graph(self.estimator) as graph:
            self.estimator._create_and_assert_global_step(graph)
            features, labels, _ = _graphs.read_input(self.estimator._call_input_fn(self.input_fn, ModeKeys.TRAIN))
            if labels is None:
                return None
            self.estimator._call_model_fn(features, labels, ModeKeys.TRAIN, self.estimator.config)
        return graph.as_graph_def()


def save(
    estimator: Any,
    input_fn: Callable[..., object] | None,
    serving_input_fn: InputFn | None,
    checkpoint_path: PathLike | None,
    folder: Path,
) -> Saved:
    """The features are those of `input_fn` or, without one, of `serving_input_fn`."""
    estimator = unextended(estimator)
    if not input_fn and not serving_input_fn:
        raise ConfigError(
            "An Estimator with a model_fn of its own does not know its features. Give input_fn= or serving_input_fn=, "
            "or one of its exports in its place."
        )
    checkpoint = checkpoint_of(estimator, checkpoint_path)
    if not input_fn:
        _write(estimator, lambda: call_serving_input_fn(serving_input_fn)[:2], checkpoint, folder)  # type: ignore[arg-type]
        return Saved(estimator, None, checkpoint, folder, None, None)
    batch = first_batch(estimator, input_fn)
    specs = batch.specs

    def receive(*, any_batch_size: bool) -> tuple[Any, dict[str, tf.Tensor]]:
        features = tf.nest.map_structure(lambda spec: _placeholder(spec, any_batch_size), specs)
        return features, _dense_parts(_by_name(features))

    try:
        _write(estimator, lambda: receive(any_batch_size=True), checkpoint, folder)
    except (TypeError, ValueError):  # A model_fn may compute with the batch size that its input_fn fixes.
        if not any(spec.shape.rank and spec.shape[0] for spec in tf.nest.flatten(specs)):
            raise
        _write(estimator, lambda: receive(any_batch_size=False), checkpoint, folder)
    request = {name: np.asarray(value) for name, value in _dense_parts(batch.values).items()}
    return Saved(estimator, input_fn, checkpoint, folder, request, None if batch.is_flat else _names(specs))


def _names(features: Any, *path: object) -> Any:
    """Features that are nested in any way, each replaced by a name."""
    if isinstance(features, Mapping):
        return {key: _names(value, *path, key) for key, value in features.items()}
    if isinstance(features, list | tuple):
        names = [_names(value, *(path or [BARE_FEATURE]), at) for at, value in enumerate(features)]
        return tf.nest.pack_sequence_as(features, tf.nest.flatten(names))
    return "_".join(map(str, path)) or BARE_FEATURE


def _by_name(features: Any) -> dict[str, Any]:
    return dict(zip(tf.nest.flatten(_names(features)), tf.nest.flatten(features), strict=True))


def _placeholder(spec: tf.TensorSpec | tf.SparseTensorSpec, any_batch_size: bool) -> tf.Tensor | tf.SparseTensor:
    if isinstance(spec, tf.SparseTensorSpec):
        return v1.sparse_placeholder(spec.dtype, [None] * (spec.shape.rank or 2))
    return v1.placeholder(spec.dtype, [None, *spec.shape[1:]] if any_batch_size and spec.shape.rank else spec.shape)


def _dense_parts(features: Mapping[str, Any]) -> dict[str, Any]:
    parts: dict[str, Any] = {}
    for name, feature in features.items():
        if isinstance(feature, tf.SparseTensor | v1.SparseTensorValue):
            parts |= {f"{name}/{part}": getattr(feature, part) for part in _SPARSE_PARTS}
        else:
            parts[name] = feature
    return parts


def _write(estimator: EstimatorLike, receive: Callable[[], Any], checkpoint: str, folder: Path) -> None:
    """`receive` gives the features, and the placeholders that they are made of."""
    with _graphs.seeded_graph(estimator) as graph:
        estimator._create_and_assert_global_step(graph)
        features, inputs = receive()
        named = _by_name(features)  # A model_fn may change the dict.
        spec = estimator._call_model_fn(features, None, ModeKeys.PREDICT, estimator.config)
        marks.mark_features(named)
        predictions = spec.predictions if isinstance(spec.predictions, Mapping) else {"output": spec.predictions}
        outputs = {
            "/".join(key) if isinstance(key, tuple) else str(key): tf.identity(tensor)
            for key, tensor in predictions.items()
            if isinstance(tensor, tf.Tensor)
        }
        signature = v1.saved_model.predict_signature_def(_dense_parts(inputs), outputs)
        main_op = exporting.main_op_of(spec.scaffold)
        contents = exporting.stored_with(spec.scaffold, graph.as_graph_def(), main_op)
        contents["signature_def_map"] = {DEFAULT_SIGNATURE: signature}
        with v1.Session() as session:
            try:
                exporting.restore(contents["saver"], session, checkpoint, ModeKeys.PREDICT)
            except tf.errors.InvalidArgumentError as error:
                raise ModelError(
                    f"The model_fn has variables that {checkpoint} has in other shapes. Build the Estimator with the "
                    "params that it was trained with."
                ) from error
            builder = v1.saved_model.Builder(str(folder))
            builder.add_meta_graph_and_variables(session, [tf.saved_model.SERVING], **contents)
            builder.save()
