"""The one way in which exporters call a `serving_input_fn`, whoever wrote it."""

import traceback
from collections.abc import Callable
from typing import Any

from estimator_export.errors import ConfigError, ConfigTypeError, Error
from estimator_export.inputs import advice
from estimator_export.inputs.receivers import Receiver


def call_serving_input_fn(serving_input_fn: Callable[[], Any]) -> Receiver:
    """Calls `serving_input_fn` in the default graph, explains known mistakes, and gives its result as our receiver."""
    if not callable(serving_input_fn):
        called = " Pass the function itself, without calling it." if _is_receiver(serving_input_fn) else ""
        raise ConfigTypeError(f"The serving_input_fn must be a function, got {advice.kind(serving_input_fn)}.{called}")
    try:
        result = serving_input_fn()
    except Error:
        raise
    except (TypeError, ValueError) as error:
        if explanation := advice.explain(error):
            raise ConfigTypeError(f"{_location(error)}{explanation}") from error
        raise
    if isinstance(result, Receiver):
        return result
    if not _is_receiver(result):
        fix = (
            "It returned another function: pass that one as the serving_input_fn."
            if callable(result)
            else "End it with: return ServingInputReceiver(features, receiver_tensors)"
        )
        raise ConfigError(f"The serving_input_fn must return a ServingInputReceiver, got {advice.kind(result)}. {fix}")
    return Receiver(result.features, result.receiver_tensors, getattr(result, "receiver_tensors_alternatives", None))


def _is_receiver(value: object) -> bool:
    return hasattr(value, "features") and hasattr(value, "receiver_tensors")


def _location(error: Exception) -> str:
    """The innermost line of the traceback that belongs to neither TensorFlow nor this package."""
    location = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("tensorflow", "tensorflow_estimator", "estimator_export"):
            location = f"{frame.f_code.co_filename}:{line}: "
    return location
