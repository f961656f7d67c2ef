"""An Estimator as something that `export_model` takes."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._tools.keras.canned import probes
from estimator_export._tools.keras.canned.blueprint import Blueprint, is_convertible
from estimator_export._tools.keras.canned.conversion import TwoParts, in_two_parts
from estimator_export.errors import ConfigError, ModelError
from estimator_export.estimator import _graphs
from estimator_export.estimator._extenders import model_behind
from estimator_export.export.plan import InputFn
from estimator_export.inputs.builder import build_serving_input_fn
from estimator_export.inputs.receivers import ServingInputReceiver
from estimator_export.inputs.tensor import Tensor

v1 = tf.compat.v1


@dataclasses.dataclass(frozen=True)
class ModelToConvert:
    """A model, the `serving_input_fn` that is yet to be put before it, and a canned Estimator's two parts.

    Attributes:
        signature_name: The signature of an Estimator's export that has all of its predictions.
    """

    model: Any
    serving_input_fn: InputFn | None = None
    instances: list[Any] | None = None
    parts: TwoParts | None = None
    signature_name: str | None = None


def to_convert(
    estimator: Any,
    serving_input_fn: InputFn | None,
    input_fn: Callable[..., object] | None,
    scratch: Path,
    *,
    needs_replies: bool,
) -> ModelToConvert:
    """A canned model's numeric part, or else an export.

    Args:
        needs_replies: Whether a script is to give the predictions that are strings too, which only an export has.
    """
    if is_convertible(estimator):
        if not needs_replies:
            parts = in_two_parts(estimator, input_fn=input_fn)
            if not serving_input_fn:
                return ModelToConvert(parts.numeric, instances=_instances(parts.prepare(parts.probes[0])), parts=parts)
            if all(input["preparation"]["kind"] == "numeric" for input in parts.inputs.values()):
                return ModelToConvert(_by_feature(parts), serving_input_fn, parts=parts)
        instances = None
        if not serving_input_fn:
            serving_input_fn, instances = _by_columns(estimator, input_fn)
        export = os.fsdecode(estimator.export_saved_model(scratch, serving_input_fn))
        return ModelToConvert(export, instances=instances, signature_name="predict")
    if serving_input_fn:
        return ModelToConvert(os.fsdecode(estimator.export_saved_model(scratch, serving_input_fn)))
    if not input_fn:
        raise ConfigError(
            "An Estimator with a model_fn of its own does not know its inputs. Give its serving_input_fn, or "
            "input_fn=, or convert one of its exports."
        )
    batch = _graphs.first_batch(estimator, input_fn)
    if not all(isinstance(value, np.ndarray) for value in batch.values()):
        raise ConfigError("input_fn gives sparse or ragged features, so give the Estimator's serving_input_fn.")

    def receive() -> ServingInputReceiver:
        given = {
            key: v1.placeholder(tf.as_dtype(value.dtype), [None, *value.shape[1:]]) for key, value in batch.items()
        }
        return ServingInputReceiver(dict(given), given)

    return ModelToConvert(os.fsdecode(estimator.export_saved_model(scratch, receive)), instances=_instances(batch))


def _by_columns(estimator: Any, input_fn: Callable[..., object] | None) -> tuple[InputFn, list[dict[str, Any]]]:
    """A request that has a canned model's features by name, as dense tensors, and instances of it."""
    if not (checkpoint := estimator.latest_checkpoint()):
        raise ModelError(f"{estimator.model_dir} holds no checkpoint. Train the model first.")
    first = _graphs.first_batch(estimator, input_fn) if input_fn else {}
    tensors = {key: v1.convert_to_tensor_or_sparse_tensor(value) for key, value in first.items()}
    specs = {key: tf.TensorSpec(tensor.shape, tensor.dtype) for key, tensor in tensors.items()}
    blueprint = Blueprint(model_behind(estimator), checkpoint, specs)
    fields = {key: Tensor(one.shape or (None,), one.dtype) for key, one in blueprint.features.items()}
    dense = probes.batches(blueprint)[0]
    return build_serving_input_fn(fields), _instances({key: value.numpy() for key, value in dense.items()})


def _by_feature(parts: TwoParts) -> Any:
    """The numeric part with its inputs under their features' keys, which may hold what an input's name cannot."""
    inputs = {parts.inputs[name]["preparation"]["feature"]: tensor for name, tensor in parts.numeric.input.items()}
    return keras.Model(inputs, parts.numeric.output)


def _instances(batch: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    columns = (value.tolist() for value in batch.values())
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
