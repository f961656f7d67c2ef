"""Instances that name the features of a `tf.Example` or a `tf.SequenceExample`, turned into instances that hold it."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, binary, examples, mismatch
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.signature import Content, Signature, TensorInfo, show_names, show_shape
from estimator_export.errors import Instance, RequestError


def to_record(signature: Signature, instance: Any, location: Instance | str) -> Any:
    """An instance with its features in a serialized record. One that names no features stays as it is.

    The features stand beside the signature's other inputs, or in an object under the name of the record's input.

    Raises:
        RequestError: with all that is wrong with the features.
    """
    if not signature.record_inputs or not mismatch.is_named(instance):
        return instance
    row = _nested(signature, instance)
    for name, info in signature.record_inputs.items():
        if mismatch.is_named(row.get(name)):
            problems: list[str] = []
            record = _serialized(signature, info.content, row[name], problems)
            if problems:
                raise mismatch.as_error(location, signature, problems)
            row[name] = as_value(info, record)
    return row


def by_token(signature: Signature, instance: Mapping[str, object], location: str) -> dict[str, object]:
    """As `to_record`, without the graph: each feature's type is that of its JSON token."""
    records = [name for name, info in signature.inputs.items() if info.dtype == "string" and name not in instance]
    if len(records) != 1:
        raise RequestError(
            f"{location}: one string input of signature {signature.key!r} must be left for the tf.Example, and those "
            f"left are: {show_names(records)}."
        )
    try:
        record = examples.serialize({name: value for name, value in instance.items() if name not in signature.inputs})
    except RequestError as error:
        raise RequestError(f"{location}: {error}.") from error
    others = {name: value for name, value in instance.items() if name in signature.inputs}
    return others | {records[0]: as_value(signature.inputs[records[0]], record)}


def as_value(info: TensorInfo, record: bytes) -> object:
    """What one instance gives an input for a serialized record."""
    value: object = binary.url_safe(record) if info.content.base64 else record
    for _ in (info.shape or ())[1:]:
        value = [value]
    return value


def _nested(signature: Signature, instance: Mapping[str, object]) -> dict[str, Any]:
    """Moves features that stand beside the inputs under the name of the input that parses them."""
    if len(signature.record_inputs) > 1:
        return dict(instance)
    ((record, info),) = signature.record_inputs.items()
    declared = info.content.fields
    if record in instance and (record not in declared or _is_record(instance[record])):
        return dict(instance)
    others = {name: value for name, value in instance.items() if name in signature.inputs and name != record}
    features = {name: value for name, value in instance.items() if name in declared or name not in others}
    if info.optional and not features:
        return others
    return others | {record: features}


def _is_record(value: object) -> bool:
    """Whether a value is meant for the record's input, where a feature has the same name."""
    return isinstance(value, Mapping | bytes | bytearray)


def _serialized(signature: Signature, content: Content, features: Mapping[str, object], problems: list[str]) -> bytes:
    """A record with each feature in the type that the graph declares. What is wrong is added to `problems`."""
    declared = content.fields
    if unknown := [name for name in features if name not in declared]:
        problems.append(
            f"The model reads no feature {show_names(unknown)}; its features are {show_names(declared)}."
            + mismatch.guess_at_name(unknown, [*declared, *signature.inputs])
        )
    values, lists = {}, {}
    for name, info in declared.items():
        if name in features:
            try:
                if name in content.lists:
                    lists[name] = _steps(info, features[name])
                else:
                    values[name] = _values(info, features[name])
            except RequestError as error:
                problems.append(f"Feature {name!r} is {info}, but {error}.")
        elif not info.optional:
            problems.append(f"Feature {name!r} ({info}) is missing.")
    return examples.from_arrays(values, lists)


def _steps(info: TensorInfo, value: object) -> list[np.ndarray]:
    if not isinstance(value, list | tuple | LongList | np.ndarray) or getattr(value, "ndim", 1) == 0:
        raise RequestError(f"got {arrays.describe(value)} where it needs a list with a value for each step")
    one_step = TensorInfo("", info.dtype, (info.shape or ())[1:])
    steps = []
    for number, step in enumerate(value):
        try:
            steps.append(_values(one_step, step))
        except RequestError as error:
            raise RequestError(f"step {number} {error}") from error
    return steps


def _values(info: TensorInfo, value: object) -> np.ndarray:
    if value is None and info.optional:
        raise RequestError("got null. Leave out a feature that has no value")
    array = arrays.from_json(_without_booleans(value) if info.dtype == "int64" else value, info.dtype)
    shape = info.shape or ()
    unit = math.prod(size for size in shape if size is not None)
    fits = array.size % max(unit, 1) == 0 if None in shape else array.size == unit
    if not fits and (array.size or not info.optional):
        wanted = f"a multiple of {unit}" if None in shape else unit
        raise RequestError(f"got {array.size} value(s) where it needs {wanted}")
    if array.ndim > 1 and not mismatch.has_shape(shape, array.shape):
        raise RequestError(f"got shape {show_shape(array.shape)}")
    return array


def _without_booleans(value: object) -> object:
    """A record has no booleans: it holds them as 0 and 1."""
    if isinstance(value, list | tuple | LongList):
        return [int(item) if isinstance(item, bool | np.bool_) else item for item in value]
    return int(value) if isinstance(value, bool | np.bool_) else value
