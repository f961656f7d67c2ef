"""Row-wise work on a large image, a strip at a time, so that its wide intermediate values stay small and in cache."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.loops import copied

_STRIP_VALUES = 2**19


def by_strips(function: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor, channels: int) -> tf.Tensor:
    """`function(pixels)`, for a function that makes each uint8 row, with `channels` channels, from one row."""
    height, width, depth = tf.unstack(tf.shape(pixels))
    rows = tf.maximum(_STRIP_VALUES // (width * depth), 16)
    count = (height + rows - 1) // rows

    def step(index: tf.Tensor, done: tf.TensorArray) -> Any:
        return index + 1, done.write(index, copied(function(pixels[index * rows : (index + 1) * rows])))

    empty = tf.TensorArray(tf.uint8, count, infer_shape=False, element_shape=[None, None, channels])
    _, strips = tf.while_loop(lambda index, _: index < count, step, (0, empty), parallel_iterations=4)
    return tf.ensure_shape(strips.concat(), [None, None, channels])
