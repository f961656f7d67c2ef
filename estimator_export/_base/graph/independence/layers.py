"""Rules for weights, matrix products, convolutions and ops on images."""

import math
import re

from estimator_export._base.graph.independence.calls import (
    Call,
    Outputs,
    Rules,
    avoid_rows,
    broadcast,
    common,
    replaced,
)
from estimator_export._base.graph.independence.labels import (
    ACROSS,
    Dim,
    Label,
    Resource,
    Shape,
    Unknown,
    Unproved,
    Whole,
    is_int,
    is_symbol,
    times,
)

RULES = Rules()

_EQUATION = re.compile(r"([a-zA-Z.]*)(?:,([a-zA-Z.]*))?->([a-zA-Z.]*)")
_MORE_OF_BATCH_NORM = ("batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3")


@RULES.of("VarHandleOp")
def _variable(call: Call) -> Label:
    return Resource((), holds=call.declared_shape("shape"))


@RULES.of("VariableV2")
def _reference_variable(call: Call) -> Label:
    return Whole(call.declared_shape("shape"))


@RULES.of("ReadVariableOp")
def _read_variable(call: Call) -> Label:
    return call.dense(call.take(0, Resource).holds)


@RULES.of("HashTableV2 MutableHashTableV2")
def _table(call: Call) -> Label:
    return Resource((), holds=())


@RULES.of("LookupTableSizeV2")
def _table_size(call: Call) -> Label:
    return call.dense(())


@RULES.of("MatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _matrix_product(call: Call) -> Label:
    is_plain = call.node.op == "MatMul"
    left, right = (call.shape(at, 2 if is_plain else None) for at in (0, 1))
    flips = ("transpose_a", "transpose_b") if is_plain else ("adj_x", "adj_y")
    height, inner = left[-2:][:: -1 if call.option(flips[0], False) else 1]
    other_inner, width = right[-2:][:: -1 if call.option(flips[1], False) else 1]
    if is_symbol(inner) or is_symbol(other_inner):
        raise Unproved(ACROSS)
    return call.dense((*broadcast([left[:-2], right[:-2]]), height, width))


@RULES.of("Einsum")
def _einsum(call: Call) -> Label:
    if not (match := _EQUATION.fullmatch(call.option("equation", b"").decode("latin-1").replace("...", "."))):
        raise Unproved()
    sizes: dict[str, list[Dim]] = {}
    ellipses: list[Shape] = [()]
    for at in range(len(call.inputs)):
        letters, shape = match[at + 1], call.shape(at)
        if "." in letters:
            start = letters.index(".")
            stop = start + len(shape) - len(letters) + 1
            ellipses.append(shape[start:stop])
            letters, shape = letters.replace(".", ""), shape[:start] + shape[stop:]
        if len(set(letters)) < len(letters):
            raise Unproved()
        for letter, size in zip(letters, shape, strict=True):
            sizes.setdefault(letter, []).append(size)
    axes = {letter: (common(found),) for letter, found in sizes.items()} | {".": broadcast(ellipses)}
    if any(is_symbol(size) for letter, shape in axes.items() if letter not in match[3] for size in shape):
        raise Unproved(ACROSS)
    return call.dense([size for letter in match[3] for size in axes[letter]])


def _channel_axis(call: Call, rank: int) -> int:
    layout = call.option("data_format", b"NHWC")
    if layout not in (b"NHWC", b"NDHWC", b"NCHW", b"NCDHW"):
        raise Unproved()
    return rank - 1 if layout.endswith(b"C") else 1


def _images(call: Call, at: int, rank: int) -> Shape:
    """The shape of a batch of images, whose rows must be the images."""
    shape = call.shape(at, rank)
    avoid_rows(shape, *range(1, rank))
    return shape


def _slid(call: Call, shape: Shape, windows: list[Dim]) -> Shape:
    """What is left of each axis when a window slides over it."""
    strides, dilations = (call.option(name, [1] * len(shape)) for name in ("strides", "dilations"))
    padding = call.option("padding", b"")
    result = [shape[0]]
    if (windows[0], strides[0], dilations[0]) != (1, 1, 1) or any(call.option("explicit_paddings", [0, 0])[:2]):
        raise Unproved(ACROSS)
    for size, window, stride, dilation in list(zip(shape, windows, strides, dilations, strict=True))[1:]:
        if is_int(size) and padding == b"SAME":
            result.append(math.ceil(size / stride))
        elif is_int(size) and is_int(window) and padding == b"VALID":
            result.append(max(math.ceil((size - (window - 1) * dilation) / stride), 0))
        else:
            result.append(None)
    return tuple(result)


@RULES.of("Conv2D Conv3D DepthwiseConv2dNative")
def _convolution(call: Call) -> Label:
    rank = 5 if call.node.op == "Conv3D" else 4
    *windows, channels, filters = call.weights(1, rank)
    axis = _channel_axis(call, rank)
    windows.insert(axis - 1, 1)
    shape = _slid(call, _images(call, 0, rank), [1, *windows])
    return call.dense(replaced(shape, axis, times(channels, filters) if "Depthwise" in call.node.op else filters))


@RULES.of("MaxPool AvgPool MaxPool3D AvgPool3D")
def _pool(call: Call) -> Label:
    rank = 5 if call.node.op.endswith("3D") else 4
    _channel_axis(call, rank)
    return call.dense(_slid(call, _images(call, 0, rank), list(call.option("ksize", list[int]()))))


@RULES.of("Conv2DBackpropInput")
def _transposed_convolution(call: Call) -> Label:
    count, *sizes = call.sizes(0)
    if len(sizes) != 3 or any(map(is_symbol, sizes)):
        raise Unproved()
    return call.dense((common([count, _images(call, 2, 4)[0]]), *sizes))


@RULES.of("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(call: Call) -> Outputs:
    shape = call.shape(0)
    axis = _channel_axis(call, len(shape))
    is_training = call.option("is_training", True)
    if is_training:  # Keras 2's layer normalisation makes each row a channel.
        avoid_rows(shape, *(other for other in range(len(shape)) if other != axis))
    per_channel = [call.shape(at, 1)[0] for at in ((1, 2) if is_training else (1, 2, 3, 4))]
    result = call.dense(replaced(shape, axis, common([shape[axis], *per_channel])))
    unknown = Unknown(call.node, "gives statistics of the batch")
    return {"y": [result], **{name: [unknown] for name in _MORE_OF_BATCH_NORM}}


@RULES.of("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea ScaleAndTranslate")
def _resize(call: Call) -> Label:
    count, _, _, channels = _images(call, 0, 4)
    height, width = (None, None) if call.weights(1, 1) == (None,) else call.numbers(1)
    return call.dense((count, height, width, channels))


@RULES.of("DepthToSpace SpaceToDepth")
def _move_blocks(call: Call) -> Label:
    return call.dense((_images(call, 0, 4)[0], None, None, None))
