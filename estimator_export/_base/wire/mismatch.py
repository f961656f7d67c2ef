"""Why an instance does not fit a signature, in words. Every command and route explains through this module."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, binary
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.signature import Shape, Signature, TensorInfo, show_names, show_shape
from estimator_export.errors import Instance, RequestError

_LABEL = re.compile(r"(^|[\W_])(labels?|targets?|y_true|ground_truth)($|[\W_\d])", re.IGNORECASE)
_LOSS = re.compile(r"(^|[\W_])loss($|[\W_\d])", re.IGNORECASE)

TRAINING_GRAPH_FIX = (
    "Export the layer before the loss instead: estimator-export export MODEL NEW_DIR --output-layer LAYER"
)
_IMAGE_FIX = "estimator-export export MODEL NEW_DIR --image"
_COLUMNS_FIX = 'send the list to a server in the columnar format, {"inputs": ...}.'
_SERIES_FIX = f"For `local predict`, an instance is one flat list. With TF Serving's API, {_COLUMNS_FIX}"


def is_named(instance: object) -> bool:
    """Whether an instance is an object keyed by input name, as opposed to a bare value."""
    return (type(instance) is dict or isinstance(instance, Mapping)) and not binary.is_wrapper(instance)


def named(signature: Signature, instance: Any) -> Mapping[str, Any]:
    """An instance keyed by input name. A bare value is that of the one needed input, and gives no names otherwise."""
    if is_named(instance):
        return instance
    return {next(iter(signature.needed)): instance} if len(signature.needed) == 1 else {}


def fits(info: TensorInfo, shape: tuple[int, ...]) -> bool:
    """Whether one instance's value has the declared shape, less the batch axis."""
    return info.shape is None or has_shape(info.shape[1:], shape)


def are_rows(signature: Signature, feeds: Mapping[str, np.ndarray]) -> bool:
    """Whether some inputs have equally many rows, each of its declared shape."""
    if len({array.shape[:1] for array in feeds.values()}) != 1:
        return False
    return all(array.ndim and fits(signature.inputs[name], array.shape[1:]) for name, array in feeds.items())


def has_shape(declared: Shape, shape: tuple[int, ...]) -> bool:
    """Whether a shape is one of those that `declared` allows."""
    return len(declared) == len(shape) and all(size in (None, got) for size, got in zip(declared, shape, strict=True))


def can_run(info: TensorInfo, shape: tuple[int, ...]) -> bool:
    """Whether one instance's value fits, or is a whole series."""
    return fits(info, shape) or (info.content.kind == "series" and has_shape(info.shape or (), shape))


def is_text_for_example(info: TensorInfo, values: Iterable[object]) -> bool:
    """Whether plain text is given for a `tf.Example`, which TensorFlow may read as a record with no features."""
    takes_bytes = info.content.kind == "example" and not info.content.base64
    return takes_bytes and any(isinstance(value, str) and value[:1] not in ("", "\n") for value in values)


def pin_advice(name: str, info: TensorInfo) -> str:
    """How to take a scalar input out of the request."""
    value = "false" if info.dtype == "bool" else "VALUE"
    return f"To take it out of the request: estimator-export export MODEL NEW_DIR --set {name}={value}"


def guess_at_name(unknown: Sequence[object], absent: Iterable[str]) -> str:
    """What may have been meant by some unknown names, as a sentence to append, or nothing."""
    if "instances" in unknown:
        return " This is a whole request, not one instance: pass such a file with --json-request."
    lowered = {name.lower(): name for name in absent}
    close = difflib.get_close_matches(str(unknown[0])[:64].lower(), lowered, 1)
    return f" Did you mean {lowered[close[0]]!r}?" if close else ""


def training_evidence(signature: Signature) -> str | None:
    """What suggests that a signature is the training graph: a label among its inputs and a loss among its outputs."""
    labels = [name for name in signature.inputs if _LABEL.search(name)]
    losses = [name for name in signature.outputs if _LOSS.search(name)]
    return f"it takes {show_names(labels)} and gives {show_names(losses)}" if labels and losses else None


def explain(signature: Signature, instance: object, dialect: Dialect = GCLOUD) -> list[str]:
    """Everything that is wrong with one instance, a sentence or two each."""
    row = named(signature, instance)
    problems = wrong_names(signature, row, dialect)
    if not row and not is_named(instance):
        return [f"Expected an object with the inputs {show_names(signature.inputs)}, got {arrays.describe(instance)}."]
    for name, value in row.items():
        if info := signature.inputs.get(name):
            array = convert(name, info, value, dialect, problems)
            if array is not None and dialect.checks_shapes and not can_run(info, array.shape):
                problems.append(wrong_shape(name, info, array.shape))
    return problems


def as_error(location: Instance | str, signature: Signature, problems: list[str]) -> RequestError:
    """One error for all the problems at one location."""
    separator = "\n  - " if len(problems) > 1 else " "
    return RequestError(location, separator.join([f" does not fit signature {signature.key!r}:", *problems]))


def wrong_names(signature: Signature, row: Mapping[str, object], dialect: Dialect) -> list[str]:
    """The inputs that an instance lacks, and the names in it that are no input."""
    absent = {name: info for name, info in signature.inputs.items() if name not in row}
    unknown = [name for name in row if name not in signature.inputs]
    missing = [name for name, info in absent.items() if not (info.optional and dialect.omits_defaults)]
    problems = []
    for name in missing:
        problem = f"Input {name!r} ({absent[name]}) is missing."
        if _LABEL.search(name) and (evidence := training_evidence(signature)):
            problem += f" This looks like the training graph: {evidence}. {TRAINING_GRAPH_FIX}"
        elif absent[name].optional:
            problem += " It has a default, but TF Serving's API does not let this request omit it."
        elif absent[name].content.kind == "image":
            problem += f' Send the image as {{"{name}": {{"b64": "..."}}}}.'
        elif absent[name].content.reader == "DecodeWav":
            problem += f' Send the WAV file as {{"{name}": {{"b64": "..."}}}}.'
        elif absent[name].content.kind == "example":
            problem += f" {_record_fix(absent[name])}"
        elif absent[name].shape == () and len(signature.inputs) > 1:
            problem += f" Give its one value in each instance. {pin_advice(name, absent[name])}"
        problems.append(problem)
    if unknown:
        problem = f"The signature has no input {show_names(unknown)}; its inputs are {show_names(signature.inputs)}."
        if guess := guess_at_name(unknown, absent):
            problem += guess
        elif any(_holds_bytes(row[name]) for name in unknown):
            problem += next((_add_image_input(info) for info in absent.values() if "float" in info.dtype), "")
        problems.append(problem)
    return problems


def convert(name: str, info: TensorInfo, value: object, dialect: Dialect, problems: list[str]) -> np.ndarray | None:
    """One input's array, or `None` with the reason added to `problems`."""
    if is_text_for_example(info, value if isinstance(value, list | LongList) else [value]):
        problems.append(f"Input {name!r} got plain text. {_record_fix(info)}")
        return None
    try:
        return arrays.from_json(value, info.dtype, whole_floats=dialect.whole_floats)
    except RequestError as error:
        problem = f"Input {name!r} is {info}, but {error}."
    if info.dtype != "string" and _holds_bytes(value):
        problem += _add_image_input(info)
    elif info.content.kind == "example":
        problem += f" {_record_fix(info)}"
    elif info.dtype == "string" and isinstance(value, dict) and not binary.is_wrapper(value):
        problem += f' Bytes are an object whose only key is "b64"; this one has {show_names(value)}.'
    elif info.content.kind == "image" and not _holds_bytes(value):
        problem += ' It takes an image file as {"b64": "..."}, not pixels.'
    problems.append(problem)
    return None


def wrong_shape(name: str, info: TensorInfo, shape: tuple[int, ...]) -> str:
    """Why one instance's value of this shape does not fit."""
    assert info.shape is not None
    wanted = info.shape[1:]
    problem = f"Input {name!r} is {info}, so one instance has shape {show_shape(wanted)}, but got {show_shape(shape)}."
    too_many = f"{problem} The instance has one axis too many"
    if info.content.kind == "series":
        return f"Input {name!r} is {info}, a series in time, but got shape {show_shape(shape)}. {_SERIES_FIX}"
    if info.shape == ():
        return f"{too_many}: give one value, not a list." if len(shape) == 1 else problem
    if len(info.shape) == len(shape) == 1 and shape[0] > 1 and info.dtype != "string":
        advice = f"If these are {shape[0]} instances, give each on its own. If the axis is time, {_COLUMNS_FIX}"
        return f"{too_many}. {advice}"
    if shape and fits(info, shape[1:]):
        return f"{too_many}: drop the outer [ ], as instances are the batch axis."
    if len(shape) == len(wanted) + 1:
        return f"{too_many}."
    if len(shape) == len(wanted) - 1:
        return f"{problem} The instance has one axis too few."
    return problem


def _holds_bytes(value: object) -> bool:
    while isinstance(value, list | LongList) and value:
        value = next(iter(value))
    return binary.is_wrapper(value) or isinstance(value, bytes)


def _add_image_input(info: TensorInfo) -> str:
    takes = "pixels" if info.shape and len(info.shape) > 2 else "numbers"
    return f" The model takes {takes}, not a file. To add an image_bytes input: {_IMAGE_FIX}"


def _record_fix(info: TensorInfo) -> str:
    return (
        f'It takes a serialized {info.content.record_type} as {{"b64": "..."}}. `estimator-export inspect MODEL` '
        "shows a valid request, and `estimator-export request MODEL --json-instances FILE` builds them from named "
        "features. `estimator-export export MODEL NEW_DIR --features` takes the parser off."
    )
