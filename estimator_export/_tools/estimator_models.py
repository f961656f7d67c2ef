"""What the tools take from an Estimator: its checkpoint, its first batch, its predictions and its graph."""

import dataclasses
import enum
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.building import marks
from estimator_export._base.graph.building.tensors import tensor_names
from estimator_export._base.models import training_graphs
from estimator_export._base.models.named import BARE_OUTPUT
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Feature
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import GraphDef
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ModelError
from estimator_export.estimator import _graphs
from estimator_export.estimator._extenders import unextended
from estimator_export.estimator._modes import exporting, untrained
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import damage
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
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

    @property
    def request(self) -> Feeds:
        """The values, as a SavedModel of these features takes them."""
        return {name: np.asarray(value) for name, value in _dense_parts(self.values).items()}

    @property
    def structure(self) -> Any:
        """The features' names, nested as they are, if that is not in a flat dict."""
        return None if self.is_flat else _names(self.specs)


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
    specs = {name: tf.TensorSpec(array.shape, array.dtype) for name, array in batch.items()}
    given = {name: _placeholder(spec, any_batch_size=True) for name, spec in specs.items()}
    return ServingInputReceiver(dict(given), given)


def checkpoint_of(estimator: Any, chosen: PathLike | None) -> str:
    """The checkpoint that the user has chosen, or else the latest."""
    return os.fsdecode(chosen) if chosen else damage.trained_checkpoint(estimator)


def predictions(estimator: Any, checkpoint: str | None, features: Mapping[str, Feature]) -> dict[Any, np.ndarray]:
    """The Estimator's predictions for one batch of eager tensors."""

    def input_fn() -> tf.data.Dataset:
        copies = tf.nest.map_structure(lambda part: tf.constant(part.numpy()), features, expand_composites=True)
        return tf.data.Dataset.from_tensors(copies)

    [batch] = estimator.predict(input_fn, checkpoint_path=checkpoint, yield_single_examples=False)
    return batch


def named_predictions(spec: EstimatorSpec) -> Mapping[Any, Feature]:
    """A `model_fn`'s predictions as a dict, even if it gave a bare tensor."""
    return spec.predictions if isinstance(spec.predictions, Mapping) else {BARE_OUTPUT: spec.predictions}


def training_graph(
    estimator: Any, input_fn: Callable[..., object] | None, checkpoint_path: PathLike | None
) -> GraphDef | None:
    """The graph that was saved with the checkpoint or else, if `input_fn` gives labels, one that is built now."""
    estimator = unextended(estimator)
    checkpoint = checkpoint_of(estimator, checkpoint_path)
    if tf.io.gfile.exists(f"{checkpoint}.meta"):
        return training_graphs.read(checkpoint)
    if not input_fn:
        return None
    with _graphs.seeded_graph(estimator) as graph:
        estimator._create_and_assert_global_step(graph)
        features, labels, _ = _graphs.read_input(estimator._call_input_fn(input_fn, ModeKeys.TRAIN))
        if labels is None:
            return None
        estimator._call_model_fn(features, labels, ModeKeys.TRAIN, estimator.config)
    return graph.as_graph_def()


class Outputs(enum.Enum):
    """What the scratch SavedModel of an Estimator gives."""

    EXPORT_OUTPUTS = enum.auto()
    """The `model_fn`'s own signatures. The Estimator's `export_saved_model` writes them, as it does for a server."""
    PREDICTIONS = enum.auto()
    """All the predictions. They are not checked, since a tool may yet cut off what would reject an export."""


def save(
    estimator: Any,
    outputs: Outputs,
    folder: Path,
    input_fn: Callable[..., object] | None,
    serving_input_fn: InputFn | None,
    checkpoint_path: PathLike | None = None,
) -> tuple[Path, Batch | None]:
    """A SavedModel on the features of `input_fn` or else of `serving_input_fn`, and the former's first batch."""
    if not input_fn and not serving_input_fn:
        raise ConfigError(
            "An Estimator with a model_fn of its own does not know its features. Give input_fn= or serving_input_fn=, "
            "or one of its exports in its place."
        )
    batch = first_batch(estimator, input_fn) if input_fn else None
    if outputs is Outputs.EXPORT_OUTPUTS:
        receive = _as_serving_input_fn(batch) if batch else serving_input_fn
        return Path(os.fsdecode(estimator.export_saved_model(folder, receive))), batch
    write = functools.partial(_write, unextended(estimator), checkpoint_path, folder)
    if not batch:
        write(lambda: call_serving_input_fn(serving_input_fn)[:2])  # type: ignore[arg-type]
        return folder, None
    try:
        write(lambda: _receive(batch, any_batch_size=True))
    except (TypeError, ValueError):  # A model_fn may compute with the batch size that its input_fn fixes.
        if not any(spec.shape.rank and spec.shape[0] for spec in tf.nest.flatten(batch.specs)):
            raise
        write(lambda: _receive(batch, any_batch_size=False))
    return folder, batch


def _as_serving_input_fn(batch: Batch) -> InputFn:
    if not batch.is_flat or not all(isinstance(value, np.ndarray) for value in batch.values.values()):
        raise ConfigError("input_fn gives sparse, nested or scalar features, so give the Estimator's serving_input_fn.")
    return functools.partial(receiver_like, batch.values)


def _receive(batch: Batch, *, any_batch_size: bool) -> tuple[Any, dict[str, Feature]]:
    features = tf.nest.map_structure(lambda spec: _placeholder(spec, any_batch_size), batch.specs)
    return features, _by_name(features)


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


def _write(estimator: EstimatorLike, chosen: PathLike | None, folder: Path, receive: Callable[[], Any]) -> None:
    """`receive` gives the features, and the placeholders that they are made of."""
    checkpoint = checkpoint_of(estimator, chosen)
    with _graphs.seeded_graph(estimator) as graph:
        estimator._create_and_assert_global_step(graph)
        features, inputs = receive()
        named = _by_name(features)  # A model_fn may change the dict.
        spec = estimator._call_model_fn(features, None, ModeKeys.PREDICT, estimator.config)
        marks.mark_features(named)
        outputs = {
            "/".join(key) if isinstance(key, tuple) else str(key): tf.identity(tensor)
            for key, tensor in named_predictions(spec).items()
            if isinstance(tensor, tf.Tensor)
        }
        if not chosen:
            untrained.refuse_first_checkpoint(estimator, spec.scaffold, tensor_names(outputs), checkpoint)
        signature = v1.saved_model.predict_signature_def(_dense_parts(inputs), outputs)
        main_op = exporting.main_op_of(spec.scaffold)
        contents = exporting.stored_with(spec.scaffold, graph.as_graph_def(), main_op)
        contents["signature_def_map"] = {DEFAULT_SIGNATURE: signature}
        builder = v1.saved_model.Builder(str(folder))
        try:
            exporting.add_graph(builder, estimator, spec.scaffold, contents, checkpoint)
        except tf.errors.InvalidArgumentError as error:
            raise ModelError(
                f"The model_fn has variables that {checkpoint} has in other shapes. Build the Estimator with the "
                "params that it was trained with."
            ) from error
        builder.save()
