"""Where a picture of another aspect ratio is cropped, or placed between margins. Each library rounds its own way."""

import tensorflow as tf

from estimator_export.inputs.image.resample import Box, divide, sides


def whole_pixel_crop(pixels: tf.Tensor, size: tuple[int, int]) -> Box:
    """The centered box of Keras's `crop_to_aspect_ratio` and `keep_aspect_ratio`."""
    old = sides(pixels, tf.int64)
    length = tf.clip_by_value(old[::-1] * size // size[::-1], 1, old)
    return Box(tf.cast((old - length) // 2, tf.float64), tf.cast(length, tf.float64))


def exact_crop(pixels: tf.Tensor, size: tuple[int, int]) -> Box:
    """The centered box of Pillow's `ImageOps.fit`."""
    old = sides(pixels)
    aspect = tf.constant(size[1] / size[0], tf.float64)
    length = tf.minimum(tf.stack([divide(old[1], aspect), old[0] * aspect]), old)
    return Box((old - length) * 0.5, length)


def with_shorter_side(pixels: tf.Tensor, length: int) -> tf.Tensor:
    """The picture's size when its shorter side has some length. The longer one is rounded down."""
    old = sides(pixels, tf.int64)
    return tf.cast(old * length // tf.reduce_min(old), tf.int32)


def floored_margin(spare: tf.Tensor) -> tf.Tensor:
    """What a center crop leaves at the top and the left in TensorFlow, and in the usual slicing of an array."""
    return spare // 2


def rounded_margin(spare: tf.Tensor) -> tf.Tensor:
    """The same in torchvision and timm, which round a half to the even number."""
    return tf.cast(tf.round(tf.cast(spare, tf.float32) * 0.5), tf.int32)


def floored_placement(pixels: tf.Tensor, size: tuple[int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The picture's size and offset in `tf.image.resize_with_pad`."""
    old, frame = sides(pixels, tf.float32), tf.constant(size, tf.float32)
    inner = divide(old, tf.reduce_max(old / frame))
    return tf.maximum(tf.cast(inner, tf.int32), 1), tf.maximum(tf.cast((frame - inner) / 2, tf.int32), 0)


def rounded_placement(pixels: tf.Tensor, size: tuple[int, int]) -> tuple[tf.Tensor, tf.Tensor]:
    """The picture's size and offset in Pillow's `ImageOps.pad`."""
    old, frame = sides(pixels), tf.constant(size, tf.float64)
    inner = tf.clip_by_value(tf.round(divide(old, old[::-1]) * frame[::-1]), 1, frame)
    return tf.cast(inner, tf.int32), tf.cast(tf.round((frame - inner) * 0.5), tf.int32)
