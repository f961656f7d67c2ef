"""The EXIF orientation tag: reading it, and turning pixels upright."""

import tensorflow as tf

from estimator_export.inputs.image import binary
from estimator_export.inputs.tracing import traced

UPRIGHT = 1
PREFIX = b"Exif\0\0"
BIG_ENDIAN, LITTLE_ENDIAN = b"MM\0*", b"II*\0"

_ORIENTATION_TAG = 0x0112
_SHORT, _LONG = 3, 4
_ENTRY_WORDS = 6  # tag, type, count (two words), value (two words)
_MAX_ENTRIES = 128  # Entries are sorted by tag, and few tags come before the orientation.

# By orientation: whether to reverse the rows and the columns, after the transposition that 5 to 8 need.
_REVERSALS = [(0, 0), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 0)]
_FIRST_TRANSPOSED = 5


@traced(binary.FILES, tf.TensorSpec([None], tf.int64))
def orientation(files: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """Each file's orientation, 1 to 8, from the EXIF data at offset `at`. What is absent or invalid counts as 1."""
    present = tf.reduce_any(at < binary.size(files))
    return tf.cond(present, lambda: _read(files, at), lambda: tf.fill(tf.shape(at), UPRIGHT))


def _read(files: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    at = tf.where(tf.equal(binary.cut(files, at, len(PREFIX)), PREFIX), at + len(PREFIX), at)
    head = binary.cut(files, at, 8)
    big, little = binary.starts_with(head, BIG_ENDIAN), binary.starts_with(head, LITTLE_ENDIAN)
    directory = at + tf.where(big, *binary.unpack(">4xI", head), *binary.unpack("<4xI", head))

    big = big[:, tf.newaxis]
    octets = binary.octets(files, directory, 2 * (1 + _ENTRY_WORDS * _MAX_ENTRIES))
    even, odd = octets[:, ::2], octets[:, 1::2]
    words = tf.where(big, even * 256 + odd, odd * 256 + even)
    count, entries = words[:, :1], tf.reshape(words[:, 1:], [-1, _MAX_ENTRIES, _ENTRY_WORDS])
    tag, kind, _, _, first_word, second_word = tf.unstack(entries, axis=2)

    value = tf.where(big & tf.equal(kind, _LONG), second_word, first_word)
    valid = (big | little[:, tf.newaxis]) & (tf.range(_MAX_ENTRIES) < count) & tf.equal(tag, _ORIENTATION_TAG)
    valid &= (kind >= _SHORT) & (kind <= _LONG) & (value < len(_REVERSALS))
    return tf.maximum(tf.reduce_max(tf.where(valid, value, UPRIGHT), axis=1), UPRIGHT)


def turn_upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turned() -> tf.Tensor:
        swapped = tf.cond(orientation >= _FIRST_TRANSPOSED, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)
        axes = tf.reshape(tf.where(tf.gather(tf.constant(_REVERSALS), orientation)), [-1])
        return tf.ensure_shape(tf.reverse(swapped, axes), pixels.shape)

    return tf.cond(tf.equal(orientation, UPRIGHT), lambda: pixels, turned)
