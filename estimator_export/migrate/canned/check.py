"""Comparing a Keras model with the Estimator that it was made from."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.errors import ExportError
from estimator_export.estimator._heads.keys import PredictionKeys
from estimator_export.runtime import compare

Features = dict[str, Any]


def predictions(estimator: Any, checkpoint: str | None, features: Features) -> dict[Any, np.ndarray]:
    """The Estimator's predictions for one batch of eager tensors."""

    def input_fn() -> tf.data.Dataset:
        copies = tf.nest.map_structure(lambda part: tf.constant(part.numpy()), features, expand_composites=True)
        return tf.data.Dataset.from_tensors(copies)

    [batch] = estimator.predict(input_fn, checkpoint_path=checkpoint, yield_single_examples=False)
    return batch


def agrees(got: dict[str, Any], expected: dict[str, np.ndarray], title: str, tolerance: float) -> None:
    """Raises `ExportError`, about the model called `title`, unless it has given the Estimator's numeric predictions."""
    for key, values in expected.items():
        if key not in got:
            raise ExportError(f"The Estimator predicts {key!r}, which its head does not, so Keras would lack it.")
        rows = _decided_rows(key, expected)
        if not rows.size:
            continue
        gap = compare.measure(list(values[rows]), list(np.asarray(got[key])[rows]), tolerance, equal_nan=True)
        if not gap.ok:
            raise ExportError(
                f"{title} does not reproduce the Estimator: for one row, {key!r} is {gap.words}. A subclass, a column "
                "or a function of yours may do more than to_keras can see. Write the model in Keras, and fill it with "
                "load_checkpoint."
            )


def _decided_rows(key: str, predictions: dict[str, np.ndarray]) -> np.ndarray:
    """The rows to compare: all, except where rounding alone can choose between two classes."""
    scores = predictions.get(key.removesuffix(PredictionKeys.CLASS_IDS) + PredictionKeys.PROBABILITIES)
    if scores is None:
        return np.arange(len(predictions[key]))
    second, best = np.sort(scores, axis=-1)[:, -2:].T
    return np.flatnonzero(best - second > 2 * compare.TOLERANCE)
