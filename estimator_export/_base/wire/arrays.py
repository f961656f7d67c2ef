"""Nested JSON values to arrays and back. A value that the array cannot hold is refused, never cast."""

import functools
import itertools
import operator
from array import array as python_array
from typing import Any

import numpy as np

from estimator_export._base.wire import binary, dtypes
from estimator_export._base.wire.long_json import LongList
from estimator_export.errors import RequestError

MAX_RANK = 32
_EXACT_IN_A_DOUBLE = 2**53
_LISTS = {list, tuple}
_KINDS = {type(None): "null", bool: "true or false", str: "a string", dict: "an object"}
_KINDS |= {int: "a number", float: "a number", list: "a list", LongList: "a list"}
_MIXED = "got lists and single values side by side"
_TOO_DEEP = f"got lists nested more than {MAX_RANK} deep"


class UnsupportedTypeError(RequestError):
    """A tensor has a type that the protocol cannot carry."""


def from_json(value: Any, dtype: str, *, whole_floats: bool = True) -> np.ndarray:
    """Converts a scalar or nested lists, in which `bytes` and NumPy values may stand too.

    Args:
        value: the tensor.
        dtype: the element type to give.
        whole_floats: whether `3.0` may stand for the integer 3.

    Raises:
        RequestError: with a phrase that says what came, for the caller to put in its place.
    """
    if dtype not in dtypes.DTYPES or dtype.startswith("complex"):
        raise UnsupportedTypeError(f"JSON cannot carry {dtype}")
    shape: list[int] = []
    level = [value]
    # One pass per axis, each a few calls into C, is what makes long lists cheap.
    while level and (types := set(map(type, level))):
        if any(issubclass(kind, np.ndarray | np.generic) for kind in types):
            if dtype != "string" and _are_alike(level):
                stacked = np.stack(level)
                return _cast(stacked.reshape((*shape, *stacked.shape[1:])), dtype, whole_floats)
            level = [item.tolist() if isinstance(item, np.ndarray | np.generic) else item for item in level]
            continue
        if LongList in types:
            stacked = _in_pieces(level, dtype, whole_floats)
            return stacked.reshape((*shape, *stacked.shape[1:]))
        if not types & _LISTS:
            break
        if not types <= _LISTS:
            raise RequestError(_MIXED)
        lengths = set(map(len, level))
        if len(lengths) > 1:
            raise _different_lengths(min(lengths), max(lengths))
        if len(shape) == MAX_RANK:
            raise RequestError(_TOO_DEEP)
        shape.append(lengths.pop())
        level = functools.reduce(operator.iconcat, level, [])
    if not level:
        return np.empty(shape, dtypes.to_numpy(dtype))
    if dtype == "string":
        return np.fromiter(map(_to_bytes, level), object, len(level)).reshape(shape)
    return _numbers(level, types, dtype, whole_floats).reshape(shape)


def _in_pieces(items: list[object], dtype: str, whole_floats: bool) -> np.ndarray:
    """Stacks items of which some are long lists, with only one piece in Python objects at a time."""

    def joined(parts: list[np.ndarray]) -> np.ndarray:
        for first, other in itertools.pairwise(part.shape[1:] for part in parts):
            if first != other:
                for lengths in zip(first, other, strict=False):
                    if lengths[0] != lengths[1]:
                        raise _different_lengths(min(lengths), max(lengths))
                raise RequestError(_MIXED)
        if parts[0].ndim > MAX_RANK:
            raise RequestError(_TOO_DEEP)
        return np.concatenate(parts) if len(parts) > 1 else parts[0]

    def convert(item: object) -> np.ndarray:
        if isinstance(item, LongList):
            return joined([from_json(piece, dtype, whole_floats=whole_floats) for piece in item.pieces()])
        return from_json(item, dtype, whole_floats=whole_floats)

    return joined([convert(item)[np.newaxis] for item in items])


def _different_lengths(least: int, most: int) -> RequestError:
    return RequestError(f"got lists of different lengths ({least} and {most}) side by side")


def _are_alike(items: list[Any]) -> bool:
    first = items[0]
    return all(
        isinstance(item, np.ndarray | np.generic)
        and item.dtype.kind in "biuf"
        and (item.shape, item.dtype) == (first.shape, first.dtype)
        for item in items
    )


def _to_bytes(value: Any) -> bytes:
    if binary.is_wrapper(value):
        return binary.decode(value["b64"])
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    if not isinstance(value, str):
        raise RequestError(f"got {describe(value)}")
    try:
        return value.encode()
    except UnicodeEncodeError as error:
        raise RequestError('got text with half of a surrogate pair; send bytes as {"b64": ...}') from error


def _numbers(values: list[Any], types: set[type], dtype: str, whole_floats: bool) -> np.ndarray:
    is_integer = "int" in dtype
    allowed = {bool} if dtype == "bool" else {int, float}
    if not types <= allowed:
        raise RequestError(f"got {describe(next(value for value in values if type(value) not in allowed))}")
    if dtype == "bool":
        return np.array(values, bool)
    if not is_integer:
        try:
            return _cast(np.fromiter(values, np.float64, len(values)), dtype, whole_floats)
        except OverflowError as error:
            raise _out_of_range(dtype) from error
    if float in types:
        _check_whole(np.array([value for value in values if type(value) is float]), whole_floats)
        values = [int(value) for value in values]
    _check_range(min(values), max(values), dtype)
    return np.array(values, dtype)


def _cast(array: np.ndarray, dtype: str, whole_floats: bool) -> np.ndarray:
    if (array.dtype == bool) != (dtype == "bool"):
        raise RequestError(f"got an array of {array.dtype}")
    if "int" in dtype and array.size:
        if array.dtype.kind == "f":
            _check_whole(array, whole_floats)
        _check_range(int(array.min()), int(array.max()), dtype)
    with np.errstate(over="ignore"):
        result = array.astype(dtypes.to_numpy(dtype), copy=False)
    if "float" in dtype and result is not array and np.isfinite(array[np.isinf(result)]).any():
        raise _out_of_range(dtype)
    return result


def _check_whole(floats: np.ndarray, whole_floats: bool) -> None:
    if not (np.isfinite(floats) & (floats == np.trunc(floats))).all():
        raise RequestError("got a number that is not whole")
    if float(np.abs(floats).max()) >= _EXACT_IN_A_DOUBLE:
        raise RequestError("got a number too large to be an exact integer")
    if not whole_floats:
        raise RequestError("got a number with a decimal point or an exponent")


def _check_range(low: int, high: int, dtype: str) -> None:
    limits = np.iinfo(dtype)
    if low < limits.min or high > limits.max:
        raise RequestError(f"got a number outside {limits.min}..{limits.max}")


def _out_of_range(dtype: str) -> RequestError:
    return RequestError(f"got a number too large for {dtype}")


def describe(value: object) -> str:
    """The kind of a value, in words that do not quote it."""
    if binary.is_wrapper(value) or isinstance(value, bytes | bytearray):
        return "bytes"
    return _KINDS.get(type(value), f"a {type(value).__name__}")


def to_json(array: np.ndarray, name: str = "", *, short_floats: bool = False) -> Any:
    """Converts an array to a JSON value or nested lists of them.

    Args:
        array: the tensor.
        name: the output's name. Strings become `{"b64": ...}` if it ends in `_bytes`, or if they are not UTF-8.
        short_floats: give a float32 with the 6 or 9 digits of TF Serving, in place of the double that equals it.
            Both read back to the same float32.
    """
    if array.dtype.hasobject:
        convert = binary.wrap if name.endswith("_bytes") else _to_text
        if array.ndim == 1:
            return list(map(convert, array.tolist()))
        return np.fromiter(map(convert, array.flat), object, array.size).reshape(array.shape).tolist()
    if array.dtype.kind == "c":
        raise UnsupportedTypeError(f"Output {name!r} is {array.dtype}, which JSON cannot carry.")
    if array.dtype.itemsize == 2 and array.dtype.name == "bfloat16":  # The name is slow to come by.
        array = array.astype(np.float32)
    if short_floats and array.dtype == np.float32:
        short = _shortened(array.ravel().tolist())
        return short if array.ndim == 1 else np.reshape(short, array.shape).tolist()
    return array.tolist()


def _shortened(values: list[float]) -> list[float]:
    """Each float32 with 6 digits, or with 9 where those do not read back to it."""
    short = [float(format(value, ".6g")) for value in values]
    read_back = python_array("f", short)
    return [
        six if again == value else float(format(value, ".9g"))
        for value, six, again in zip(values, short, read_back, strict=True)
    ]


def _to_text(data: bytes) -> str | dict[str, str]:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return binary.wrap(data)
