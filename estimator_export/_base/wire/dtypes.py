"""TensorFlow's element types, by the names that NumPy also uses."""

import functools
from typing import NamedTuple

import numpy as np


class DType(NamedTuple):
    """One element type."""

    number: int
    """Its value in the `DataType` enum and in the C API."""
    enum: str
    field: str
    """The list in a `TensorProto` that holds values of this type."""


DTYPES = {
    "float32": DType(1, "DT_FLOAT", "float_val"),
    "float64": DType(2, "DT_DOUBLE", "double_val"),
    "int32": DType(3, "DT_INT32", "int_val"),
    "uint8": DType(4, "DT_UINT8", "int_val"),
    "int16": DType(5, "DT_INT16", "int_val"),
    "int8": DType(6, "DT_INT8", "int_val"),
    "string": DType(7, "DT_STRING", "string_val"),
    "complex64": DType(8, "DT_COMPLEX64", "scomplex_val"),
    "int64": DType(9, "DT_INT64", "int64_val"),
    "bool": DType(10, "DT_BOOL", "bool_val"),
    "bfloat16": DType(14, "DT_BFLOAT16", "half_val"),
    "uint16": DType(17, "DT_UINT16", "int_val"),
    "complex128": DType(18, "DT_COMPLEX128", "dcomplex_val"),
    "float16": DType(19, "DT_HALF", "half_val"),
    "uint32": DType(22, "DT_UINT32", "uint32_val"),
    "uint64": DType(23, "DT_UINT64", "uint64_val"),
}

OPAQUE = {
    0: "invalid",
    11: "qint8",
    12: "quint8",
    13: "qint32",
    15: "qint16",
    16: "quint16",
    20: "resource",
    21: "variant",
}
"""Types that a graph may use inside, but that no request or reply carries."""

REFERENCE_OFFSET = 100
"""A 1.x reference variable has its element type's number plus this."""

_NAMES = {dtype.number: name for name, dtype in DTYPES.items()} | OPAQUE


def from_number(number: int) -> str:
    """The name of a `DataType` value."""
    return _NAMES.get(number % REFERENCE_OFFSET, f"type {number}")


def from_array(array: np.ndarray) -> str:
    """The name of an array's element type. Strings are arrays of `bytes` objects."""
    return "string" if array.dtype == object else array.dtype.name


def is_whole_number(value: object) -> bool:
    """Whether a value is a Python or NumPy integer, and not a boolean."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


@functools.cache
def to_numpy(name: str) -> np.dtype:
    """The NumPy type of arrays that hold this element type."""
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return np.dtype(object if name == "string" else name)
