"""Everything that this package takes from TensorFlow's internals, so that a new release can break only this file."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

# The real Estimator accepts these very classes and no look-alikes.
from tensorflow.python.saved_model.model_utils.export_output import (
    ClassificationOutput,
    EvalOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
    TrainOutput,
)

__all__ = [
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "TrainOutput",
    "extra_listeners",
    "real_exporter_class",
    "saveables_of",
]


def real_exporter_class() -> type | None:
    """The real `tf.estimator.Exporter`, on the one supported TensorFlow that still has it."""
    if not tf.__version__.startswith("2.15."):
        return None
    try:
        from tensorflow_estimator.python.estimator.exporter import Exporter
    except (ImportError, AttributeError):  # Uninstalled, or `install(force=True)` has pointed that path back at us.
        return None
    return Exporter


def saveables_of(checkpoint: tf.train.Checkpoint) -> list[Any]:
    """What a `tf.compat.v1.train.Saver` needs to read and write an object-based checkpoint."""
    return tf.__internal__.tracking.ObjectGraphView(checkpoint).frozen_saveable_objects()


@contextlib.contextmanager
def extra_listeners(hook: tf.compat.v1.train.CheckpointSaverHook, listeners: Sequence[Any]) -> Iterator[None]:
    """Lends listeners to a `CheckpointSaverHook` that has already been made."""
    own = hook._listeners
    hook._listeners = [*own, *(listener for listener in listeners if listener not in own)]
    try:
        yield
    finally:
        hook._listeners = own
