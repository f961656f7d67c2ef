"""TensorFlow 2 SavedModels that only Python's loader can use, loaded by it and saved again."""

import collections
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.models.callables import MODE_ARGUMENTS
from estimator_export._base.models.named import named_outputs
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ModelError, first_line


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
        raise ModelError(f"{source} does not load: {first_line(error)}") from error


def _signatures(loaded: Any, source: Path) -> dict[str, tf.types.experimental.ConcreteFunction]:
    """One signature for each kind of input that `__call__` was traced for. Other arguments keep their defaults."""
    call = getattr(loaded, "__call__", None)  # noqa: B004
    traces = [trace.structured_input_signature for trace in getattr(call, "concrete_functions", ())]
    if not traces:
        raise ModelError(
            f"{source} has no signature, and no __call__ that was traced. Load it with tf.saved_model.load, and give "
            "export_model a function that calls it."
        )
    spec = call.function_spec.fullargspec  # type: ignore[union-attr]
    parameters = [name for name in spec.args if name != "self"]
    defaults = dict(zip(reversed(parameters[1:]), reversed(spec.defaults or ()), strict=False))
    defaults |= (spec.kwonlydefaults or {}) | dict.fromkeys(MODE_ARGUMENTS, False)
    distinct: dict[tuple[str, str], Any] = {}
    refused: dict[str, Any] = {}
    for positional, keywords in traces:
        names = [*parameters, *(f"input_{index}" for index in range(len(parameters), len(positional)))]
        arguments = dict(zip(names, positional, strict=False)) | keywords
        pinned = {
            name: defaults[name] for name in arguments if name in defaults and _fits(defaults[name], arguments[name])
        }
        rest = {name: value for name, value in arguments.items() if name not in pinned}
        flags = {name: value for name, value in sorted(rest.items()) if not _specs_in(value)}
        if changed := {name: value for name, value in flags.items() if name in defaults}:
            refused |= changed
            continue
        kinds = str([(name, one.dtype, one.shape) for name in sorted(rest) for one in _specs_in(rest[name])])
        suffix = "".join(f"_{name}_{value}" for name, value in flags.items())
        distinct.setdefault((kinds, suffix), (arguments, pinned, names[: len(positional)]))
    if not distinct:
        shown = ", ".join(f"{name}={value!r}" for name, value in refused.items())
        raise ModelError(
            f"{source} has no signature, and its __call__ was saved only for training or for values other than its "
            f"defaults: {shown}. Load it with tf.saved_model.load, and give export_model a function that calls it."
        )
    keys = [f"call_{index}{suffix}" for index, (_, suffix) in enumerate(distinct)]
    keys = keys if len(keys) > 1 else [DEFAULT_SIGNATURE]
    return {key: _traced(call, *trace) for key, trace in zip(keys, distinct.values(), strict=True)}


def _specs_in(argument: Any) -> list[tf.TensorSpec]:
    return [one for one in tf.nest.flatten(argument) if isinstance(one, tf.TensorSpec)]


def _fits(default: object, traced: Any) -> bool:
    """Whether an argument's default is the Python value that was traced, or can be the tensor that was."""
    if not isinstance(traced, tf.TensorSpec):
        return tf.nest.flatten(default) == tf.nest.flatten(traced) or (default is False and traced is None)
    try:
        return traced.is_compatible_with(tf.constant(default, traced.dtype))
    except (TypeError, ValueError):
        return False


def _traced(
    call: Any, arguments: Mapping[str, object], pinned: Mapping[str, object], positional: list[str]
) -> tf.types.experimental.ConcreteFunction:
    """A call as in one trace, whose tensors are `pinned` or else named after their keys or parameters."""
    specs: dict[str, tf.TensorSpec] = {}
    uses: collections.Counter[str] = collections.Counter()

    def named(value: object, name: str, path: str, shared: Collection[str]) -> Any:
        """A tensor whose name is `shared` with another goes by its whole path."""
        if isinstance(value, dict):
            return {key: named(item, str(key), f"{path}_{key}", shared) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(named(item, f"{name}_{at}", f"{path}_{at}", shared) for at, item in enumerate(value))
        if isinstance(value, tf.TensorSpec):
            if name in MODE_ARGUMENTS or (name in pinned and value is arguments[name]):
                return lambda _: tf.constant(pinned.get(name, False), value.dtype)
            name = path if name in shared else name
            uses[name] += 1
            specs[name] = tf.TensorSpec(value.shape, value.dtype, name)
            return lambda tensors: tensors[name]
        return lambda _: value

    shared: list[str] = []
    for _ in range(2):  # The first round only shows which names are shared.
        specs.clear()
        uses.clear()
        getters = {name: named(value, name, name, shared) for name, value in arguments.items()}
        shared = [name for name, count in uses.items() if count > 1]
    if shared:
        raise ModelError(
            f"Two tensors that __call__ takes would both be the input {shared[0]!r}. Load it with tf.saved_model.load, "
            "and give export_model a function that calls it."
        )

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = dict(zip(specs, tensors, strict=True))
        values = tf.nest.map_structure(lambda get: get(given), getters)
        keywords = {name: value for name, value in values.items() if name not in positional}
        results = call(*(values[name] for name in positional), **keywords)
        if isinstance(results, list | tuple) and not hasattr(results, "_asdict"):
            results = {f"output_{index}": result for index, result in enumerate(results)}
        return named_outputs(results, "The model")

    return tf.function(serve, input_signature=list(specs.values()), autograph=False).get_concrete_function()
