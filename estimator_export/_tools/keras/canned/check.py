"""Comparing a Keras model with the Estimator that it was made from."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import answers
from estimator_export.errors import ExportError

Features = dict[str, Any]


def predictions(estimator: Any, checkpoint: str | None, features: Features) -> dict[Any, np.ndarray]:
    """The Estimator's predictions for one batch of eager tensors."""

    def input_fn() -> tf.data.Dataset:
        copies = tf.nest.map_structure(lambda part: tf.constant(part.numpy()), features, expand_composites=True)
        return tf.data.Dataset.from_tensors(copies)

    [batch] = estimator.predict(input_fn, checkpoint_path=checkpoint, yield_single_examples=False)
    return batch


def agrees(got: dict[str, tf.Tensor], expected: dict[str, np.ndarray], title: str, tolerance: float) -> None:
    """Raises `ExportError`, about the model called `title`, unless it has given the Estimator's numeric predictions."""
    if missing := [key for key in expected if key not in got]:
        raise ExportError(f"The Estimator predicts {missing[0]!r}, which its head does not, so Keras would lack it.")
    before, after = ({key: list(np.asarray(side[key])) for key in expected} for side in (expected, got))
    if found := answers.difference(before, after, tolerance):
        key, gap = found
        raise ExportError(
            f"{title} does not reproduce the Estimator: for one row, {key!r} is {gap.words}. A subclass, a column "
            "or a function of yours may do more than to_keras can see. Write the model in Keras, and fill it with "
            "load_checkpoint."
        )
