"""Dense layers, convolutions and embeddings: a product with a kernel, and perhaps a bias."""

import dataclasses
from collections.abc import Callable, Collection, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import ADDS, GATHERS, PRODUCTS, is_channels_first
from estimator_export._tools.feature_columns import graph_tables, op_patterns
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, Value, plain
from estimator_export._tools.keras.graph.contents import Weight, joined
from estimator_export._tools.keras.graph.rules.patterns import matches
from estimator_export._tools.keras.keras3 import Symbolic

layers = keras.layers

_CONVOLUTIONS = {"Conv2D": layers.Conv2D, "Conv3D": layers.Conv3D, "DepthwiseConv2dNative": layers.DepthwiseConv2D}
_TRANSPOSED = {"Conv2DBackpropInput": layers.Conv2DTranspose, "Conv3DBackpropInputV2": layers.Conv3DTranspose}
_IN_ONE_DIMENSION = {layers.Conv2D: layers.Conv1D, layers.DepthwiseConv2D: layers.DepthwiseConv1D}


def _unchanged(x: Symbolic) -> Symbolic:
    return x


@dataclasses.dataclass(frozen=True)
class _Product:
    """A layer without its bias. `channels` is the size of the result's axis `axis`."""

    x: tf.Tensor
    kind: type
    config: dict[str, Any]
    kernels: tuple[Weight, ...]
    values: tuple[np.ndarray, ...]
    channels: int
    axis: int = -1
    before: Callable[[Symbolic], Symbolic] = _unchanged
    after: Callable[[Symbolic], Symbolic] = _unchanged

    def step(self, builder: Builder, bias: Weight | None) -> Step:
        config = {**self.config, "use_bias": bool(bias)}
        weights = [*self.kernels, *([bias] if bias else [])]
        values = [*self.values, *([bias.value.ravel()] if bias else [])]

        def build(x: Value) -> Symbolic:
            given = self.before(builder.symbolic(x, self.x.dtype))
            return self.after(builder.call(self.kind, config, weights, values, given))

        return Step([self.x], build)


def _without_bias(builder: Builder, tensor: tf.Tensor) -> Step | None:
    product = _product(builder, tensor)
    return product.step(builder, None) if product else None


def _with_bias(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op, rank = tensor.op, tensor.shape.rank
    for found in matches(builder.contents, ("Add", "product", "bias"), tensor):
        bias = builder.weight(found["bias"])
        if not bias or not bias.shape or not (product := _product(builder, found["product"])):
            continue
        is_first = is_channels_first(op.node_def)
        axis = 1 - rank if is_first else bias.shape.index(max(bias.shape)) - len(bias.shape)
        fits = bias.stored.size == product.channels and (axis == product.axis or product.channels == 1)
        keeps_rank = len(bias.shape) <= (found["product"].shape.rank or 1)
        is_alike = bias.trainable == product.kernels[0].trainable
        if fits and keeps_rank and is_alike and builder.contents.has_one_reader(found["product"]):
            return product.step(builder, bias)
    return None


def _product(builder: Builder, tensor: tf.Tensor) -> _Product | None:
    op = builder.contents.made_by(tensor, *_READERS)
    return _READERS[op.type](builder, op) if op else None


def _dense(builder: Builder, op: tf.Operation) -> _Product | None:
    x, kernel = op.inputs[0], builder.weight(op.inputs[1])
    flips_x, flips_kernel = _flips(op)
    if flips_x or not kernel or len(kernel.shape) != 2 or builder.contents.weight(x):
        return None
    if _one_hot_ids(builder, op):
        return None
    value = kernel.value.T if flips_kernel else kernel.value
    width, units = value.shape

    def with_width(given: Symbolic) -> Symbolic:
        return given if given.shape[-1] else sizes.reshaped(given, [*sizes.shape_of(given)[:-1], width])

    return _Product(x, layers.Dense, {"units": units}, (kernel,), (value,), units, before=with_width)


def _tensordot(builder: Builder, op: tf.Operation) -> _Product | None:
    """A dense layer on more than two axes, which TensorFlow merges before the product and splits after it."""
    product = builder.contents.made_by(op.inputs[0], "MatMul")
    dense = _dense(builder, product) if product and "Tensordot" in op.name else None
    if not dense or not (merging := builder.contents.made_by(dense.x, "Reshape")):
        return None
    x = merging.inputs[0]
    if x.op.type == "Transpose" and builder.contents.source(x) is not x:  # It keeps the order, and may hide the shape.
        x = x.op.inputs[0]
    fits = x.shape.rank and x.shape.rank == op.outputs[0].shape.rank and x.shape[-1] == len(dense.values[0])
    return dataclasses.replace(dense, x=x) if fits else None


def _convolution(builder: Builder, op: tf.Operation) -> _Product | None:
    x, kernel = op.inputs[0], builder.weight(op.inputs[1])
    if not kernel or builder.contents.weight(x):
        return None
    *window, inputs, outputs = kernel.shape
    config, axis = {"kernel_size": tuple(window), **_window_options(op)}, _channel_axis(op, len(kernel.shape))
    if op.type == "DepthwiseConv2dNative":
        config["depth_multiplier"], outputs = outputs, inputs * outputs
    else:
        given = x.shape[axis] if x.shape.rank else None
        config |= {"filters": outputs, "groups": (given or inputs) // inputs}
    product = _Product(x, _CONVOLUTIONS[op.type], config, (kernel,), (kernel.value,), outputs, axis, _padding(op))
    return _separable(builder, product) or product


def _separable(builder: Builder, pointwise: _Product) -> _Product | None:
    """A depthwise convolution and one of 1x1 whose kernels lie in one scope."""
    config = pointwise.config
    is_pointwise = pointwise.kind is layers.Conv2D and config["kernel_size"] == config["strides"] == (1, 1)
    if not is_pointwise or config["groups"] != 1 or not builder.contents.has_one_reader(pointwise.x):
        return None
    if not builder.contents.made_by(pointwise.x, "DepthwiseConv2dNative", "BatchToSpaceND"):
        return None
    first = _product(builder, pointwise.x)
    if not first or first.kind is not layers.DepthwiseConv2D or first.kernels[0].scope != pointwise.kernels[0].scope:
        return None
    return dataclasses.replace(
        first,
        kind=layers.SeparableConv2D,
        config={**first.config, "filters": pointwise.channels},
        kernels=first.kernels + pointwise.kernels,
        values=first.values + pointwise.values,
        channels=pointwise.channels,
    )


def _one_dimensional(builder: Builder, op: tf.Operation) -> _Product | None:
    """TensorFlow gives a sequence a height of 1, convolves that, and takes the axis away again."""
    inner = builder.contents.made_by(op.inputs[0], "Conv2D", "DepthwiseConv2dNative")
    flat = _convolution(builder, inner) if inner else None
    widening = builder.contents.made_by(flat.x, "ExpandDims") if flat else None
    if not flat or not widening or flat.kind not in _IN_ONE_DIMENSION or flat.before is not _unchanged:
        return None
    height = 1 if flat.axis == -1 else 2
    axes = [builder.contents.number(widening.inputs[1]), *op.get_attr("squeeze_dims")]
    if flat.config["kernel_size"][0] != 1 or len(axes) != 2 or any(axis not in (height, height - 4) for axis in axes):
        return None
    config = {key: value[1:] if isinstance(value, tuple) else value for key, value in flat.config.items()}
    return dataclasses.replace(
        flat,
        x=widening.inputs[0],
        kind=_IN_ONE_DIMENSION[flat.kind],
        config=config,
        values=(flat.values[0][0],),
        axis=max(flat.axis, -2),
    )


def _dilated(builder: Builder, op: tf.Operation) -> _Product | None:
    """TensorFlow dilates a convolution by moving the pixels that it skips into the batch, and back."""
    contents = builder.contents
    inner = _product(builder, op.inputs[0])
    spreading = contents.made_by(inner.x, "SpaceToBatchND") if inner else None
    if not inner or not spreading or inner.config.get("padding") != "valid" or inner.axis != -1:
        return None
    rates = contents.constant(spreading.inputs[1])
    if rates is None or len(rates) != len(inner.config["kernel_size"]) or set(inner.config["strides"]) != {1}:
        return None
    reach = (np.array(inner.config["kernel_size"]) - 1) * rates
    same = np.stack([reach // 2, reach - reach // 2], axis=1)
    added = _base_paddings(builder, spreading, op)
    if not np.array_equal(added, same) and added.any():
        return None
    config = {**inner.config, "dilation_rate": tuple(map(int, rates)), "padding": "same" if added.any() else "valid"}
    return dataclasses.replace(inner, x=spreading.inputs[0], config=config)


def _base_paddings(builder: Builder, spreading: tf.Operation, gathering: tf.Operation) -> np.ndarray:
    """A dilated convolution's own padding. The graph adds to it what makes a size divisible, and crops that again."""
    x = spreading.inputs[0]
    any_input = np.zeros([size or 1 for size in x.shape.as_list()], x.dtype.as_numpy_dtype)
    paddings, crops = builder.contents.flat.session.run([spreading.inputs[2], gathering.inputs[2]], {x: any_input})
    return paddings - crops


def _transposed(builder: Builder, op: tf.Operation) -> _Product | None:
    x, kernel = op.inputs[2], builder.weight(op.inputs[1])
    if not kernel or op.get_attr("padding") == b"EXPLICIT":
        return None
    *window, outputs, _ = kernel.shape
    config = {"filters": outputs, "kernel_size": tuple(window), **_window_options(op)}
    rank = len(kernel.shape)
    product = _Product(x, _TRANSPOSED[op.type], config, (kernel,), (kernel.value,), outputs, _channel_axis(op, rank))
    if config["padding"] != "same" or product.axis != -1 or not x.shape.rank or not op.outputs[0].shape.rank:
        return product
    given, wanted = x.shape.as_list()[1:-1], op.outputs[0].shape.as_list()[1:-1]
    if None in (*given, *wanted) or list(np.multiply(given, config["strides"])) == wanted:
        return product
    # Keras always multiplies a size by the stride. For any other size, the whole result is cropped.
    surplus = np.maximum(np.subtract(given, 1) * config["strides"] + window - wanted, 0)
    kept = (slice(int(extra) // 2, int(extra) // 2 + size) for extra, size in zip(surplus, wanted, strict=True))
    key = (slice(None), *kept)
    return dataclasses.replace(product, config={**config, "padding": "valid"}, after=lambda whole: whole[key])


def _channel_axis(op: tf.Operation, rank: int) -> int:
    return 1 - rank if is_channels_first(op.node_def) else -1


def spatial(op: tf.Operation, values: Sequence[Any]) -> tuple[Any, ...]:
    """Of a value for each axis, those for the axes that a window slides along."""
    return tuple(values[2:] if is_channels_first(op.node_def) else values[1:-1])


def window_options(op: tf.Operation, strides: Sequence[int]) -> dict[str, Any]:
    """The arguments that Keras's convolutions and poolings share."""
    padding = "same" if op.get_attr("padding") == b"SAME" else "valid"
    data_format = "channels_first" if is_channels_first(op.node_def) else "channels_last"
    return {"strides": spatial(op, strides), "padding": padding, "data_format": data_format}


def _window_options(op: tf.Operation) -> dict[str, Any]:
    return {**window_options(op, op.get_attr("strides")), "dilation_rate": spatial(op, op.get_attr("dilations"))}


def _padding(op: tf.Operation) -> Callable[[Symbolic], Symbolic]:
    if op.get_attr("padding") != b"EXPLICIT":
        return _unchanged
    widths = np.reshape(op.get_attr("explicit_paddings"), (-1, 2)).tolist()
    return lambda x: keras.ops.pad(x, widths)


def _flips(op: tf.Operation) -> list[bool]:
    """Whether a product transposes each of its two factors."""
    return [
        op.get_attr(name) for name in (("transpose_a", "transpose_b") if op.type == "MatMul" else ("adj_x", "adj_y"))
    ]


def _computed_product(builder: Builder, tensor: tf.Tensor, *factors: Symbolic) -> Symbolic:
    symbolic = [builder.symbolic(factor, tensor.dtype) for factor in factors]
    pairs = zip(symbolic, _flips(tensor.op), strict=True)
    return keras.ops.matmul(*(keras.ops.swapaxes(factor, -1, -2) if flips else factor for factor, flips in pairs))


def _computed_convolution(builder: Builder, tensor: tf.Tensor, x: Symbolic, kernel: Symbolic) -> Symbolic:
    """A convolution whose kernel is itself computed, or is shared with other arithmetic."""
    op = tensor.op
    convolve = keras.ops.depthwise_conv if op.type == "DepthwiseConv2dNative" else keras.ops.conv
    return convolve(_padding(op)(builder.symbolic(x, tensor.dtype)), kernel, **_window_options(op))


def _einsum(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op = tensor.op
    equation = op.get_attr("equation").decode()
    kernel = builder.weight(op.inputs[1]) if len(op.inputs) == 2 else None
    factors, _, result = equation.partition("->")
    if not kernel or builder.contents.weight(op.inputs[0]) or "." in equation or not tensor.shape.rank:
        return None
    first, second = factors.split(",")
    keeps_batch = first[0] == result[0] and first[0] not in second
    if not keeps_batch or not set(first) <= {*second, *result} or not set(second) <= {*first, *result}:
        return None
    config = {"equation": equation, "output_shape": tuple(tensor.shape.as_list()[1:])}
    return Step(op.inputs[:1], lambda x: builder.call(layers.EinsumDense, config, [kernel], [kernel.value], x))


def _computed_einsum(builder: Builder, tensor: tf.Tensor, *factors: Symbolic) -> Symbolic:
    equation = tensor.op.get_attr("equation").decode()
    return keras.ops.einsum(equation, *(builder.symbolic(factor, tensor.dtype) for factor in factors))


def _table(builder: Builder, tensor: tf.Tensor) -> Weight | None:
    """A matrix to look rows up in. It may be tied, since other arithmetic takes a weight from an `Embedding` too."""
    table = builder.contents.weight(tensor)
    return table if table and len(table.shape) == 2 and table.shape == table.stored.shape else None


def _lookup(builder: Builder, table: Weight, ids: tf.Tensor) -> Step:
    return Step([ids], lambda given: builder.looked_up(table, builder.symbolic(given, ids.dtype)))


def _embedding(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op = tensor.op
    axis = builder.contents.number(op.inputs[2]) if op.type == "GatherV2" else 0
    if axis != 0 or (op.type != "Gather" and op.get_attr("batch_dims")) or not (table := _table(builder, op.inputs[0])):
        return None
    return _lookup(builder, table, op.inputs[1])


def whole_table(builder: Builder, table: graph_tables.Table) -> Weight:
    """A table's parts as one matrix, whose row `i` is that of id `i`."""
    parts = [part for part in (_table(builder, tensor) for tensor in table.parts) if part]
    if len(parts) < len(table.parts):
        raise Unsupported("it looks ids up in a table that is computed")
    return joined(parts, interleaved=table.interleaved)


def _partitioned_embedding(builder: Builder, tensor: tf.Tensor) -> Step | None:
    """`tensor` gives the rows that were stitched together from the parts the shape of their ids."""
    try:
        table, rule = graph_tables.partitioned_table(tensor)
    except op_patterns.MismatchError:
        return None
    flat_ids = ("Reshape", "ids")
    by_rule = [("FloorMod", flat_ids), ("Maximum", ("FloorDiv", flat_ids))]
    found = next(iter(matches(builder.contents, by_rule, rule.outputs[0])), None)
    return _lookup(builder, whole_table(builder, table), found["ids"]) if found else None


def _one_hot_ids(builder: Builder, product: tf.Operation) -> tf.Operation | None:
    """The op that makes one-hot rows, if a product only picks a variable's rows with them."""
    contents = builder.contents
    one_hot = contents.made_by(product.inputs[0], "OneHot")
    if not one_hot or any(_flips(product)) or not _table(builder, product.inputs[1]):
        return None
    is_plain = [contents.number(one) for one in one_hot.inputs[2:]] == [1, 0] and one_hot.get_attr("axis") == -1
    return one_hot if is_plain else None


def _one_hot_embedding(builder: Builder, tensor: tf.Tensor) -> Step | None:
    one_hot, table = _one_hot_ids(builder, tensor.op), _table(builder, tensor.op.inputs[1])
    if not one_hot or not table:
        return None

    def build(value: Value) -> Symbolic:
        ops, ids = keras.ops, builder.symbolic(value, one_hot.inputs[0].dtype)
        inside = ops.clip(ids, 0, table.shape[0] - 1)  # Any other id gives a row of zeros.
        is_inside = ops.expand_dims(ops.cast(ops.equal(ids, inside), tensor.dtype.name), -1)
        return ops.multiply(builder.looked_up(table, inside), is_inside)

    return Step(one_hot.inputs[:1], build)


_READERS: dict[str, Callable[[Builder, tf.Operation], _Product | None]] = {
    **dict.fromkeys(PRODUCTS, _dense),
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
    **dict.fromkeys(_TRANSPOSED, _transposed),
    "Reshape": _tensordot,
    "Squeeze": _one_dimensional,
    "BatchToSpaceND": _dilated,
}

RULES: list[tuple[Collection[str], Rule]] = [
    ((*ADDS, "BiasAdd"), _with_bias),
    (tuple(_READERS), _without_bias),
    (PRODUCTS, _one_hot_embedding),
    (PRODUCTS, plain(_computed_product)),
    (tuple(_CONVOLUTIONS), plain(_computed_convolution)),
    (("Einsum",), _einsum),
    (("Einsum",), plain(_computed_einsum)),
    (tuple(GATHERS), _embedding),
    (("Reshape",), _partitioned_embedding),
]
