"""The inputs of the numeric part when it stands alone, and how to prepare each, as data for JSON."""

import functools
from collections.abc import Callable
from typing import Any

import keras

from estimator_export._tools.keras.canned import columns
from estimator_export._tools.keras.canned.columns import MISSING
from estimator_export._tools.keras.canned.network import Prepared

_FINGERPRINT = "FarmHash Fingerprint64 of the text (an integer in decimal), as unsigned, modulo the number of buckets"
_CROSS_HASH = (
    "For each way to take one value from every part, in unsigned 64-bit arithmetic: start with h = 0xDECAFCAFFE, and "
    "for each part set h = mix(mix((h ^ K ^ mix(v * K) * K) * K) * K), where K = 0xC6A4A7935BD1E995, "
    "mix(n) = n ^ (n >> 47), and v is an integer itself or a string's FarmHash Fingerprint64. The id is h modulo the "
    "number of buckets. An unknown value's id of -1 is crossed like any other. Parts of kind 'raw' that the Estimator "
    "was given as dense tensors go after all the others."
)


class NumericInputs:
    """Makes a `keras.Input` for everything that the numeric part asks for.

    Attributes:
        tensors: the inputs by name.
        descriptions: for each, its `dtype`, `shape` and `preparation`.
        sources: for each, a function that takes the same tensor from another `Prepared`.
    """

    def __init__(self) -> None:
        self.tensors: dict[str, Any] = {}
        self.descriptions: dict[str, dict[str, Any]] = {}
        self.sources: dict[str, Callable[[Prepared], Any]] = {}

    def numbers(self, column: columns.Numbers) -> Any:
        how = {"kind": "numeric", "feature": column.key}
        return self._input(column.key, column.dtype, column.shape, how, lambda other: other.numbers(column))

    def weights(self, key: str) -> Any:
        how = {"kind": "weights", "feature": key, "padding": 0.0, "layout": "one weight in the place of each id"}
        return self._input(key, "float32", (None,), how, lambda other: other.weights(key))

    def ids(self, column: columns.Ids) -> Any:
        name = column.name if isinstance(column, columns.Crossed) else getattr(column, "key", "")
        how = {**_described(column), "padding": MISSING}
        return self._input(f"{name}_ids", "int64", (None,), how, lambda other: other.ids(column))

    def _input(self, wanted: str, dtype: str, shape: tuple[Any, ...], how: dict[str, Any], source: Any) -> Any:
        description = {"dtype": dtype, "shape": [None, *shape], "preparation": how}
        name = columns.plain_name(wanted)
        while self.descriptions.setdefault(name, description) != description:
            name += "_"
        if name not in self.tensors:
            self.tensors[name], self.sources[name] = keras.Input(shape, dtype=dtype, name=name), source
        return self.tensors[name]


@functools.singledispatch
def _described(key: object) -> dict[str, Any]:
    return {"kind": "raw", "feature": key}


def _categorical(kind: str, column: Any) -> dict[str, Any]:
    blank = "" if column.dtype == "string" else MISSING
    return {"kind": kind, "feature": column.key, "feature_dtype": column.dtype, "missing_if_dense": blank}


@_described.register
def _(column: columns.Identity) -> dict[str, Any]:
    return {**_categorical("identity", column), "buckets": column.size, "out_of_range_id": column.default}


@_described.register
def _(column: columns.Hashed) -> dict[str, Any]:
    return {**_categorical("hashed", column), "buckets": column.size, "hash": _FINGERPRINT}


@_described.register
def _(column: columns.Vocabulary) -> dict[str, Any]:
    known = {**_categorical("vocabulary", column), "vocabulary": list(column.values), "oov_buckets": column.oov_buckets}
    if column.oov_buckets:
        return {**known, "first_oov_id": len(column.values), "hash": _FINGERPRINT}
    return {**known, "unknown_id": column.default}


@_described.register
def _(column: columns.Buckets) -> dict[str, Any]:
    return {
        "kind": "bucketized",
        "feature": column.source.key,
        "normalizer": str(column.source.normalizer),
        "boundaries": list(column.boundaries),
        "id": "how many boundaries are at most the normalized value, as float32; plus (boundaries + 1) * its position",
    }


@_described.register
def _(column: columns.Crossed) -> dict[str, Any]:
    parts = [_described(part) for part in column.parts]
    return {"kind": "crossed", "parts": parts, "buckets": column.size, "hash": _CROSS_HASH}
