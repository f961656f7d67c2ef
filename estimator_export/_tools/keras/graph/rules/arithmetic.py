"""Ops that work on each entry, or reduce an axis: activations and merging layers where they fit, else `keras.ops`."""

import functools
from collections.abc import Collection

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import ADDS, is_channels_first
from estimator_export._tools.feature_columns import formulas
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, fixed, operand, plain
from estimator_export._tools.keras.graph.rules.patterns import matches
from estimator_export._tools.keras.graph.sizes import zeros_like
from estimator_export._tools.keras.keras3 import Symbolic

layers, ops = keras.layers, keras.ops

_FUNCTIONS = formulas.SAME | {
    "Acos": "arccos",
    "Asin": "arcsin",
    "Atan": "arctan",
    "Atan2": "arctan2",
    "ClipByValue": "clip",
    "Cosh": "cosh",
    "Inv": "reciprocal",
    "IsInf": "isinf",
    "LogSoftmax": "log_softmax",
    "Rint": "round",
    "Sinh": "sinh",
    "StopGradient": "stop_gradient",
    "Tan": "tan",
}
_ACTIVATIONS = ("Elu", "LogSoftmax", "Relu", "Relu6", "Selu", "Sigmoid", "Softmax", "Softplus", "Softsign", "Tanh")
_MERGES = {"Add": layers.Add, "AddV2": layers.Add, "AddN": layers.Add, "Mul": layers.Multiply}
_REDUCTIONS = ("Sum", "Mean", "Max", "Min", "Prod", "All", "Any")
_GLOBAL_POOLINGS = {
    ("Mean", 3, (1,)): layers.GlobalAveragePooling1D,
    ("Mean", 4, (1, 2)): layers.GlobalAveragePooling2D,
    ("Max", 3, (1,)): layers.GlobalMaxPooling1D,
    ("Max", 4, (1, 2)): layers.GlobalMaxPooling2D,
}
_CUBIC = ("Add", "x", ("Mul", "weight of cube", ("Pow", "x", "exponent")))
_TANH_GELU = ("Mul", "x", ("Mul", "half", ("Add", "one", ("Tanh", ("Mul", "slope", _CUBIC)))))
_GELU_NUMBERS = {"half": 0.5, "one": 1, "slope": np.sqrt(2 / np.pi), "weight of cube": 0.044715, "exponent": 3}


def _each(builder: Builder, tensor: tf.Tensor, *values: Symbolic) -> Symbolic:
    kind = tensor.op.type
    if any(one.dtype == tf.string for one in tensor.op.inputs):
        raise Unsupported("it works on strings")
    are_rows = all(sizes.is_symbolic(value) and len(value.shape) > 1 and value.shape[0] is None for value in values)
    if are_rows and tensor.dtype.is_floating:
        if kind in _ACTIVATIONS:
            return builder.stock(layers.Activation, values[0], _FUNCTIONS[kind])
        if kind in _MERGES and len(values) > 1 and len({value.shape for value in values}) == 1:
            return builder.stock(_MERGES[kind], list(values))
    if kind == "AddN":
        return functools.reduce(ops.add, sorted(map(operand, values), key=sizes.is_symbolic, reverse=True))
    if kind in ADDS and not tensor.dtype.is_unsigned:
        first, second = values
        is_plain = second.shape in ((), first.shape[-1:]) or (
            second.shape == first.shape and None not in first.shape[1:]
        )
        return (ops.add if is_plain else keras3.broadcast_add)(operand(first), operand(second))
    if kind == "Select" and len(values[0].shape) == 1:  # Such a condition picks whole rows.
        values = (sizes.along(values[0], 0, max(len(value.shape) for value in values)), *values[1:])
    if kind == "ClipByValue":
        return ops.minimum(ops.maximum(operand(values[0]), operand(values[1])), operand(values[2]))
    return getattr(ops, _FUNCTIONS[kind])(*map(operand, values))


def _gelu(builder: Builder, tensor: tf.Tensor) -> Step | None:
    """As BERT writes it."""
    for found in matches(builder.contents, _TANH_GELU, tensor):
        numbers = [builder.contents.number(found[name]) or 0 for name in _GELU_NUMBERS]
        if np.allclose(numbers, list(_GELU_NUMBERS.values()), rtol=1e-6, atol=0):
            return Step([found["x"]], lambda x: ops.gelu(x, approximate=True))
    return None


def _biased(builder: Builder, tensor: tf.Tensor, x: Symbolic, bias: Symbolic) -> Symbolic:
    return ops.add(x, sizes.along(bias, 1, len(x.shape)) if is_channels_first(tensor.op.node_def) else bias)


def _reduced(builder: Builder, tensor: tf.Tensor, x: Symbolic, listed: np.ndarray) -> Symbolic:
    kind, rank, keeps_axes = tensor.op.type, len(x.shape), tensor.op.get_attr("keep_dims")
    axes = tuple(sorted({axis % rank for axis in np.ravel(fixed(listed, "axis")).tolist()}))
    if not axes:
        return x
    if tensor.dtype.is_floating and (pooling := _GLOBAL_POOLINGS.get((kind, rank, axes))):
        return builder.stock(pooling, x, data_format="channels_last", keepdims=keeps_axes)
    return getattr(ops, kind.lower())(x, axis=list(axes), keepdims=keeps_axes)


def _extreme_position(builder: Builder, tensor: tf.Tensor, x: Symbolic, axis: np.ndarray) -> Symbolic:
    return formulas.first_largest(x if tensor.op.type == "ArgMax" else ops.negative(x), fixed(axis, "axis"))


def _top(builder: Builder, tensor: tf.Tensor, x: Symbolic, count: np.ndarray) -> Symbolic:
    return ops.top_k(x, fixed(count, "k"))[tensor.value_index]


def _accumulated(builder: Builder, tensor: tf.Tensor, x: Symbolic, given: np.ndarray) -> Symbolic:
    axis, is_reversed = fixed(given, "axis") % len(x.shape), tensor.op.get_attr("reverse")
    x = ops.flip(x, axis) if is_reversed else x
    if tensor.op.get_attr("exclusive"):  # To subtract each value from its sum would lose the small ones before it.
        before = (slice(None),) * axis
        x = ops.concatenate([zeros_like(x[(*before, slice(1))]), x[(*before, slice(-1))]], axis)
    sums = ops.cumsum(x, axis=axis)
    return ops.flip(sums, axis) if is_reversed else sums


def _one_hot(
    builder: Builder, tensor: tf.Tensor, ids: Symbolic, depth: np.ndarray, on: Symbolic, off: Symbolic
) -> Symbolic:
    ids = builder.symbolic(ids, tensor.op.inputs[0].dtype)
    rank = len(ids.shape) + 1
    axis = tensor.op.get_attr("axis") % rank
    classes = sizes.along(np.arange(fixed(depth, "depth"), dtype=np.int32), axis, rank)
    return ops.where(ops.equal(ops.expand_dims(ids, axis), classes), operand(on), operand(off))


def _bucketized(builder: Builder, tensor: tf.Tensor, x: Symbolic) -> Symbolic:
    boundaries = tensor.op.get_attr("boundaries")
    return ops.subtract(len(boundaries), formulas.boundaries_above(x, boundaries))


def _band(builder: Builder, tensor: tf.Tensor, x: Symbolic, below: np.ndarray, above: np.ndarray) -> Symbolic:
    rows, columns = (builder.symbolic(sizes.positions(size), tf.int32) for size in sizes.shape_of(x)[-2:])
    distances = ops.subtract(ops.expand_dims(rows, 1), columns)
    for limit, side in ((fixed(below, "band"), distances), (fixed(above, "band"), ops.negative(distances))):
        if limit >= 0:
            x = ops.where(ops.less_equal(side, limit), x, ops.zeros_like(x))
    return x


def _by_formula(builder: Builder, tensor: tf.Tensor, x: Symbolic) -> Symbolic:
    return formulas.OF_ONE_INPUT[tensor.op.type](tensor.op, formulas.X)(x)


RULES: list[tuple[Collection[str], Rule]] = [
    (("Mul",), _gelu),
    ((*_FUNCTIONS, "AddN"), plain(_each)),
    (("BiasAdd",), plain(_biased)),
    (_REDUCTIONS, plain(_reduced)),
    (("ArgMax", "ArgMin"), plain(_extreme_position)),
    (("TopKV2",), plain(_top)),
    (("Cumsum",), plain(_accumulated)),
    (("OneHot",), plain(_one_hot)),
    (("Bucketize",), plain(_bucketized)),
    (("MatrixBandPart",), plain(_band)),
    (formulas.OF_ONE_INPUT, plain(_by_formula)),
    (("SquaredDifference",), plain(lambda _, __, x, y: ops.square(ops.subtract(operand(x), operand(y))))),
]
