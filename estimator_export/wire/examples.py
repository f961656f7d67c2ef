"""JSON objects to serialized `tf.Example` records."""

from collections.abc import Mapping
from typing import Any

from estimator_export.errors import RequestError
from estimator_export.wire import arrays, protos
from estimator_export.wire.signature import TensorInfo, show_names

_LISTS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}


def serialize(features: Any, declared: Mapping[str, TensorInfo] | None = None) -> bytes:
    """Makes a record from an object of values or flat lists.

    A feature has the type that `declared` gives it. Without one, the token decides, as in TF Serving: `80` and `true`
    are int64, `80.0` is a float, and strings and `b64` objects are bytes.

    Raises:
        RequestError: with a phrase that names the feature.
    """
    if not isinstance(features, Mapping):
        raise RequestError(f"expected an object of features, got {arrays.describe(features)}")
    example = protos.Example()
    example.features.SetInParent()
    for name, value in features.items():
        values = [
            int(item) if isinstance(item, bool) else item for item in (value if isinstance(value, list) else [value])
        ]
        try:
            feature = example.features.feature[name]
            if values:
                dtype = declared[name].dtype if declared and name in declared else _type_of(values)
                getattr(feature, _LISTS[dtype]).value.extend(arrays.from_json(values, dtype).ravel().tolist())
        except ValueError as error:
            raise RequestError(f"feature {show_names([name])}: {error}") from error
    return example.SerializeToString(deterministic=True)


def _type_of(values: list[Any]) -> str:
    types = {{int: "int64", float: "float32", list: "list"}.get(type(value), "string") for value in values}
    if "list" in types:
        raise RequestError("a feature is a value or a flat list, got nested lists")
    if len(types) > 1:
        raise RequestError(f"a list holds one type, got {' and '.join(sorted(types))}")
    return types.pop()
