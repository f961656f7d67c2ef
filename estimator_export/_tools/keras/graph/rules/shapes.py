"""Ops on shapes. Their entries are followed one by one, so that those which are constants stay so."""

import operator
from collections.abc import Callable, Collection, Sequence

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import RESHAPES, SHAPE_READERS
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Value
from estimator_export._tools.keras.graph.contents import evaluated
from estimator_export._tools.keras.graph.sizes import Axis, Size, Sizes

_MOVES = (*RESHAPES, "StridedSlice", "Slice", "GatherV2", "Gather", "Unpack", "Pack", "ConcatV2")
_ARITHMETIC: dict[str, tuple[Callable[[int, int], int], str]] = {
    "Add": (operator.add, "add"),
    "AddV2": (operator.add, "add"),
    "Sub": (operator.sub, "subtract"),
    "Mul": (operator.mul, "multiply"),
    "FloorDiv": (operator.floordiv, "floor_divide"),
    "Maximum": (max, "maximum"),
    "Minimum": (min, "minimum"),
}
OPS = (*_MOVES, *_ARITHMETIC, "Prod", "Cast")
"""Those that `followed` may be able to do."""
_LONGEST = 8


def _measured(builder: Builder, tensor: tf.Tensor) -> Step:
    op = tensor.op
    source = builder.contents.source(op.inputs[tensor.value_index])

    def result(shape: Sequence[Size]) -> Value:
        if op.type == "Rank":
            return np.array(len(shape))
        return _product(shape) if op.type == "Size" else sizes.packed(shape)

    if weight := builder.contents.weight(source):
        return Step((), lambda: result(weight.shape))
    if source.name not in builder.inputs and builder.contents.flat.is_request_vector(source.name):
        # A request's vector of files or records, of which only the features are left.
        return Step((), lambda: result([Axis(next(iter(builder.inputs.values())), 0)]))

    def build(value: Value) -> Value:
        if isinstance(value, Sizes):
            return result([] if value.is_scalar else [len(value.entries)])
        return result(sizes.shape_of(value, source.name))

    return Step([source], build)


def followed(tensor: tf.Tensor, values: Sequence[Value]) -> Value | None:
    """The result of one of `OPS` on sizes, or `None` if these are not sizes."""
    op = tensor.op
    count = {"Pack": len(values), "ConcatV2": len(values) - 1}.get(op.type, 2 if op.type in _ARITHMETIC else 1)
    data, arguments = values[:count], values[count:]
    joins_scalars = op.type == "Pack" and all(map(_is_scalar, data))
    if not tensor.dtype.is_integer or not (joins_scalars or any(isinstance(value, Sizes) for value in data)):
        return None
    if not all(map(_is_short, data)) or not all(isinstance(value, np.ndarray) for value in arguments):
        return None
    listed = [sizes.entries(value) for value in data]
    if op.type == "Cast":
        return data[0]
    if op.type == "Prod":
        whole = _product(listed[0])
        return sizes.packed(sizes.entries(whole)) if op.get_attr("keep_dims") else whole
    if op.type in _ARITHMETIC:
        length = max(map(len, listed))
        pairs = zip(*(one * length if len(one) == 1 else one for one in listed), strict=True)
        return sizes.packed([_combined(op.type, *pair) for pair in pairs], is_scalar=all(map(_is_scalar, data)))
    # The op itself shows where each entry goes.
    entries = [entry for one in listed for entry in one]
    numbers = np.split(np.arange(len(entries)), np.cumsum([len(one) for one in listed[:-1]], dtype=int))
    numbered = [one[0] if _is_scalar(value) else one for one, value in zip(numbers, data, strict=True)]
    moved = evaluated(tensor, [*numbered, *arguments])
    return sizes.packed([entries[at] for at in moved.flat], is_scalar=not moved.ndim) if moved.ndim < 2 else None


def _is_scalar(value: Value) -> bool:
    return value.is_scalar if isinstance(value, Sizes) else not value.shape


def _is_short(value: Value) -> bool:
    if isinstance(value, Sizes) or not value.shape:
        return True
    return len(value.shape) == 1 and value.shape[0] is not None and value.shape[0] <= _LONGEST


def _combined(kind: str, first: Size, second: Size) -> Size:
    on_numbers, on_tensors = _ARITHMETIC[kind]
    if isinstance(first, int) and isinstance(second, int):
        return on_numbers(first, second)
    for factor, other in ((first, second), (second, first)):
        if kind == "Mul" and isinstance(factor, int) and factor == 1:
            return other
    return getattr(keras.ops, on_tensors)(sizes.count(first), sizes.count(second))


def _product(shape: Sequence[Size]) -> Value:
    total: Size = 1
    for size in shape:
        total = _combined("Mul", total, size)
    return sizes.packed([total], is_scalar=True)


RULES: list[tuple[Collection[str], Rule]] = [(SHAPE_READERS, _measured)]
