"""`Image.decode`, with every guard on, against decoding and resizing by hand with none."""

import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import tensorflow as tf
from sklearn.datasets import load_sample_image

from benchmarks.harness import Row, race
from estimator_export import Image, Predictor

SIZE, SMALL = (224, 224), (36, 100)


def recipe(files: tf.Tensor, size: tuple[int, int] = SIZE) -> tf.Tensor:
    """The usual way: `map_fn` of decode, convert and resize."""

    def one(file: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(tf.image.convert_image_dtype(tf.io.decode_jpeg(file, 3), tf.float32), size)

    return tf.map_fn(one, files, fn_output_signature=tf.float32)


def bare(ratio: int, files: tf.Tensor) -> tf.Tensor:
    """The least work for one large JPEG: decode it at a fraction of its size, and resize before converting."""
    return tf.image.resize(tf.io.decode_jpeg(files[0], 3, ratio), SIZE)[tf.newaxis] / 255


def in_session(decode: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[list[bytes]], np.ndarray]:
    """Runs `decode` behind a placeholder, as a server does."""
    with tf.Graph().as_default():
        files = tf.compat.v1.placeholder(tf.string, [None])
        return tf.compat.v1.Session().make_callable(decode(files), [files])


def photograph(width: int, height: int, kind: str = "JPEG") -> bytes:
    """scikit-learn's photograph of a pavilion, at this size."""
    file = io.BytesIO()
    PIL.Image.fromarray(load_sample_image("china.jpg")).resize((width, height)).save(file, kind, quality=90)
    return file.getvalue()


def export(decode: Callable[[tf.Tensor], tf.Tensor], folder: Path) -> Path:
    """An export that does little but decode."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        files = tf.compat.v1.placeholder(tf.string, [None])
        tf.compat.v1.saved_model.simple_save(
            session, str(folder), {"x": files}, {"y": tf.reduce_mean(decode(files), (1, 2))}
        )
    return folder


def export_rows() -> Iterator[Row]:
    instances = [photograph(100, 36, "PNG")]
    with tempfile.TemporaryDirectory() as scratch:
        folders = [
            export(decode, Path(scratch, name))
            for name, decode in [("1", Image(SMALL).decode), ("2", partial(recipe, size=SMALL))]
        ]
        ours, peer = (partial(Predictor(folder).predict, instances) for folder in folders)
        np.testing.assert_allclose(ours()[0]["y"], peer()[0]["y"], rtol=1e-5)
        yield race("One 100x36 PNG through an export / the recipe", ours, peer, at_least=0.8, rounds=15, repeats=200)
        ours, peer = (lambda folder=folder: Predictor(folder).predict(instances) for folder in folders)
        yield race("Loading that export and its first call / the recipe", ours, peer, at_least=0.2, rounds=31)


def rows() -> Iterator[Row]:
    yield from export_rows()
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
