"""Pillow clips a PNG of 16-bit gray where other loaders scale it, so its loaders refuse such a file."""

import pytest
import tensorflow as tf

import estimator_export as ee


def png(channels, dtype, level):
    return tf.io.encode_png(tf.constant(level, dtype, (2, 2, channels))).numpy()


@pytest.mark.parametrize(("like", "size"), [("keras", (2, 2)), ("pillow", None)])
def test_only_16_bit_gray_is_refused(like, size):
    image = ee.Image(size, like=like, scale="0..255")
    others = [png(1, tf.uint8, 7), png(2, tf.uint16, 7 * 257), png(3, tf.uint16, 7 * 257)]
    assert (image.decode(others).numpy() == 7).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"instances\[3\]: .* PNG image that has 16-bit gray"):
        image.decode([*others, png(1, tf.uint16, 200)])
