"""`load_checkpoint`."""

import logging
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError, ModelError
from estimator_export.export.models.keras_models import library_of
from estimator_export.migrate.weights import layers, report
from estimator_export.migrate.weights.given_names import GivenNames
from estimator_export.migrate.weights.matching import Matching
from estimator_export.migrate.weights.report import LoadReport
from estimator_export.migrate.weights.stored import Stored
from estimator_export.runtime.locate import PathLike
from estimator_export.wire.signature import show_names

_log = logging.getLogger(__name__)


def load_checkpoint(
    keras_model: Any,
    checkpoint: PathLike,
    *,
    names: Mapping[Any, str] | None = None,
    partial: bool = False,
    moving_averages: bool = False,
    forget_bias: float = 1.0,
) -> LoadReport:
    """Fills a Keras model with the weights of the `model_fn` that it was rewritten from.

    Layers are matched by name, or by a shape that only one has. It never guesses between equal shapes.

    Args:
        keras_model: A built model.
        checkpoint: A model folder, a checkpoint's prefix or one of its files, or an export.
        names: `{layer: scope}` and `{weight: variable}`, for what names and shapes do not settle. A layer is given by
            its name or as itself, and a weight by its path, such as `"dense/kernel"`.
        partial: Loads what matches, and leaves the other weights as they are.
        moving_averages: Takes a variable's `ExponentialMovingAverage` where there is one.
        forget_bias: That argument of the 1.x LSTM cells. A checkpoint does not hold it.

    Returns:
        A report of what went where and what is left.

    Raises:
        ModelError: A weight has no match. The message is the report, and the model is unchanged.

    Examples:
        >>> import keras
        >>> old = tf.Module()
        >>> old.prices = tf.Variable([[2.0], [3.0]], name="fare/weights")
        >>> prefix = tf.train.Checkpoint(old).save("old/model.ckpt")
        >>> model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, use_bias=False, name="fare")])
        >>> ee.load_checkpoint(model, "old")
        Matched 1 of 1 weights with old/model.ckpt-1
          fare/kernel  <-  fare/weights  (by name)
        Skipped as optimizer slots, averages or counters: 1
    """
    if not library_of(keras_model):
        raise ConfigError(f"load_checkpoint fills a Keras model, got {type(keras_model).__name__}.")
    if not keras_model.built or not keras_model.weights:
        raise ConfigError("The model has no weights yet. Start it with keras.Input, or call it once.")
    stored, found = Stored(checkpoint, moving_averages=moving_averages), layers.of_model(keras_model)
    given = GivenNames({} if names is None else names, keras_model, found, stored)
    matching = Matching(found, stored.variables, given, forget_bias)
    result = report.describe(found, matching, stored)
    if result.missing and not (partial and result.loaded):
        advice = " To load only what matches, pass partial=True." if result.loaded else ""
        raise ModelError(f"{result}\nThe model was not changed.{advice}")

    # All is read before anything is assigned, so that a damaged file changes nothing.
    values = [
        (layer.weights[weight], transfer.convert(*map(stored.value, transfer.variables)))
        for (layer, weight), (transfer, _) in matching.transfers.items()
    ]
    for weight, value in values:
        weight.assign(value.astype(tf.as_dtype(weight.dtype).as_numpy_dtype, copy=False))
    for layer in found:
        if hasattr(layer.keras, "finalize_state"):  # `Normalization` computes with copies of its weights.
            layer.keras.finalize_state()
    if result.unused and not partial:
        _log.warning("No layer took the variables %s. Check that the model lacks no layer.", show_names(result.unused))
    return result
