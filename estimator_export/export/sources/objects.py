"""TensorFlow 2 SavedModels that only Python's loader can use, loaded by it and saved again."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export.errors import ModelError
from estimator_export.outputs import named_outputs
from estimator_export.wire.signature import DEFAULT_SIGNATURE


def save_again(source: Path, folder: Path) -> None:
    """Writes an object with its signatures or, if it has none, with its `__call__` in inference mode.

    Keras 3 hands `tf.saved_model.save` a wrapper of each variable, and the graph then restores a copy of the wrapper.
    Python's loader goes by the objects, and so gets plain variables.
    """
    try:
        loaded = tf.saved_model.load(str(source))
        tf.saved_model.save(loaded, str(folder), dict(loaded.signatures) or _signatures(loaded, source))
    except ModelError:
        raise
    except (tf.errors.OpError, OSError, RuntimeError, ValueError, KeyError, IndexError, AssertionError) as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ModelError(f"{source} does not load: {reason:.300}") from error


def _signatures(loaded: Any, source: Path) -> dict[str, Any]:
    """One signature for each kind of input that `__call__` was traced for."""
    call = getattr(loaded, "__call__", None)  # noqa: B004
    traces = [trace.structured_input_signature for trace in getattr(call, "concrete_functions", ())]
    if not traces:
        raise ModelError(
            f"{source} has no signature, and no __call__ that was traced. Load it with tf.saved_model.load, and give "
            "export_model a function that calls it."
        )
    parameters = call.function_spec.fullargspec.args  # type: ignore[union-attr]
    parameters = [name for name in parameters if name != "self"]
    distinct: dict[str, Any] = {}
    for positional, keywords in traces:
        arguments = dict(zip(parameters, positional, strict=False)) | keywords
        if not any(arguments.get(name) is True for name in ("training", "is_training")):
            kinds = [(one.dtype, one.shape) for one in tf.nest.flatten(arguments) if isinstance(one, tf.TensorSpec)]
            distinct.setdefault(str(kinds), (positional, keywords))
    if not distinct:
        raise ModelError(f"{source} has no signature, and its __call__ was saved only for training.")
    keys = [DEFAULT_SIGNATURE] if len(distinct) == 1 else [f"call_{index}" for index in range(len(distinct))]
    return {key: _traced(call, parameters, *trace) for key, trace in zip(keys, distinct.values(), strict=True)}


def _traced(call: Any, parameters: list[str], positional: Any, keywords: dict[str, Any]) -> Any:
    """A call with the same Python values as one trace, whose tensors are named after their keys or parameters."""
    names = [*parameters, *(f"input_{index}" for index in range(len(parameters), len(positional)))]
    arguments = dict(zip(names, positional, strict=False)) | keywords
    specs: dict[str, tf.TensorSpec] = {}

    def named(value: Any, name: str) -> Any:
        if isinstance(value, dict):
            return {key: named(item, str(key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(named(item, f"{name}_{index}") for index, item in enumerate(value))
        if isinstance(value, tf.TensorSpec):
            is_mode = name in ("training", "is_training")
            if is_mode:
                return lambda _: tf.constant(False, value.dtype)
            specs[name] = tf.TensorSpec(value.shape, value.dtype, name)
            return lambda tensors: tensors[name]
        return lambda _: value

    getters = {name: named(value, name) for name, value in arguments.items()}

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = dict(zip(specs, tensors, strict=True))
        values = tf.nest.map_structure(lambda get: get(given), getters)
        results = call(
            *(values[name] for name in names[: len(positional)]), **{name: values[name] for name in keywords}
        )
        if isinstance(results, list | tuple) and not hasattr(results, "_asdict"):
            results = {f"output_{index}": result for index, result in enumerate(results)}
        return named_outputs(results, "The model")

    return tf.function(serve, input_signature=list(specs.values()), autograph=False).get_concrete_function()
