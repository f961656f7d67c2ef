"""Sizes that only a request settles. A Keras graph cannot ask for a shape, so it counts along an axis instead."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeAlias

import keras
import numpy as np

from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.keras3 import Symbolic


@dataclasses.dataclass(frozen=True, eq=False)
class Axis:
    """The length of a symbolic tensor's axis. `source` names the graph's tensor that it stands for."""

    tensor: Symbolic
    index: int
    source: str = ""

    @functools.cached_property
    def ones(self) -> Symbolic:
        others = [axis for axis in range(len(self.tensor.shape)) if axis != self.index]
        zeros = zeros_like(self.tensor)
        return keras.ops.add(keras.ops.sum(zeros, axis=others) if others else zeros, 1)


Size: TypeAlias = int | Axis | Symbolic
"""The last is a scalar that was computed from other sizes, or from values."""


@dataclasses.dataclass(frozen=True)
class Sizes:
    """A scalar or a vector of integers, such as a shape, whose entries are known one by one."""

    entries: tuple[Size, ...]
    is_scalar: bool = False

    def tensor(self, dtype: str) -> Symbolic:
        values = [count(entry) for entry in self.entries]
        anchor = next(value for value in values if is_symbolic(value))
        values = [
            value if is_symbolic(value) else keras.ops.add(keras.ops.multiply(anchor, 0), value) for value in values
        ]
        return cast(values[0] if self.is_scalar else keras.ops.stack(values), dtype)


def is_symbolic(value: object) -> bool:
    return isinstance(value, keras.KerasTensor)


def cast(x: Symbolic, dtype: str) -> Symbolic:
    return x if x.dtype == dtype else keras.ops.cast(x, dtype)


def zeros_like(x: Symbolic) -> Symbolic:
    """Integer zeros in the shape of any tensor, one of strings included."""
    if getattr(x, "sparse", False):
        x = keras.ops.convert_to_tensor(x, sparse=False)
    return keras.ops.zeros_like(keras.layers.Hashing(1)(x) if x.dtype == "string" else x, "int32")


def packed(entries: Sequence[Size], *, is_scalar: bool = False) -> Sizes | np.ndarray:
    """Some sizes, as a constant if they all are."""
    if all(isinstance(entry, int) for entry in entries):
        return np.array(entries[0] if is_scalar else entries, np.int64)
    return Sizes(tuple(entries), is_scalar)


def entries(value: Sizes | np.ndarray | Symbolic) -> list[Size]:
    """The sizes in a scalar or a vector."""
    if isinstance(value, Sizes):
        return list(value.entries)
    if not is_symbolic(value):
        return [int(entry) for entry in np.ravel(value)]
    value = cast(value, "int32")
    return [value[at] for at in range(value.shape[0])] if value.shape else [value]


def shape_of(x: Symbolic, source: str = "") -> list[Size]:
    return [Axis(x, index, source) if size is None else int(size) for index, size in enumerate(x.shape)]


def count(size: Size) -> int | Symbolic:
    """A size as a number."""
    return keras.ops.sum(size.ones) if isinstance(size, Axis) else size


def positions(size: Size) -> np.ndarray | Symbolic:
    """The vector 0, 1, ... of a size."""
    ops = keras.ops
    if isinstance(size, int):
        return np.arange(size, dtype=np.int32)
    if isinstance(size, Axis):
        return ops.subtract(ops.cumsum(size.ones, axis=0), 1)
    # The counts of a vector that holds just n have the length n + 1. No other op takes a length from a value.
    return positions(Axis(ops.bincount(ops.expand_dims(size, 0))[(slice(-1),)], 0))


def along(vector: np.ndarray | Symbolic, axis: int, rank: int) -> np.ndarray | Symbolic:
    """A vector that lies along one axis of several."""
    shape = [-1 if at == axis else 1 for at in range(rank)]
    if not is_symbolic(vector):
        return vector.reshape(shape)
    return vector if rank == 1 else keras.ops.reshape(vector, shape)


def broadcast(x: Symbolic, shape: Sequence[Size]) -> Symbolic:
    """A tensor of numbers or booleans, repeated to fill a shape."""
    ops, dtype, rank = keras.ops, x.dtype, len(shape)
    x = cast(x, "int32") if dtype == "bool" else x
    while len(x.shape) < rank:
        x = ops.expand_dims(x, 0)
    for axis, size in enumerate(shape):
        if not isinstance(size, int) and x.shape[axis] in (1, None):
            x = ops.subtract(x, cast(along(ops.zeros_like(positions(size)), axis, rank), x.dtype))
    repeats = [size if isinstance(size, int) and own == 1 else 1 for size, own in zip(shape, x.shape, strict=True)]
    return cast(ops.tile(x, repeats) if set(repeats) - {1} else x, dtype)


def reshaped(x: Symbolic, shape: Sequence[Size]) -> Symbolic:
    """`keras.ops.reshape` for any number of open sizes. It takes just one, so for more the rows are gathered."""
    ops, shape = keras.ops, list(shape)
    open_axes = [at for at, size in enumerate(shape) if not isinstance(size, int) or size == -1]
    if len(open_axes) < 2:
        return ops.reshape(x, [-1 if at in open_axes else size for at, size in enumerate(shape)])
    leading, tail = shape[: open_axes[-1] + 1], shape[open_axes[-1] + 1 :]
    rows = ops.reshape(x, [-1, *tail])
    for at in (at for at in open_axes if isinstance(shape[at], int)):
        known = functools.reduce(ops.multiply, [count(size) for other, size in enumerate(leading) if other != at][::-1])
        leading[at] = ops.floor_divide(count(Axis(rows, 0)), ops.maximum(known, 1))
    return ops.take(
        rows, flat_index([along(positions(size), at, len(leading)) for at, size in enumerate(leading)], leading), axis=0
    )


def flat_index(indexes: Sequence[np.ndarray | Symbolic], shape: Sequence[Size]) -> Symbolic:
    """Where an entry lies once some axes are one, given its index along each."""
    total = indexes[0]
    for index, size in zip(indexes[1:], shape[1:], strict=True):
        step = count(size)
        total = keras.ops.multiply(total, step) if is_symbolic(total) or is_symbolic(step) else total * step
        total = keras3.broadcast_add(total, index) if is_symbolic(total) or is_symbolic(index) else total + index
    return total


def gathered(x: Symbolic, indexes: Sequence[np.ndarray | Symbolic]) -> Symbolic:
    """`x[indexes[0], indexes[1], ...]`, as NumPy has it."""
    shape = shape_of(x)
    leading, tail = shape[: len(indexes)], shape[len(indexes) :]
    rows = reshaped(x, [-1, *tail]) if len(leading) > 1 else x
    return keras.ops.take(rows, flat_index(indexes, leading), axis=0)
