"""JSON objects to serialized `tf.Example` records."""

from collections.abc import Mapping, Sequence

import numpy as np

from estimator_export._base.wire import arrays, dtypes, protos
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.signature import TensorInfo, show_names
from estimator_export.errors import RequestError

_LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
_TOKEN_TYPES = {int: "int64", float: "float32", list: "list", LongList: "list"}


def serialize(features: object, declared: Mapping[str, TensorInfo] | None = None) -> bytes:
    """Makes a record from an object of values or flat lists.

    A feature has the type that `declared` gives it. Without one, the token decides, as in TF Serving: `80` and `true`
    are int64, `80.0` is a float, and strings and `b64` objects are bytes.

    Raises:
        RequestError: with a phrase that names the feature.
    """
    if not isinstance(features, Mapping):
        raise RequestError(f"expected an object of features, got {arrays.describe(features)}")
    lists = {}
    for name, value in features.items():
        items = value if isinstance(value, list | LongList) else [value]
        values = [int(item) if isinstance(item, bool) else item for item in items]
        try:
            dtype = declared[name].dtype if declared and name in declared else _type_of(values)
            lists[name] = arrays.from_json(values, dtype)
        except ValueError as error:
            raise RequestError(f"feature {show_names([name])}: {error}") from error
    return from_arrays(lists)


def from_arrays(features: Mapping[str, np.ndarray], lists: Mapping[str, Sequence[np.ndarray]] | None = None) -> bytes:
    """Makes a record from arrays of bytes, float32 or int64. An empty one leaves its feature without a type.

    Args:
        lists: For a `tf.SequenceExample`, the features that have an array for each step. Without any, its bytes are
            those of a `tf.Example`.
    """
    record = protos.SequenceExample()
    record.context.SetInParent()
    for name, array in features.items():
        try:
            feature = record.context.feature[name]
        except ValueError as error:
            raise RequestError(f"feature {show_names([name])}: {error}") from error
        _fill(feature, array)
    for name, steps in (lists or {}).items():
        feature_list = record.feature_lists.feature_list[name]
        for array in steps:
            _fill(feature_list.feature.add(), array)
    return record.SerializeToString(deterministic=True)


def values_of(feature: Message) -> np.ndarray | None:
    """What one feature of a record holds, if it has a type."""
    for dtype, kind in _LISTS.items():
        if feature.WhichOneof("kind") == kind:
            return np.array(list(getattr(feature, kind).value), object if dtype == "string" else dtype)
    return None


def _fill(feature: Message, array: np.ndarray) -> None:
    if array.size:
        getattr(feature, _LISTS[dtypes.from_array(array)]).value.extend(array.ravel().tolist())


def _type_of(values: list[object]) -> str:
    types = {_TOKEN_TYPES.get(type(value), "string") for value in values}
    if "list" in types:
        raise RequestError("a feature is a value or a flat list, got nested lists")
    if len(types) > 1:
        raise RequestError(f"a list holds one type, got {' and '.join(sorted(types))}")
    return types.pop() if types else "string"
