"""A canned model in Keras, compared with its Estimator."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import answers
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Feature, KerasModel
from estimator_export._tools import estimator_models
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned import network, probes
from estimator_export._tools.keras.canned.blueprint import Blueprint, numeric_predictions
from estimator_export._tools.keras.canned.preparation import Preparation
from estimator_export.errors import ConfigError, ExportError
from estimator_export.estimator._extenders import model_behind, unextended
from estimator_export.estimator._heads.keys import PredictionKeys
from estimator_export.estimator._saving.checkpoints import is_untrained

v1 = tf.compat.v1

Features = dict[str, Feature]


def from_columns(
    estimator: object, input_fn: Callable[..., object] | None, checkpoint_path: PathLike | None, tolerance: float
) -> KerasModel:
    """`to_keras` for a DNN, linear or combined Estimator, whose columns say more than its graph would."""
    source = Canned(estimator, input_fn, checkpoint_path)
    preparation = Preparation(source.blueprint.features)
    model = keras3.functional(preparation.inputs, network.predictions(source.blueprint, preparation))
    source.check(model, "The Keras model", tolerance)
    return model


class Canned:
    """An Estimator, its description, and the batches to check a conversion with."""

    def __init__(
        self, estimator: object, input_fn: Callable[..., Any] | None, checkpoint_path: PathLike | None
    ) -> None:
        self._estimator = unextended(estimator)
        model = model_behind(self._estimator)
        checkpoint = estimator_models.checkpoint_of(self._estimator, checkpoint_path)
        # `predict` refuses an untrained checkpoint unless it is named.
        self._named = checkpoint if checkpoint_path or not is_untrained(checkpoint) else None
        keras3.run_eagerly("to_keras")
        first = estimator_models.first_batch(self._estimator, input_fn).values if input_fn else {}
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
            got, expected = predict(features), numeric_predictions(predictions)
            if missing := [key for key in expected if key not in got]:
                raise ExportError(
                    f"The Estimator predicts {missing[0]!r}, which its head does not, so Keras would lack it."
                )
            if words := answers.batch_difference(expected, got, tolerance):
                raise ExportError(
                    f"{title} does not reproduce the Estimator: {words} A subclass, a column or a function of yours "
                    "may do more than to_keras can see. Write the model in Keras, and fill it with load_checkpoint."
                )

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
        return [estimator_models.predictions(self._estimator, self._named, batch) for batch in self.batches]
