"""Ops that a converter lacks or gets wrong for some values, written with ops that it gets right."""

import copy
import functools
import math
from collections.abc import Callable, Mapping, MutableSequence
from typing import NamedTuple

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.graph import node_name

_NEAR_ZERO = 0.01
_LOW_BITS = 2**32
_FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
_INTEGERS = (tf.int8, tf.int16, tf.int32, tf.int64)


class Rewrite(NamedTuple):
    """A replacement for an op with one output.

    Attributes:
        dtypes: The types of output for which the op is replaced.
        build: Takes the op's inputs, and by name those of its attributes that are in `attributes`.
    """

    dtypes: tuple[tf.DType, ...]
    build: Callable[..., tf.Tensor]
    attributes: tuple[str, ...] = ()


def _log(x: tf.Tensor) -> tf.Tensor:
    """On some processors, LiteRT's own gives a finite number for NaN and for infinity."""
    return tf.where(x < math.inf, tf.where(x >= 0, tf.math.log(x), tf.constant(math.nan, x.dtype)), x)


def _log1p(x: tf.Tensor) -> tf.Tensor:
    return tf.where(abs(x) < _NEAR_ZERO, x * (1 + x * (x / 3 - 0.5)), _log(1 + x))


def _expm1(x: tf.Tensor) -> tf.Tensor:
    return tf.where(abs(x) >= _NEAR_ZERO, tf.exp(x) - 1, x * (1 + x * (x / 6 + 0.5)))


def _softplus(x: tf.Tensor) -> tf.Tensor:
    return tf.nn.relu(x) + _log1p(tf.exp(-abs(x)))


def _remainder(x: tf.Tensor, y: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The remainder of a division that rounds towards zero, and where that division has rounded up."""
    left = tf.truncatemod(x, y) if x.dtype.is_floating else x - tf.truncatediv(x, y) * y
    return left, ((left < 0) & (y > 0)) | ((left > 0) & (y < 0))


def _floor_div(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    _, is_rounded_up = _remainder(x, y)
    return tf.truncatediv(x, y) - tf.cast(is_rounded_up, x.dtype)


def _floor_mod(x: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    left, is_rounded_up = _remainder(x, y)
    return tf.where(is_rounded_up, left + y, left)


def _exact_sum(x: tf.Tensor, axes: tf.Tensor, keep_dims: bool) -> tf.Tensor:
    """onnxruntime adds integers as doubles, so each half of their bits is added by itself."""
    wide = tf.cast(x, tf.int64)
    high = tf.truncatediv(wide, _LOW_BITS)
    high_sum, low_sum = (tf.reduce_sum(half, axes, keep_dims) for half in (high, wide - high * _LOW_BITS))
    return tf.cast(high_sum * _LOW_BITS + low_sum, x.dtype)


def _exact_mean(x: tf.Tensor, axes: tf.Tensor, keep_dims: bool) -> tf.Tensor:
    wide = tf.cast(x, tf.int64)
    count = tf.reduce_sum(wide * 0 + 1, axes, keep_dims)
    return tf.cast(tf.truncatediv(_exact_sum(wide, axes, keep_dims), tf.maximum(count, 1)), x.dtype)


def _gather(table: tf.Tensor, ids: tf.Tensor, axis: tf.Tensor, batch_dims: int) -> tf.Tensor:
    """ONNX counts a negative id from the end. TensorFlow refuses it, and so the file gets one that is too large."""
    ids = tf.where(ids < 0, tf.constant(min(ids.dtype.max, tf.int32.max), ids.dtype), ids)
    return tf.raw_ops.GatherV2(params=table, indices=ids, axis=axis, batch_dims=batch_dims)


def _bucketize(x: tf.Tensor, boundaries: v1.AttrValue.ListValue) -> tf.Tensor:
    """NaN is below no boundary, and so gets the last bucket, as in TensorFlow."""
    edges = tf.constant(list(boundaries.f), tf.float32)
    compared = x if x.dtype.is_floating else tf.cast(x, tf.float32)
    is_below = tf.expand_dims(compared, -1) < tf.cast(edges, compared.dtype)
    return len(boundaries.f) - tf.reduce_sum(tf.cast(is_below, tf.int32), -1)


def _erfc(x: tf.Tensor) -> tf.Tensor:
    """Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7."""
    t = 1 / (1 + 0.3275911 * abs(x))
    series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))))
    tail = series * tf.exp(-x * x)
    return tf.where(x < 0, 2 - tail, tail)


def _atan2(y: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
    return tf.atan2(*(tf.clip_by_value(one, one.dtype.min, one.dtype.max) for one in (y, x)))


def _keeping_nan(op: Callable[..., tf.Tensor]) -> Rewrite:
    """For an op on single values that gives a number where an argument is NaN."""

    def build(*arguments: tf.Tensor) -> tf.Tensor:
        result = op(*arguments)
        for argument in arguments:
            result = tf.where(tf.math.is_nan(argument), argument, result)
        return result

    return Rewrite(_FLOATS, build)


def _reduction_keeping_nan(reduce: Callable[..., tf.Tensor]) -> Rewrite:
    def build(x: tf.Tensor, axes: tf.Tensor, keep_dims: bool) -> tf.Tensor:
        nan_or_zero = tf.reduce_sum(tf.where(tf.math.is_nan(x), x, tf.zeros((), x.dtype)), axes, keep_dims)
        return reduce(x, axes, keep_dims) + nan_or_zero

    return Rewrite(_FLOATS, build, ("keep_dims",))


_FOR_BOTH = {
    "Bucketize": Rewrite((tf.int32,), _bucketize, ("boundaries",)),
    "Log1p": Rewrite(_FLOATS, _log1p),
    "Expm1": Rewrite(_FLOATS, _expm1),
    "Max": _reduction_keeping_nan(tf.reduce_max),
    "Min": _reduction_keeping_nan(tf.reduce_min),
}
FOR_ONNX = _FOR_BOTH | {
    "Erfc": Rewrite(_FLOATS, lambda x: 1 - tf.math.erf(x)),  # GELU uses it.
    "FloorDiv": Rewrite(_INTEGERS, _floor_div),
    "FloorMod": Rewrite((tf.int32, tf.int64, *_FLOATS), _floor_mod),
    "Sum": Rewrite(_INTEGERS, _exact_sum, ("keep_dims",)),
    "Mean": Rewrite(_INTEGERS, _exact_mean, ("keep_dims",)),
    "GatherV2": Rewrite(_FLOATS + _INTEGERS, _gather, ("batch_dims",)),
    "Atan2": Rewrite(_FLOATS, _atan2),
}
FOR_LITERT = _FOR_BOTH | {
    "Softplus": Rewrite(_FLOATS, _softplus),
    "Rsqrt": Rewrite(_FLOATS, lambda x: tf.where(tf.equal(x, 0), tf.constant(math.inf, x.dtype), tf.math.rsqrt(x))),
    "FloorDiv": Rewrite(_FLOATS, lambda x, y: tf.floor(x / y)),  # Its own raises an error for a division by 0.
    # The converter would turn `not x < y` into `x >= y`, which is false for NaN.
    "LogicalNot": Rewrite((tf.bool,), lambda x: tf.cast(x, tf.int32) < 1),
    "Log": Rewrite(_FLOATS, _log),
    "Exp": _keeping_nan(tf.exp),
    "Selu": _keeping_nan(tf.nn.selu),
    "Maximum": _keeping_nan(tf.maximum),
    "Minimum": _keeping_nan(tf.minimum),
}
WHERE_LITERT_FINDS_NO_GELU = {"Erfc": Rewrite(_FLOATS, _erfc), "Erf": Rewrite(_FLOATS, lambda x: 1 - _erfc(x))}
"""LiteRT has these ops only as parts of its GELU, which its converter recognises in some spellings."""


def apply(graph_def: v1.GraphDef, rewrites: Mapping[str, Rewrite]) -> v1.GraphDef:
    """A copy of a graph with some ops replaced, in its loops and branches too."""
    graph_def = copy.deepcopy(graph_def)
    _replace(graph_def.node, rewrites, in_function=False)
    for function in graph_def.library.function:
        replaced = _replace(function.node_def, rewrites, in_function=True)

        def current(tensor: str, replaced: set[str] = replaced) -> str:
            """A function spells a tensor with the name that its op has for that output."""
            return f"{node_name(tensor)}:output:0" if ":" in tensor and node_name(tensor) in replaced else tensor

        for node in function.node_def:
            node.input[:] = map(current, list(node.input))
        function.ret.update({name: current(tensor) for name, tensor in function.ret.items()})
    return graph_def


def _replace(nodes: MutableSequence[v1.NodeDef], rewrites: Mapping[str, Rewrite], *, in_function: bool) -> set[str]:
    """Turns each node that has a rewrite into an `Identity` of new nodes, and gives the names of those nodes."""
    has_old_loop = any(node.op == "Enter" for node in nodes)
    replaced = set()
    for node in [node for node in nodes if node.op in rewrites]:
        rewrite = rewrites[node.op]
        *inputs, output = _dtypes(node)
        if output not in rewrite.dtypes:
            continue
        arguments = [(name, tf.TensorSpec(None, dtype)) for name, dtype in zip(node.input, inputs, strict=False)]
        build = functools.partial(_build, node, rewrite)
        added, result = cutting.traced(build, arguments, f"{node.name}/rewritten", in_function=in_function)
        for new in added:
            if has_old_loop and not new.input:  # A constant belongs to a TensorFlow 1 loop by a control edge.
                new.input.append(f"^{added[0].name}")
        nodes.extend(added)
        controls = [name for name in node.input if name.startswith("^")]
        node.CopyFrom(cutting.identity(node.name, [result, *controls], output.as_datatype_enum))
        replaced.add(node.name)
    return replaced


def _build(node: v1.NodeDef, rewrite: Rewrite, first: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
    """It starts with an `Identity` of the first input, for constants to wait for."""
    values = _attributes(node)
    attributes = {name: getattr(values[name], values[name].WhichOneof("value")) for name in rewrite.attributes}
    return rewrite.build(tf.identity(first), *others, **attributes)


def _dtypes(node: v1.NodeDef) -> list[tf.DType]:
    """Those of a node's inputs, and then of its output."""
    definition, values = cutting.op_def(node.op), _attributes(node)
    arguments = (*definition.input_arg, *definition.output_arg)
    return [tf.as_dtype(one.type or values[one.type_attr].type) for one in arguments]


def _attributes(node: v1.NodeDef) -> dict[str, v1.AttrValue]:
    return {one.name: one.default_value for one in cutting.op_def(node.op).attr} | dict(node.attr)
