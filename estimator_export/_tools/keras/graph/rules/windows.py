"""Pooling, resizing and the other ops that slide a window without weights."""

from collections.abc import Collection

import keras
import numpy as np
import tensorflow as tf

from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Unsupported, fixed, plain
from estimator_export._tools.keras.graph.contents import evaluated
from estimator_export._tools.keras.graph.rules.linear import spatial, window_options
from estimator_export._tools.keras.keras3 import Symbolic

layers = keras.layers

_POOLINGS = {
    "MaxPool": layers.MaxPooling2D,
    "MaxPoolV2": layers.MaxPooling2D,
    "MaxPool3D": layers.MaxPooling3D,
    "AvgPool": layers.AveragePooling2D,
    "AvgPool3D": layers.AveragePooling3D,
}
_RESIZES = ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea")


def _pooled(builder: Builder, tensor: tf.Tensor, x: Symbolic, *given: np.ndarray) -> Symbolic:
    op = tensor.op
    window, strides = [fixed(one, "window") for one in given] or map(op.get_attr, ("ksize", "strides"))
    if np.prod(spatial(op, window)) != np.prod(window) or op.get_attr("padding") == b"EXPLICIT":
        raise Unsupported("it pools across channels, or with a padding of its own")
    return builder.stock(_POOLINGS[op.type], x, spatial(op, window), **window_options(op, strides))


def _resized(builder: Builder, tensor: tf.Tensor, x: Symbolic, size: np.ndarray) -> Symbolic:
    op, wanted, given = tensor.op, fixed(size, "size"), x.shape[1:3]
    if op.type != "ResizeNearestNeighbor":
        x = sizes.cast(x, "float32")
    if op.type == "ResizeBilinear" and op.get_attr("half_pixel_centers"):
        return builder.stock(layers.Resizing, x, *wanted)
    if None in given:
        raise Unsupported("Keras resizes otherwise, and the input's size is open")
    factors, rests = np.divmod(wanted, given)
    if op.type == "ResizeNearestNeighbor" and not rests.any() and not op.get_attr("align_corners"):
        return builder.stock(layers.UpSampling2D, x, factors.tolist())
    for axis in (1, 2):
        x = _interpolated(tensor, x, axis, wanted[axis - 1])
    return x


def _interpolated(tensor: tf.Tensor, x: Symbolic, axis: int, size: int) -> Symbolic:
    """TensorFlow 1's resizes place pixels otherwise than Keras's. The op itself shows each new pixel's sources."""
    length = x.shape[axis]
    unit_pixels = np.eye(length).reshape(1, length, 1, length)
    shares = evaluated(tensor, [unit_pixels.astype(tensor.op.inputs[0].dtype.as_numpy_dtype), [size, 1]])[0, :, 0]
    sources = np.argsort(-np.abs(shares), axis=1)[:, : np.count_nonzero(shares, axis=1).max()]
    weights = np.take_along_axis(shares, sources, axis=1).reshape(*sources.shape, *[1] * (3 - axis))
    picked = keras.ops.take(x, sources.astype(np.int32), axis=axis)
    return keras.ops.sum(keras.ops.multiply(picked, weights), axis=axis + 1)


def _local_response_normalized(builder: Builder, tensor: tf.Tensor, x: Symbolic) -> Symbolic:
    ops = keras.ops
    radius, bias, alpha, beta = map(tensor.op.get_attr, ("depth_radius", "bias", "alpha", "beta"))
    squares = ops.pad(ops.square(x), [[0, 0], [0, 0], [0, 0], [radius, radius]])
    sums = ops.sum(ops.stack([squares[..., at : at + x.shape[-1]] for at in range(2 * radius + 1)]), axis=0)
    return ops.multiply(x, ops.power(ops.add(ops.multiply(sums, alpha), bias), -beta))


RULES: list[tuple[Collection[str], Rule]] = [
    (tuple(_POOLINGS), plain(_pooled)),
    (_RESIZES, plain(_resized)),
    (("LRN",), plain(_local_response_normalized)),
]
