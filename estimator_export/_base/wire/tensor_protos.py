"""`TensorProto` messages to arrays and back."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, dtypes
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.signature import show_shape
from estimator_export.errors import RequestError

MAX_FILLED_BYTES = 256 * 2**20
"""The largest tensor that a few values may be repeated to fill."""
_VALUES_AT_ONCE = 100_000


def to_array(proto: Message, *, max_filled_bytes: int = MAX_FILLED_BYTES) -> np.ndarray:
    """Reads `tensor_content` or the typed field. As in TensorFlow, the last value fills a short typed field.

    Raises:
        RequestError: with a phrase that says what is wrong with the message.
    """
    name = dtypes.from_number(proto.dtype)
    if name not in dtypes.DTYPES:
        raise arrays.UnsupportedTypeError(f"the tensor's type, {name}, cannot be read")
    dtype = dtypes.to_numpy(name)
    shape = [dim.size for dim in proto.tensor_shape.dim]
    if len(shape) > arrays.MAX_RANK:
        raise RequestError(f"the tensor has more than {arrays.MAX_RANK} axes")
    if proto.tensor_shape.unknown_rank or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >= 2**56:
        raise RequestError(f"the tensor's shape, {show_shape(shape)}, is not a real one")
    size = math.prod(shape)
    if content := proto.tensor_content:
        if name == "string":
            return _packed_strings(content, size).reshape(shape)
        if len(content) != size * dtype.itemsize:
            raise RequestError(f"{len(content)} bytes of tensor_content do not make {name} {show_shape(shape)}")
        return np.frombuffer(content, dtype).reshape(shape)
    values = _typed_values(getattr(proto, dtypes.DTYPES[name].field), name)
    if not len(values) and (others := [field.name for field, _ in proto.ListFields() if field.name.endswith("_val")]):
        raise RequestError(f"its values are in {others[0]}, not in {dtypes.DTYPES[name].field}")
    filler = dtype.itemsize + (len(values[-1]) if name == "string" and len(values) else 0)
    if len(values) > size or (len(values) < size and size * filler > max_filled_bytes):
        raise RequestError(f"{len(values)} values do not make {name} {show_shape(shape)}")
    if len(values) < size:
        filled = np.empty(size, dtype)
        empty = b"" if name == "string" else 0
        filled.fill(values[-1] if len(values) else empty)
        filled[: len(values)] = values
        values = filled
    return values.reshape(shape)


def _typed_values(field: Collection[object], name: str) -> np.ndarray:
    dtype = dtypes.to_numpy(name)
    if dtypes.DTYPES[name].field == "half_val":  # Each value is the 16 bits of a float.
        return np.fromiter(field, np.int32, len(field)).astype(np.uint16).view(dtype)
    if dtype.kind == "c":
        if len(field) % 2:
            raise RequestError("a complex number lacks its imaginary part")
        return np.fromiter(field, np.finfo(dtype).dtype, len(field)).view(dtype)
    if dtypes.DTYPES[name].field == "int_val":  # It holds 32 bits, which a narrower type may not.
        return arrays.from_json(np.fromiter(field, np.int32, len(field)), name)
    return np.fromiter(field, dtype, len(field))


def _packed_strings(content: bytes, count: int) -> np.ndarray:
    """Strings as TensorFlow packs them: every length as a varint, then all the bytes."""
    lengths: list[int] = []
    position = length = shift = 0
    while len(lengths) < count and position < len(content) and shift < 64:
        byte = content[position]
        position += 1
        length |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            lengths.append(length)
            length = shift = 0
    if len(lengths) < count or position + sum(lengths) != len(content):
        raise RequestError(f"{len(content)} bytes of tensor_content do not make {count} strings")
    strings = np.empty(count, object)
    for index, length in enumerate(lengths):
        strings[index] = content[position : position + length]
        position += length
    return strings


def fill(proto: Any, array: np.ndarray, *, packed: bool = False) -> None:
    """Writes an array into an empty message, in the typed field or, for `packed` numbers, in `tensor_content`."""
    dtype = dtypes.DTYPES[dtypes.from_array(array)]
    proto.dtype = dtype.number
    proto.tensor_shape.SetInParent()
    for size in array.shape:
        proto.tensor_shape.dim.add(size=size)
    if packed and array.dtype != object:
        proto.tensor_content = array.tobytes()
        return
    values = array.ravel()
    if dtype.field == "half_val":
        values = values.view(np.uint16)
    elif values.dtype.kind == "c":
        values = values.view(values.real.dtype)
    for start in range(0, len(values), _VALUES_AT_ONCE):
        getattr(proto, dtype.field).extend(values[start : start + _VALUES_AT_ONCE].tolist())
