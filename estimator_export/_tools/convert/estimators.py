"""An Estimator as something that `export_model` takes."""

import dataclasses
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._tools.keras.canned.blueprint import is_convertible
from estimator_export._tools.keras.canned.conversion import TwoParts, in_two_parts
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.export.plan import InputFn
from estimator_export.inputs.receivers import ServingInputReceiver

v1 = tf.compat.v1


@dataclasses.dataclass(frozen=True)
class ModelToConvert:
    """A model, the `serving_input_fn` that is yet to be put before it, and a canned Estimator's two parts."""

    model: Any
    serving_input_fn: InputFn | None = None
    instances: list[Any] | None = None
    parts: TwoParts | None = None


def to_convert(
    estimator: Any, serving_input_fn: InputFn | None, input_fn: Callable[..., object] | None, scratch: Path
) -> ModelToConvert:
    """A canned model's numeric part, or an export of any other."""
    if is_convertible(estimator):
        parts = in_two_parts(estimator, input_fn=input_fn)
        takes_numbers = all(input["preparation"]["kind"] == "numeric" for input in parts.inputs.values())
        if serving_input_fn and takes_numbers:
            return ModelToConvert(_by_feature(parts), serving_input_fn, parts=parts)
        if serving_input_fn:
            raise ConfigError(
                "A canned model with categorical columns takes its features as input_fn gave them, with ids in place "
                "of strings. Leave the serving_input_fn out."
            )
        return ModelToConvert(parts.numeric, instances=_instances(parts.prepare(parts.probes[0])), parts=parts)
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


def _by_feature(parts: TwoParts) -> Any:
    """The numeric part with its inputs under their features' keys, which may hold what an input's name cannot."""
    inputs = {parts.inputs[name]["preparation"]["feature"]: tensor for name, tensor in parts.numeric.input.items()}
    return keras.Model(inputs, parts.numeric.output)


def _instances(batch: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    columns = (value.tolist() for value in batch.values())
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
