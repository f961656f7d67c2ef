"""A canned model in Keras, and the same model in two parts for formats that have no strings."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import compare
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import KerasModel
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned import check, network, probes
from estimator_export._tools.keras.canned.blueprint import Blueprint, numeric_predictions
from estimator_export._tools.keras.canned.check import Features
from estimator_export._tools.keras.canned.numeric_inputs import NumericInputs
from estimator_export._tools.keras.canned.preparation import Preparation
from estimator_export.errors import ConfigError, ModelError
from estimator_export.estimator import _graphs
from estimator_export.estimator._extenders import model_behind, unextended
from estimator_export.estimator._heads.keys import PredictionKeys

v1 = tf.compat.v1


def from_columns(
    estimator: object, input_fn: Callable[..., object] | None, checkpoint_path: PathLike | None, tolerance: float
) -> KerasModel:
    """`to_keras` for a DNN, linear or combined Estimator, whose columns say more than its graph would."""
    source = _Source(estimator, input_fn, checkpoint_path)
    preparation = Preparation(source.blueprint.features)
    model = keras3.functional(preparation.inputs, network.predictions(source.blueprint, preparation))
    source.check(model, "The Keras model", tolerance)
    return model


@dataclasses.dataclass(frozen=True)
class TwoParts:
    """A canned model, cut after the string work.

    Attributes:
        numeric: a Keras model of dense, numeric ops. It takes a dict by input name, and gives what `to_keras`'s gives.
        prepare: a function from a batch of features, dense or sparse, to that dict, as NumPy arrays. It ignores
            features that the model does not read. Ids and weights are `[batch, n]`, for any n from 1 up.
        inputs: for each input name, its `dtype`, its `shape` and its `preparation`, ready for JSON.
    """

    numeric: Any
    prepare: Callable[[Mapping[str, Any]], dict[str, np.ndarray]]
    inputs: dict[str, dict[str, Any]]
    _source: "_Source"

    @property
    def probes(self) -> list[Features]:
        """Batches of edge cases, as features."""
        return self._source.batches

    def check(self, numeric: Callable[[Features], Any], title: str, tolerance: float = compare.TOLERANCE) -> None:
        """Raises `ExportError` unless a copy of the numeric part gives the Estimator's answers to the probes."""
        self._source.check(lambda features: numeric(self.prepare(features)), title, tolerance)

    def add_preparations(self, inputs: dict[str, Any]) -> None:
        """Says, of the described inputs that a copy of the numeric part takes as given, how features become them."""
        for input in inputs.values():
            if own := self.inputs.get(input["preparation"].get("input")):
                input["preparation"] = own["preparation"]

    def add_labels(self, outputs: dict[str, Any]) -> None:
        """Gives their labels to the described outputs that are the head's."""
        for name, labels in self._source.labels().items():
            if name in outputs:
                outputs[name]["labels"] = labels


def in_two_parts(
    estimator: Any, *, input_fn: Callable[..., object] | None = None, checkpoint_path: PathLike | None = None
) -> TwoParts:
    """Like `to_keras`, with its arguments, check and errors: `parts.numeric(parts.prepare(features))` is its model."""
    source = _Source(estimator, input_fn, checkpoint_path)
    inputs, preparation = NumericInputs(), Preparation(source.blueprint.features)
    predictions = network.predictions(source.blueprint, inputs)
    numeric = keras3.functional(inputs.tensors, predictions)
    strings = keras3.functional(preparation.inputs, {name: take(preparation) for name, take in inputs.sources.items()})

    def prepare(features: Mapping[str, object]) -> dict[str, np.ndarray]:
        prepared = {name: np.asarray(value) for name, value in strings(source.used(features)).items()}
        for name, value in prepared.items():
            if not value.shape[1]:  # No row has a value, and not every runtime takes an empty tensor.
                padding = inputs.descriptions[name]["preparation"]["padding"]
                prepared[name] = np.full((len(value), 1), padding, value.dtype)
        return prepared

    parts = TwoParts(numeric, prepare, inputs.descriptions, source)
    parts.check(numeric, "The Keras model")
    return parts


class _Source:
    """An Estimator, its description, and the batches to check a conversion with."""

    def __init__(
        self, estimator: object, input_fn: Callable[..., Any] | None, checkpoint_path: PathLike | None
    ) -> None:
        keras3.require_for_building("to_keras")
        self._estimator = unextended(estimator)
        model = model_behind(self._estimator)
        checkpoint = os.fsdecode(checkpoint_path) if checkpoint_path else self._estimator.latest_checkpoint()
        if not checkpoint:
            raise ModelError(f"{self._estimator.model_dir} holds no checkpoint. Train the model first.")
        keras3.run_eagerly("to_keras")
        first = _graphs.first_batch(self._estimator, input_fn) if input_fn else {}
        real = {key: v1.convert_to_tensor_or_sparse_tensor(value) for key, value in first.items()}
        specs = {key: tf.TensorSpec(value.shape, value.dtype) for key, value in real.items()}
        self.blueprint = Blueprint(model, checkpoint, specs)
        self.batches = probes.batches(self.blueprint)
        if real:
            self.batches.append(self.used(real))

    def used(self, features: Mapping[str, tf.Tensor]) -> Features:
        """The features that the model reads, as tensors."""
        if missing := [key for key in self.blueprint.features if key not in features]:
            raise ConfigError(f"The model reads the feature {missing[0]!r}, but the batch has only {list(features)}.")
        return {key: v1.convert_to_tensor_or_sparse_tensor(features[key]) for key in self.blueprint.features}

    def check(self, predict: Callable[[Features], Any], title: str, tolerance: float) -> None:
        for features, predictions in zip(self.batches, self._predictions, strict=True):
            check.agrees(predict(features), numeric_predictions(predictions), title, tolerance)

    def labels(self) -> dict[str, list[str]]:
        """The names of the classes, for each prediction that has a value or an id for them."""
        found: dict[str, list[str]] = {}
        for key, classes in self._predictions[0].items():
            *head, last = key if isinstance(key, tuple) else (key,)
            names = ["/".join([*head, one]) for one in (PredictionKeys.PROBABILITIES, PredictionKeys.CLASS_IDS)]
            is_multi_label = last == PredictionKeys.CLASSES and names[1] not in self.blueprint.head
            if last == PredictionKeys.ALL_CLASSES or is_multi_label:
                labels = [label.decode(errors="replace") for label in classes[0]]
                found |= {name: labels for name in names if name in self.blueprint.head}
        return found

    @functools.cached_property
    def _predictions(self) -> list[dict[Any, np.ndarray]]:
        return [check.predictions(self._estimator, self.blueprint.checkpoint, batch) for batch in self.batches]
