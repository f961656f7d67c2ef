"""Everything that this package takes from TensorFlow's internals, so that a new release can break only this file."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import tensorflow as tf

# tf.contrib.lookup and tf.contrib.summary were these very modules, and have no public successor with their arguments.
from tensorflow.python.ops import lookup_ops, summary_ops_v2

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
    "FeatureTransformationCache",
    "PredictOutput",
    "RegressionOutput",
    "StateManager",
    "TrainOutput",
    "extra_listeners",
    "lookup_ops",
    "optimizers_scale_loss",
    "real_exporter_class",
    "reported_loss_reduction",
    "saveables_of",
    "summary_ops_v2",
]

# What a feature column needs in order to give its tensor.
FeatureTransformationCache = tf.__internal__.feature_column.FeatureTransformationCache
StateManager = tf.__internal__.feature_column.StateManager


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


def optimizers_scale_loss(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[None]:
    """While this is open, a 1.x optimizer divides the loss by the number of replicas, unless the loss is a sum."""
    return strategy._scale_loss_for_estimator_enabled()


def reported_loss_reduction() -> tf.distribute.ReduceOp:
    """How the replicas' losses combine into the one that was minimised in the current graph."""
    scaled = tf.compat.v1.get_default_graph()._is_loss_scaled_by_optimizer
    return tf.distribute.ReduceOp.MEAN if scaled else tf.distribute.ReduceOp.SUM
