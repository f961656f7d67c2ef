"""`Image.decode`, with every guard on, against the usual recipe: `map_fn` of decode, convert and resize."""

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
    def one(file: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(tf.image.convert_image_dtype(tf.io.decode_jpeg(file, 3), tf.float32), SIZE)

    return tf.map_fn(one, files, fn_output_signature=tf.float32)


def unguarded_at_an_eighth(files: tf.Tensor) -> tf.Tensor:
    """The least that `fast=True` could do for one large JPEG."""
    return tf.image.resize(tf.io.decode_jpeg(files[0], 3, ratio=8), SIZE)[tf.newaxis] / 255


def last_row(files: tf.Tensor) -> tf.Tensor:
    """The least that any decoder must do: read all the compressed data, which is the only way to the last row."""
    height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(files[0]))
    return tf.io.decode_and_crop_jpeg(files[0], [height - 1, 0, 1, width], 3)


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
    sides = recipe, Image(SIZE).decode, Image(SIZE, fast=True).decode, unguarded_at_an_eighth, last_row
    peer, exact, fast, floor, reading = map(in_session, sides)
    large = [photograph(4000, 3000)]
    np.testing.assert_array_equal(reading(large), tf.io.decode_jpeg(large[0], 3)[-1:])
    yield race(
        "Only read a 12-megapixel JPEG's data", partial(reading, large), partial(peer, large), rounds=15, repeats=3
    )
    for work, ours, files, target, repeats in [
        ("Decode a 12-megapixel JPEG to 224x224", exact, large, 2.8, 3),
        ("The same with fast=True", fast, large, 9, 3),
        ("  a bare decode_jpeg(ratio=8) and resize", floor, large, None, 3),
        ("Decode 32 JPEGs of 640x427", exact, [photograph(640, 427)] * 32, 0.95, 5),
        ("Decode 32 thumbnails of 100x36", exact, [photograph(100, 36)] * 32, 0.7, 30),
    ]:
        levels = 255 * np.abs(ours(files) - peer(files))
        if ours is floor:
            np.testing.assert_allclose(floor(files), fast(files), atol=1e-6)
        elif ours is fast:
            assert levels.mean() < 10, "fast=True must still give the same picture"
            work += f" (levels off: mean {levels.mean():.1f}, max {levels.max():.0f})"
        else:
            assert levels.max() < 0.001, "the pixels must be the recipe's"
        yield race(work, partial(ours, files), partial(peer, files), at_least=target, rounds=15, repeats=repeats)
