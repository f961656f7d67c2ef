"""Gray, channel order and the range of values."""

import numpy as np
import tensorflow as tf

from estimator_export.inputs.image.strips import by_strips

Weights = tuple[int, int, int]  # of red, green and blue, in 65536ths
PerChannel = float | tuple[float, ...]

PILLOW_GRAY = (19595, 38470, 7471)
OPENCV_GRAY = (19596, 38470, 7470)

# A value is (level - mean) / spread. Lists are for red, green and blue.
SCALES: dict[str, tuple[float | list[float], float | list[float]]] = {
    "0..1": (0.0, 255.0),
    "0..255": (0.0, 1.0),
    "-1..1": (127.5, 127.5),
    "caffe": ([123.68, 116.779, 103.939], 1.0),
    "torch": ([0.485 * 255, 0.456 * 255, 0.406 * 255], [0.229 * 255, 0.224 * 255, 0.225 * 255]),
}


def to_gray(pixels: tf.Tensor, weights: Weights) -> tf.Tensor:
    def convert(strip: tf.Tensor) -> tf.Tensor:
        red, green, blue = tf.split(tf.cast(strip, tf.int32), 3, axis=2)
        total = red * weights[0] + green * weights[1] + blue * weights[2]
        return tf.cast(tf.bitwise.right_shift(total + 2**15, 16), tf.uint8)

    return by_strips(convert, pixels, channels=1)


def normalize(
    levels: tf.Tensor, scale: str, bgr: bool, mean: PerChannel | None = None, std: PerChannel | None = None
) -> tf.Tensor:
    """RGB or gray levels from 0 to 255, as float32 in the model's range and channel order. `mean` comes last."""
    center, spread = SCALES[scale]
    values = tf.cast(levels, tf.float32)
    if center:
        values -= center
    if spread != 1:
        values *= np.float32(1 / np.array(spread))
    if bgr:
        values = tf.reverse(values, [2])
    if mean is not None:
        values -= np.array(mean, np.float32)
    return values if std is None else values * np.float32(1 / np.array(std))
