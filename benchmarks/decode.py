"""`Image.decode`, with every guard on, against decoding and resizing by hand with none."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import PIL.Image
import tensorflow as tf
from sklearn.datasets import load_sample_image

from benchmarks.harness import Row, race
from estimator_export import Image

SIZE = (224, 224)


def recipe(files: tf.Tensor) -> tf.Tensor:
    """The usual way: `map_fn` of decode, convert and resize."""

    def one(file: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(tf.image.convert_image_dtype(tf.io.decode_jpeg(file, 3), tf.float32), SIZE)

    return tf.map_fn(one, files, fn_output_signature=tf.float32)


def bare(ratio: int, files: tf.Tensor) -> tf.Tensor:
    """The least work for one large JPEG: decode it at a fraction of its size, and resize before converting."""
    return tf.image.resize(tf.io.decode_jpeg(files[0], 3, ratio), SIZE)[tf.newaxis] / 255


def in_session(decode: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[list[bytes]], np.ndarray]:
    """Runs `decode` behind a placeholder, as a server does."""
    with tf.Graph().as_default():
        files = tf.compat.v1.placeholder(tf.string, [None])
        return tf.compat.v1.Session().make_callable(decode(files), [files])


def photograph(width: int, height: int) -> bytes:
    """scikit-learn's photograph of a pavilion, at this size."""
    file = io.BytesIO()
    PIL.Image.fromarray(load_sample_image("china.jpg")).resize((width, height)).save(file, "JPEG", quality=90)
    return file.getvalue()


def rows() -> Iterator[Row]:
    exact, fast = Image(SIZE).decode, Image(SIZE, fast=True).decode
    large = [photograph(4000, 3000)]
    for work, sides, files, target, repeats in [
        ("Decode 32 thumbnails of 100x36 / the recipe", (exact, recipe), [photograph(100, 36)] * 32, 0.9, 30),
        ("Decode 32 JPEGs of 640x427 / the recipe", (exact, recipe), [photograph(640, 427)] * 32, 1.0, 5),
        ("Decode a 12-megapixel JPEG / a bare decode and resize", (exact, partial(bare, 1)), large, 0.9, 5),
        ("The same with fast=True / the same with ratio=8", (fast, partial(bare, 8)), large, 0.85, 5),
    ]:
        ours, peer = (partial(in_session(side), files) for side in sides)
        np.testing.assert_allclose(ours(), peer(), rtol=0, atol=1e-6)
        yield race(work, ours, peer, at_least=target, rounds=15, repeats=repeats)
