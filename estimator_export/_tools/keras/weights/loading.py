"""`load_checkpoint`."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.models.keras_models import library_of
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import KerasModel
from estimator_export._tools.keras.weights import layers, partitions, report
from estimator_export._tools.keras.weights.given_names import GivenNames
from estimator_export._tools.keras.weights.matching import Matching
from estimator_export._tools.keras.weights.report import LoadReport
from estimator_export._tools.keras.weights.stored import Stored
from estimator_export.errors import ConfigError, ModelError


def load_checkpoint(
    keras_model: KerasModel,
    checkpoint: PathLike,
    *,
    names: Mapping[Any, str] | None = None,
    partial: bool = False,
    moving_averages: bool | None = None,
    partition_strategy: str | Mapping[str, str] | None = None,
    forget_bias: float = 1.0,
) -> LoadReport:
    """Fills a Keras model with the weights of the `model_fn` that it was rewritten from.

    Layers are matched by name, by their order where one feeds the next, or by a shape that only one has. It never
    guesses between equal shapes.

    Args:
        keras_model: A built model.
        checkpoint: A model folder, a checkpoint's prefix or one of its files, or an export.
        names: `{layer: scope}` and `{weight: variable}`, for what names and shapes do not settle. A layer is given by
            its name or as itself, and a weight by its path, such as `"dense/kernel"`.
        partial: Loads what matches, although other weights or stored variables are left over.
        moving_averages: Whether to take a variable's `ExponentialMovingAverage`. Required if the checkpoint has both.
        partition_strategy: `"mod"` or `"div"`, as given to `embedding_lookup`, or a dict of those by variable name.
            Required for a partitioned embedding.
        forget_bias: That argument of the 1.x LSTM cells. A checkpoint does not hold it.

    Returns:
        A report of what went where and what is left.

    Raises:
        ModelError: A weight has no match, a trained variable is left over, or a required option is missing. The model
            is unchanged.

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
    stored, found = Stored(checkpoint, moving_averages=bool(moving_averages)), layers.of_model(keras_model)
    given = GivenNames({} if names is None else names, keras_model, found, stored)
    matching = Matching(found, stored.variables, given, forget_bias)
    result = report.describe(found, matching, stored)
    if result.missing and not (partial and result.loaded):
        advice = " To load only what matches, pass partial=True." if result.loaded else ""
        raise ModelError(f"{result}\nThe model was not changed.{advice}")
    if not partial and any(stored.is_float(stored.by_name[name]) for name in result.unused):
        raise ModelError(
            f"{result}\nThe model was not changed, since it may lack a layer for what is left in the checkpoint. "
            "To leave that behind, pass partial=True."
        )
    if moving_averages is None and any(stored.has_average(variable) for variable in matching.taken):
        raise ModelError(
            f"{stored.prefix} holds both the weights and their moving averages. Pass moving_averages=True if "
            "predictions used the averages, and moving_averages=False if not. The model was not changed."
        )

    # All is read before anything is assigned, so that a damaged file changes nothing.
    values = []
    for (layer, name), (transfer, _) in matching.transfers.items():
        transfer = partitions.by_id(transfer, stored.parts(transfer.variables[0]), partition_strategy)
        values.append((layer.weights[name], transfer.convert(*map(stored.value, transfer.variables))))
    for weight, value in values:
        weight.assign(value.astype(tf.as_dtype(weight.dtype).as_numpy_dtype, copy=False))
    for layer in found:
        if hasattr(layer.keras, "finalize_state"):  # `Normalization` computes with copies of its weights.
            layer.keras.finalize_state()
    return result
