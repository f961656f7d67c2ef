"""The resizing of TensorFlow, Pillow and OpenCV, each from stock ops.

A resizer takes `[height, width, channels]` pixels, the new size as an int32 vector, and the box to read from. Only
Pillow's read around a box, or from one with fractional edges; the others crop to it.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_export.inputs.image.strips import by_strips


class Box(NamedTuple):
    """A part of an image. Both members are float64 vectors of (rows, columns)."""

    start: tf.Tensor
    length: tf.Tensor


Resizer = Callable[[tf.Tensor, tf.Tensor, Box | None], tf.Tensor]

_BITS = 22  # in the fraction of Pillow's fixed-point weights


def divide(dividend: tf.Tensor, divisor: tf.Tensor) -> tf.Tensor:
    """A true division. The graph optimizer would turn `/` by a constant into a product, which rounds otherwise."""
    return tf.math.divide_no_nan(dividend, divisor)


def sides(pixels: tf.Tensor, dtype: tf.DType = tf.float64) -> tf.Tensor:
    return tf.cast(tf.shape(pixels)[:2], dtype)


def _cropped(pixels: tf.Tensor, box: Box | None) -> tf.Tensor:
    if box is None:
        return pixels
    (top, left), (height, width) = (tf.unstack(tf.cast(vector, tf.int32)) for vector in box)
    return pixels[top : top + height, left : left + width]


def _pick(pixels: tf.Tensor, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
    for axis, positions in enumerate([rows, columns]):
        pixels = tf.gather(pixels, tf.minimum(tf.cast(positions, tf.int32), tf.shape(pixels)[axis] - 1), axis=axis)
    return pixels


def _levels(values: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(tf.floor(values + 0.5), 0, 255)


def _cubic(distance: tf.Tensor, a: float) -> tf.Tensor:
    """Keys's cubic convolution kernel."""
    x = tf.abs(distance)
    near = ((a + 2) * x - (a + 3)) * x * x + 1
    far = (((x - 5) * x + 8) * x - 4) * a
    return tf.where(x < 1, near, tf.where(x < 2, far, 0))


def _sinc(x: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.equal(x, 0), tf.ones_like(x), divide(tf.sin(x * math.pi), x * math.pi))


def tensorflow(method: str, pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    return tf.image.resize(_cropped(pixels, box), size, method)


def tensorflow1(method: str, pixels: tf.Tensor, size: tf.Tensor, box: Box | None, corners: bool = False) -> tf.Tensor:
    return tf.compat.v1.image.resize_images(_cropped(pixels, box), size, method, align_corners=corners)


def _pillow_box(pixels: tf.Tensor, box: Box | None) -> Box:
    if box is None:
        return Box(tf.zeros([2], tf.float64), sides(pixels))
    start, end = tf.cast(box.start, tf.float32), tf.cast(box.start + box.length, tf.float32)  # as Pillow stores them
    return Box(tf.cast(start, tf.float64), tf.cast(end - start, tf.float64))


def _pillow_nearest(pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    start, length = _pillow_box(pixels, box)
    steps = divide(length, tf.cast(size, tf.float64))
    # Pillow adds the step up, and the rounding of that running sum decides which pixel is taken.
    rows, columns = (
        tf.cumsum(tf.concat([[start[axis] + steps[axis] * 0.5], tf.fill([size[axis] - 1], steps[axis])], 0))
        for axis in (0, 1)
    )
    return _pick(pixels, rows, columns)


def _pillow_filter(
    support: float,
    kernel: Callable[[tf.Tensor], tf.Tensor],
    pixels: tf.Tensor,
    size: tf.Tensor,
    box: Box | None,
    *,
    width_first: bool = False,
) -> tf.Tensor:
    # Levels are rounded after each axis, so the order matters. Width comes first unless the height shrinks far more.
    lost_rows, lost_columns = tf.unstack(tf.shape(pixels)[:2] - size)
    height_first = False if width_first else lost_rows > tf.maximum(2 * lost_columns, 0)
    order = tf.where(height_first, [1, 0, 2], [0, 1, 2])
    size, start, length = (tf.gather(vector, order[:2]) for vector in (size, *_pillow_box(pixels, box)))
    pixels = tf.ensure_shape(tf.transpose(pixels, order), [None, None, pixels.shape.as_list()[2]])
    down, across = (
        _pillow_weights(support, kernel, tf.shape(pixels)[axis], size[axis], start[axis], length[axis])
        for axis in (0, 1)
    )

    def resize_width(strip: tf.Tensor) -> tf.Tensor:
        return tf.transpose(_weigh_rows(across, tf.transpose(strip, [1, 0, 2])), [1, 0, 2])

    return tf.transpose(_weigh_rows(down, by_strips(resize_width, pixels, pixels.shape.as_list()[2])), order)


def _pillow_weights(
    support: float,
    kernel: Callable[[tf.Tensor], tf.Tensor],
    old: tf.Tensor,
    new: tf.Tensor,
    start: tf.Tensor,
    length: tf.Tensor,
) -> tf.SparseTensor:
    """The fixed-point matrix, `new` by `old`, that resizes one axis."""
    step = divide(length, tf.cast(new, tf.float64))
    stretch = tf.maximum(step, 1)
    reach = support * stretch
    centers = start + (tf.cast(tf.range(new), tf.float64)[:, tf.newaxis] + 0.5) * step
    taps = tf.maximum(tf.floor(centers - reach + 0.5), 0) + tf.range(2 * tf.math.ceil(reach) + 1, dtype=tf.float64)
    used = taps < tf.minimum(tf.floor(centers + reach + 0.5), tf.cast(old, tf.float64))
    weights = tf.where(used, kernel((taps - centers + 0.5) * tf.math.reciprocal(stretch)), 0)
    weights = divide(weights, tf.reduce_sum(weights, 1, keepdims=True))
    weights = tf.cast(weights * 2**_BITS + 0.5 * tf.sign(weights), tf.int32)
    places = tf.where(weights)
    indices = tf.stack([places[:, 0], tf.cast(tf.gather_nd(taps, places), tf.int64)], 1)
    return tf.SparseTensor(indices, tf.gather_nd(weights, places), tf.cast(tf.stack([new, old]), tf.int64))


def _weigh_rows(weights: tf.SparseTensor, pixels: tf.Tensor) -> tf.Tensor:
    height, width, _ = tf.unstack(tf.shape(pixels))
    sums = tf.sparse.sparse_dense_matmul(weights, tf.cast(tf.reshape(pixels, [height, -1]), tf.int32))
    levels = tf.clip_by_value(tf.bitwise.right_shift(sums + 2 ** (_BITS - 1), _BITS), 0, 255)
    return tf.reshape(tf.cast(levels, tf.uint8), [-1, width, pixels.shape.as_list()[2]])


def _opencv_nearest(pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    pixels = _cropped(pixels, box)
    steps = tf.math.reciprocal(divide(tf.cast(size, tf.float64), sides(pixels)))
    return _pick(pixels, *(tf.cast(tf.range(size[axis]), tf.float64) * steps[axis] for axis in (0, 1)))


def _opencv_bilinear(pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    return _levels(tensorflow("bilinear", pixels, size, box))


def _opencv_cubic(pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    def taps_and_weights(positions: tf.Tensor, zoom: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        centers = divide(positions + 0.5, zoom) - 0.5
        taps = tf.floor(centers) + tf.range(-1, 3, dtype=tf.float64)
        return taps, _cubic(taps - centers, a=-0.75)

    return _interpolate(taps_and_weights, _cropped(pixels, box), size)


def _opencv_area(pixels: tf.Tensor, size: tf.Tensor, box: Box | None) -> tf.Tensor:
    """OpenCV averages areas only if neither side grows. Otherwise it blends two neighbors."""

    def taps_and_weights(positions: tf.Tensor, zoom: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        first = tf.floor(positions * tf.math.reciprocal(zoom))
        share = tf.maximum(tf.cast(positions + 1 - (first + 1) * zoom, tf.float32), 0) % 1
        return tf.concat([first, first + 1], 1), tf.concat([1 - share, share], 1)

    cropped = _cropped(pixels, box)
    return tf.cond(
        tf.reduce_all(sides(cropped, tf.int32) >= size),
        lambda: _levels(tensorflow("area", cropped, size, None)),
        lambda: _interpolate(taps_and_weights, cropped, size),
    )


def _interpolate(taps_and_weights: Callable[..., Any], values: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Makes each new pixel from a few old ones, repeating those at the edges."""
    zooms = divide(tf.cast(size, tf.float64), sides(values))
    for axis in (0, 1):
        taps, weights = taps_and_weights(tf.cast(tf.range(size[axis]), tf.float64)[:, tf.newaxis], zooms[axis])
        nearby = tf.gather(values, tf.clip_by_value(tf.cast(taps, tf.int32), 0, tf.shape(values)[0] - 1))
        # Resizes the first axis and puts it second, so that two rounds restore the order.
        values = tf.einsum("yt,ytxc->xyc", tf.cast(weights, tf.float32), tf.cast(nearby, tf.float32))
    return _levels(values)


def _pillow(support: float, kernel: Callable[[tf.Tensor], tf.Tensor]) -> Resizer:
    return functools.partial(_pillow_filter, support, kernel)


_BASIC = ("bilinear", "nearest", "bicubic", "area")

TENSORFLOW: dict[str, Resizer] = {
    method: functools.partial(tensorflow, method)
    for method in (*_BASIC, "lanczos3", "lanczos5", "gaussian", "mitchellcubic")
}
TENSORFLOW1: dict[str, Resizer] = {method: functools.partial(tensorflow1, method) for method in _BASIC}
PILLOW: dict[str, Resizer] = {
    "nearest": _pillow_nearest,
    "bilinear": _pillow(1, lambda x: tf.maximum(1 - tf.abs(x), 0)),
    "bicubic": _pillow(2, lambda x: _cubic(x, a=-0.5)),
    "lanczos": _pillow(3, lambda x: tf.where(tf.abs(x) < 3, _sinc(x) * _sinc(x / 3), 0)),
    "box": _pillow(0.5, lambda x: tf.cast((x > -0.5) & (x <= 0.5), x.dtype)),
    "hamming": _pillow(1, lambda x: tf.where(tf.abs(x) < 1, _sinc(x) * (0.54 + 0.46 * tf.cos(x * math.pi)), 0)),
}
PILLOW12: dict[str, Resizer] = {
    method: resizer if method == "nearest" else functools.partial(resizer, width_first=True)  # type: ignore[call-arg]
    for method, resizer in PILLOW.items()
}
OPENCV: dict[str, Resizer] = {
    "bilinear": _opencv_bilinear,
    "nearest": _opencv_nearest,
    "bicubic": _opencv_cubic,
    "area": _opencv_area,
}
