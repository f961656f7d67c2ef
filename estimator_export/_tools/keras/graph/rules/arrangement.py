"""Ops that move values without changing them, and ops that make a tensor of a given shape."""

import math
from collections.abc import Callable, Collection

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import GATHERS, slice_part
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, Value, fixed, operand, plain
from estimator_export._tools.keras.graph.contents import evaluated
from estimator_export._tools.keras.graph.sizes import Axis, Size
from estimator_export._tools.keras.keras3 import Symbolic

layers, ops = keras.layers, keras.ops

_ALL = slice(None)


def _sized(function: Callable[..., Value], data: int | None = 0) -> Rule:
    """As `plain`, for an op whose input `data` is a tensor and whose other inputs are given as lists of sizes."""

    def rule(builder: Builder, tensor: tf.Tensor) -> Step:
        inputs = tensor.op.inputs

        def build(*values: Value) -> Value:
            if all(isinstance(value, np.ndarray) for value in values):
                return evaluated(tensor, values)
            given = [
                builder.symbolic(value, inputs[at].dtype) if at == data else sizes.entries(value)
                for at, value in enumerate(values)
            ]
            return function(builder, tensor, *given)

        return Step(inputs, build)

    return rule


def _is(size: Size, number: int) -> bool:
    return isinstance(size, int) and size == number


def _reshape(builder: Builder, tensor: tf.Tensor) -> Step | None:
    declared = tensor.shape.as_list() if tensor.shape.rank is not None else None
    if declared is None or declared.count(None) > 1 or not tensor.dtype.is_floating:
        return _sized(_reshaped)(builder, tensor)

    def build(x: Value) -> Value:  # The graph's way of working out the shape is not needed.
        shape = [-1 if size is None else size for size in declared]
        return x.reshape(shape) if isinstance(x, np.ndarray) else _reshaped(builder, tensor, x, shape)

    return Step(tensor.op.inputs[:1], build)


def _reshaped(builder: Builder, tensor: tf.Tensor, x: Symbolic, shape: list[Size]) -> Symbolic:
    if tensor.shape.rank is not None:
        shape = [size if declared is None else declared for size, declared in zip(shape, tensor.shape, strict=True)]
    if shape and None in x.shape and all(isinstance(size, int) and size >= 0 for size in shape):
        shape = [-1, *shape[1:]]  # The graph was built for one batch size, and the model takes any.
    if not shape or len(x.shape) < 2 or len(shape) < 2 or x.shape[0] is not None:
        return sizes.reshaped(x, shape)
    first, *rest = shape
    row = [size if isinstance(size, int) else -1 for size in rest]
    own = builder.contents.source(tensor.op.inputs[0]).name
    keeps_batch = isinstance(first, Axis) and (first.source, first.index) == (own, 0)
    if None not in x.shape[1:] and -1 not in row:
        keeps_batch = math.prod(x.shape[1:]) == math.prod(row)
    if not keeps_batch or row.count(-1) > 1 or not tensor.dtype.is_floating:
        return sizes.reshaped(x, shape)
    if len(row) == 1:
        return x if len(x.shape) == 2 else builder.stock(layers.Flatten, x, data_format="channels_last")
    return x if tuple(row) == x.shape[1:] else builder.stock(layers.Reshape, x, tuple(row))


def _squeezed(builder: Builder, tensor: tf.Tensor, x: Symbolic) -> Symbolic:
    axes = tensor.op.get_attr("squeeze_dims") or [axis for axis, size in enumerate(x.shape) if size == 1]
    rank = len(x.shape)
    return x[tuple(0 if axis in axes or axis - rank in axes else _ALL for axis in range(rank))] if axes else x


def _concatenated(builder: Builder, tensor: tf.Tensor, *values: Symbolic) -> Symbolic:
    parts = [builder.symbolic(value, tensor.dtype) for value in values[:-1]]
    axis = fixed(values[-1], "axis") % len(parts[0].shape)
    if axis and tensor.dtype.is_floating and all(part.shape[0] is None for part in parts):
        return builder.stock(layers.Concatenate, parts, -1 if axis + 1 == len(parts[0].shape) else axis)
    return ops.concatenate(parts, axis)


def _stacked(builder: Builder, tensor: tf.Tensor, *values: Symbolic) -> Symbolic:
    axis = tensor.op.get_attr("axis")
    return ops.concatenate([ops.expand_dims(builder.symbolic(value, tensor.dtype), axis) for value in values], axis)


def _part(x: Symbolic, axis: int, key: int | slice) -> Symbolic:
    return x[(*[_ALL] * (axis % len(x.shape)), key)]


def _split(builder: Builder, tensor: tf.Tensor, *values: Symbolic) -> Symbolic:
    op, at = tensor.op, tensor.value_index
    x, axis = (values[1], values[0]) if op.type == "Split" else (values[0], values[2])
    length, count = x.shape[fixed(axis, "axis")], len(op.outputs)
    if length is None:
        raise Unsupported("it splits an axis whose size is open")
    lengths = [length // count] * count if op.type == "Split" else fixed(values[1], "split")
    lengths = [length - sum(lengths) - 1 if one == -1 else one for one in lengths]
    return _part(x, fixed(axis, "axis"), slice(sum(lengths[:at]), sum(lengths[: at + 1])))


def _strided_slice(
    builder: Builder, tensor: tf.Tensor, x: Symbolic, begins: list[Size], ends: list[Size], strides: list[Size]
) -> Symbolic:
    key: list[object] = []
    for at, (begin, end, stride) in enumerate(zip(begins, ends, strides, strict=True)):
        kind, from_start, to_end = slice_part(tensor.op.node_def, at)
        if kind in ("ellipsis", "new"):
            key.append(... if kind == "ellipsis" else None)
        elif kind == "pick":
            key.append(begin)
        elif not isinstance(stride, int):
            raise Unsupported("its stride depends on the request")
        else:
            key.append(slice(None if from_start else begin, None if to_end else end, stride))
    return _indexed(x, key)


def _slice(builder: Builder, tensor: tf.Tensor, x: Symbolic, begins: list[Size], lengths: list[Size]) -> Symbolic:
    key: list[object] = []
    for begin, length, whole in zip(begins, lengths, sizes.shape_of(x), strict=True):
        if not isinstance(length, int | Axis):  # A computed length may be -1 too, which stands for all the rest.
            end = ops.where(ops.less(length, 0), sizes.count(whole), ops.add(sizes.count(begin), length))
        elif _is(length, -1) or _is(begin, 0):
            end = None if _is(length, -1) else length
        elif isinstance(begin, int) and isinstance(length, int):
            end = begin + length
        else:
            end = ops.add(sizes.count(begin), sizes.count(length))
        key.append(slice(begin, end, 1))
    return _indexed(x, key)


def _indexed(x: Symbolic, key: list[object]) -> Symbolic:
    """`x[key]`. Keras takes only constants there, so an axis with any other bound is gathered first."""
    used = sum(part is not None and part is not ... for part in key)
    axis, constant_key = 0, []
    for part in key:
        if isinstance(part, slice):
            if not all(bound is None or isinstance(bound, int) for bound in (part.start, part.stop)):
                x, part = ops.take(x, _span(sizes.shape_of(x)[axis], part), axis=axis), _ALL
        elif part is not None and part is not ... and not isinstance(part, int):
            x, part = ops.take(x, ops.expand_dims(sizes.count(part), 0), axis=axis), 0
        constant_key.append(part)
        axis += len(x.shape) - used if part is ... else part is not None
    return x[tuple(constant_key)]


def _span(length: Size, part: slice) -> Symbolic:
    """The positions that a slice picks."""
    if part.step != 1:
        raise Unsupported("it slices with a stride, between bounds that depend on the request")
    if (part.start is None or _is(part.start, 0)) and isinstance(part.stop, Axis):
        return sizes.positions(part.stop)
    total = sizes.count(length)

    def clipped(bound: Size) -> int | Symbolic:
        if isinstance(bound, int) and isinstance(total, int):
            return slice(bound).indices(total)[1]
        value = sizes.count(bound)
        if isinstance(value, int):
            return ops.maximum(ops.add(total, value), 0) if value < 0 else ops.minimum(total, value)
        return ops.maximum(ops.minimum(ops.where(ops.less(value, 0), ops.add(value, total), value), total), 0)

    start = 0 if part.start is None else clipped(part.start)
    stop = total if part.stop is None else clipped(part.stop)
    return ops.add(sizes.positions(ops.maximum(ops.subtract(stop, start), 0)), start)


def _padded(
    builder: Builder, tensor: tf.Tensor, x: Symbolic, given: np.ndarray, value: np.ndarray | None = None
) -> Symbolic:
    widths = fixed(given, "padding")
    if tensor.op.type == "MirrorPad":
        return ops.pad(x, widths, tensor.op.get_attr("mode").decode().lower())
    filling = 0 if value is None else fixed(value, "value")
    if len(widths) == 4 and widths[0] == widths[3] == [0, 0] and not filling and tensor.dtype.is_floating:
        return builder.stock(layers.ZeroPadding2D, x, tuple(map(tuple, widths[1:3])), data_format="channels_last")
    return ops.pad(x, widths, constant_values=filling)


def _tiled(builder: Builder, tensor: tf.Tensor, x: Symbolic, repeats: list[Size]) -> Symbolic:
    for axis, (times, length) in enumerate(zip(repeats, sizes.shape_of(x), strict=True)):
        if _is(length, 1) and not isinstance(times, int):
            x = ops.take(x, ops.zeros_like(sizes.positions(times)), axis=axis)
        elif not isinstance(times, int):
            positions = sizes.positions(ops.multiply(sizes.count(times), sizes.count(length)))
            x = ops.take(x, ops.mod(positions, sizes.count(length)), axis=axis)
    constant = [times if isinstance(times, int) else 1 for times in repeats]
    return ops.tile(x, constant) if set(constant) - {1} else x


def _range(builder: Builder, tensor: tf.Tensor, starts: list[Size], stops: list[Size], steps: list[Size]) -> Symbolic:
    if not tensor.dtype.is_integer or not _is(steps[0], 1):
        raise Unsupported("it counts in other steps than 1, up to a number that depends on the request")
    if _is(starts[0], 0):
        return sizes.positions(stops[0])
    start = sizes.count(starts[0])
    return ops.add(sizes.positions(ops.subtract(sizes.count(stops[0]), start)), start)


def _gathered(
    builder: Builder, tensor: tf.Tensor, x: Symbolic, ids: Symbolic, given: np.ndarray | None = None
) -> Symbolic:
    op = tensor.op
    x = builder.symbolic(x, tensor.dtype)
    axis = 0 if given is None else fixed(given, "axis") % len(x.shape)
    batch_axes = 0 if op.type == "Gather" else op.get_attr("batch_dims")
    if not batch_axes:
        return ops.take(x, operand(ids), axis=axis)
    if batch_axes != axis:
        raise Unsupported("it gathers along an axis that does not follow its batch axes")
    rows = [sizes.along(sizes.positions(size), at, len(ids.shape)) for at, size in enumerate(sizes.shape_of(x)[:axis])]
    return sizes.gathered(x, [*rows, sizes.cast(builder.symbolic(ids, op.inputs[1].dtype), "int32")])


def _gathered_nd(builder: Builder, tensor: tf.Tensor, x: Symbolic, places: Symbolic) -> Symbolic:
    places = sizes.cast(builder.symbolic(places, tensor.op.inputs[1].dtype), "int32")
    return sizes.gathered(builder.symbolic(x, tensor.dtype), [places[..., at] for at in range(places.shape[-1])])


def _reversed_sequences(builder: Builder, tensor: tf.Tensor, x: Symbolic, lengths: Symbolic) -> Symbolic:
    rank = len(x.shape)
    leading = [tensor.op.get_attr(name) % rank for name in ("batch_dim", "seq_dim")]
    order = [*leading, *(axis for axis in range(rank) if axis not in leading)]
    x = builder.transposed(x, order)
    rows, steps = (sizes.along(sizes.positions(size), at, 2) for at, size in enumerate(sizes.shape_of(x)[:2]))
    ends = ops.expand_dims(sizes.cast(builder.symbolic(lengths, tensor.op.inputs[1].dtype), "int32"), 1)
    mirrored = ops.where(ops.less(steps, ends), ops.subtract(ops.subtract(ends, 1), steps), steps)
    return builder.transposed(sizes.gathered(x, [rows, mirrored]), np.argsort(order).tolist())


def _reversed(builder: Builder, tensor: tf.Tensor, x: Symbolic, given: np.ndarray) -> Symbolic:
    axes = [axis % len(x.shape) for axis in fixed(given, "axis")]
    return x[tuple(slice(None, None, -1) if axis in axes else _ALL for axis in range(len(x.shape)))]


RULES: list[tuple[Collection[str], Rule]] = [
    (("Reshape",), _reshape),
    (("Squeeze",), plain(_squeezed)),
    (("ExpandDims",), plain(lambda _, __, x, axis: ops.expand_dims(x, int(np.ravel(fixed(axis, "axis"))[0])))),
    (("Transpose",), plain(lambda builder, _, x, order: builder.transposed(x, fixed(order, "order")))),
    (("ConcatV2",), plain(_concatenated)),
    (("Pack",), plain(_stacked)),
    (("Unpack",), plain(lambda _, tensor, x: _part(x, tensor.op.get_attr("axis"), tensor.value_index))),
    (("Split", "SplitV"), plain(_split)),
    (("StridedSlice",), _sized(_strided_slice)),
    (("Slice",), _sized(_slice)),
    (("Pad", "PadV2", "MirrorPad"), plain(_padded)),
    (("Tile",), _sized(_tiled)),
    (("Range",), _sized(_range, data=None)),
    (("Fill",), _sized(lambda _, __, shape, value: sizes.broadcast(value, shape), data=1)),
    (("BroadcastTo",), _sized(lambda _, __, x, shape: sizes.broadcast(x, shape))),
    (GATHERS, plain(_gathered)),
    (("GatherNd",), plain(_gathered_nd)),
    (("ReverseSequence",), plain(_reversed_sequences)),
    (("ReverseV2",), plain(_reversed)),
]
