"""Image files for tests, and the messages with which a graph refuses an instance."""

import contextlib
import functools
import importlib.util
import io
import re
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

from support.paths import DATA

IMAGES = DATA / "images"
HAS_WEBP = hasattr(tf.raw_ops, "DecodeWebP")


def read(name):
    return (IMAGES / name).read_bytes()


def encode(picture, kind="PNG", **options):
    """A Pillow image or an array as a file's bytes."""
    file = io.BytesIO()
    (PIL.Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(file, kind, **options)
    return file.getvalue()


def opened(file):
    return PIL.Image.open(io.BytesIO(file))


def exif_with(orientation):
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    return exif


@functools.cache
def photographs():
    """scikit-learn's two real photographs as they come, then an upright PNG and a small JPEG cut from them."""
    folder = Path(importlib.util.find_spec("sklearn").origin).parent / "datasets" / "images"
    china, flower = ((folder / name).read_bytes() for name in ("china.jpg", "flower.jpg"))
    tall = encode(opened(china).crop((100, 0, 333, 427)))
    small = encode(opened(flower).crop((250, 150, 321, 203)), "JPEG", quality=90)
    return [china, flower, tall, small]


def refusal_in(error):
    """The one line that our graph put into TensorFlow's error, or None."""
    found = re.search(r"\[\[estimator-export: (.*?)\]\]", error.message)
    return found and found[1]


@contextlib.contextmanager
def refused(pattern):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        yield
    assert re.search(pattern, refusal_in(caught.value) or ""), caught.value.message[-600:]
