"""Decodes a large JPEG as an upper and a lower band at once, on two cores, to the pixels that one pass gives.

That is for a batch of one. In a longer batch the other images keep the cores busy, and joining bands would only cost.
"""

import functools

import tensorflow as tf

from estimator_export.inputs.image import binary
from estimator_export.inputs.tracing import Traced

_MIN_PIXELS = 2**22
_BLOCK = 16  # rows, in the usual JPEG
_MIN_HEIGHT = 2 * _BLOCK
_UPPER_EIGHTHS = 5  # The lower band must also read past the upper one's compressed data.


def pay(headers: binary.Header) -> tf.Tensor:
    """Whether a batch is one file that bands would decode sooner."""
    large = (headers.height * headers.width >= _MIN_PIXELS) & (headers.height >= _MIN_HEIGHT)
    return tf.equal(tf.size(large), 1) & tf.reduce_all(large & headers.sequential)


@functools.cache
def decoder(channels: int, method: str) -> Traced:
    """Makes a function of a file and its `(height, width)`, for these options of `tf.io.decode_jpeg`."""

    def decode_bands(file: tf.Tensor, sides: tf.Tensor) -> tf.Tensor:
        height, width = tf.unstack(tf.cast(sides, tf.int32))
        cut = height * _UPPER_EIGHTHS // (8 * _BLOCK) * _BLOCK
        windows = [0, 0, cut, width], [cut, 0, height - cut, width]
        return tf.concat([tf.io.decode_and_crop_jpeg(file, box, channels, dct_method=method) for box in windows], 0)

    return Traced(decode_bands, binary.FILE, tf.TensorSpec([2], tf.int64))
