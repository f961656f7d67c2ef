"""`Image`: an encoded image, described once for training and serving."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.inputs.base import Input


@dataclasses.dataclass(frozen=True)
class Image(Input):
    """An encoded image, resized to `(height, width)`."""

    size: tuple[int, int]
    channels: int = 3
    _: dataclasses.KW_ONLY
    field: str = "image_bytes"
    scale: str = "0..1"

    def decode(self, strings: Any) -> tf.Tensor:
        strings = tf.convert_to_tensor(strings, tf.string)

        def one(data: tf.Tensor) -> tf.Tensor:
            pixels = tf.image.resize(tf.io.decode_image(data, 3, expand_animations=False), self.size)
            pixels = tf.image.rgb_to_grayscale(pixels) if self.channels == 1 else pixels
            return pixels / 255 if self.scale == "0..1" else pixels

        return one(strings) if strings.shape.rank == 0 else tf.map_fn(one, strings, fn_output_signature=tf.float32)

    def to_feature(self, batch: tf.Tensor) -> tf.Tensor:
        return self.decode(batch)

    def sample(self, count: int) -> np.ndarray:
        pixels = np.random.default_rng(0).integers(0, 256, (count, 24, 32, 3), np.uint8)
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            return session.run(tf.io.encode_png(pixels))
