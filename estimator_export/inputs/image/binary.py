"""Reading fields out of files inside the graph.

Each function takes one file or a vector of them, with int64 offsets of the same shape. Bytes past the end read as zero,
so no content can make one fail.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import sample_images

FILE = tf.TensorSpec((), tf.string)
FILES = tf.TensorSpec([None], tf.string)

NOWHERE = 2**40  # an offset past the end of any file
TRUNCATED = "is truncated. Send the whole file."
DAMAGED = "has a damaged header."
BLANK = sample_images.png(np.zeros((1, 1, 3), np.uint8))
"""What a decoder is given in the place of a file that is not for it."""

_WIDTHS = {"B": 1, "H": 2, "T": 3, "I": 4}
_START_BYTES = 66


class Header(NamedTuple):
    """What is known of a file before its pixels are decoded."""

    height: Any
    width: Any
    problem: Any  # Why the file cannot be decoded, as words to follow "a JPEG image that". Empty if it can.
    exif_at: Any = NOWHERE
    color_only: Any = False  # TensorFlow's decoder cannot give it in gray.

    def row(self, index: Any) -> "Header":
        """One file's header, out of those of a batch."""
        return Header(*(tf.gather(values, index) for values in self))


HEADER = [tf.TensorSpec((), dtype) for dtype in (tf.int64, tf.int64, tf.string, tf.int64, tf.bool)]
"""The fields of one file's `Header`."""


def stand_in(channels: int) -> tf.Tensor:
    """The pixels of a file that is not decoded."""
    return tf.zeros([1, 1, channels], tf.uint8)


def one_of(images: Sequence[tf.Tensor], index: tf.Tensor) -> tf.Tensor:
    """The image at `index`, whatever the sizes of the others, without a branch."""
    shapes = tf.stack(tf.shape_n(images))
    sizes = tf.reduce_prod(shapes, 1, keepdims=True)
    values = tf.concat([tf.reshape(image, [-1]) for image in images], 0)
    chosen = tf.slice(values, tf.gather(tf.cumsum(sizes, exclusive=True), index), tf.gather(sizes, index))
    return tf.reshape(chosen, tf.gather(shapes, index))


def size(files: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(files), tf.int64)


def cut(files: tf.Tensor, at: Any, length: Any) -> tf.Tensor:
    """Up to `length` bytes from offset `at`."""
    start = tf.minimum(size(files), at)
    if files.shape.rank and not tf.is_tensor(length):
        length = tf.zeros_like(size(files)) + length
    return tf.strings.substr(files, start, length)


def starts_with(files: tf.Tensor, prefix: bytes) -> tf.Tensor:
    return tf.equal(tf.strings.substr(files, 0, len(prefix)), prefix)


def octets(files: tf.Tensor, at: Any, length: int) -> tf.Tensor:
    """Exactly `length` bytes from offset `at`, as int32 along a new last axis."""
    return tf.cast(tf.io.decode_raw(cut(files, at, length), tf.uint8, fixed_length=length), tf.int32)


def unpack(layout: str, files: tf.Tensor, at: tf.Tensor | None = None) -> list[tf.Tensor]:
    """Reads unsigned integers as `struct.unpack_from` does, and gives them as int64.

    `T` has three bytes. The byte order may change midway, and `4@` goes on from offset 4.
    """
    fields, offset, step = [], 0, 1
    for count, code in re.findall(r"(\d*)(\D)", layout.replace(" ", "")):
        if code in "<>":
            step = -1 if code == ">" else 1
        elif code in "@x":
            offset = int(count or 1) + (offset if code == "x" else 0)
        else:
            for _ in range(int(count or 1)):
                fields.append((offset, 256 ** np.arange(_WIDTHS[code])[::step]))
                offset += _WIDTHS[code]
    length = max(start + len(places) for start, places in fields)
    if at is None and not files.shape.rank:
        length = max(length, _START_BYTES)  # The same for all formats, so that a graph reads them once.
    weights = np.zeros((len(fields), length), np.int64)
    for row, (start, places) in zip(weights, fields, strict=True):
        row[start : start + len(places)] = places
    data = tf.io.decode_raw(files if at is None else cut(files, at, length), tf.uint8, fixed_length=length)
    digits = tf.cast(data, tf.int64)
    numbers = tf.matmul(digits, weights.T) if files.shape.rank else tf.reduce_sum(digits * weights, 1)
    return tf.unstack(numbers, len(fields), axis=-1)


def number(code: bytes) -> int:
    """A four-letter code as `unpack(">I", ...)` reads it."""
    return int.from_bytes(code, "big")


def offset_of(files: tf.Tensor, pattern: str) -> tf.Tensor:
    """Where an ASCII pattern, in which `\\C` is any byte, first matches. That is the file's size if it does not."""
    return size(tf.strings.regex_replace(files, rf"{pattern}\C*", "", replace_global=False))
