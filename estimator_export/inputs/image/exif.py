"""The EXIF orientation tag: reading it, and turning pixels upright."""

import numpy as np
import tensorflow as tf

from estimator_export.inputs.image import binary, png

ABSENT, UPRIGHT = 0, 1
MARKS = ("Exif", png.EXIF_CHUNK)
"""What names the EXIF data in a JPEG and in a PNG."""

_PREFIX = b"Exif\0\0"
_BIG_ENDIAN, _LITTLE_ENDIAN = b"MM\0*", b"II*\0"
_ORIENTATION_TAG = 0x0112
_SHORT, _LONG = 3, 4
_ENTRY_WORDS = 6  # tag, type, count (two words), value (two words)
_MAX_ENTRIES = 128  # Entries are sorted by tag, and few tags come before the orientation.

# By orientation: whether to reverse the rows and the columns, after the transposition that 5 to 8 need.
_REVERSALS = [(0, 0), (0, 0), (0, 1), (1, 1), (1, 0), (0, 0), (0, 1), (1, 1), (1, 0)]
_AXES = [(0, 1, 2)] * 5 + [(1, 0, 2)] * 4


def orientation(files: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """Each file's orientation, 1 to 8, from the EXIF data at offset `at`. What is absent or invalid counts as 1."""
    return tf.maximum(tag(files, at), UPRIGHT)


def tag(files: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """The same, but `ABSENT` for a file that has no such tag."""
    at = tf.where(tf.equal(binary.cut(files, at, len(_PREFIX)), _PREFIX), at + len(_PREFIX), at)
    order, big_offset, little_offset = binary.unpack(">II 4@<I", files, at)
    big, little = (tf.equal(order, binary.number(mark)) for mark in (_BIG_ENDIAN, _LITTLE_ENDIAN))
    octets = binary.octets(files, at + tf.where(big, big_offset, little_offset), 2 * (1 + _ENTRY_WORDS * _MAX_ENTRIES))

    # From here on the files are along the last axis.
    even, odd = tf.unstack(tf.reshape(tf.transpose(octets), [1 + _ENTRY_WORDS * _MAX_ENTRIES, 2, -1]), axis=1)
    count, words = tf.split(tf.where(big, even * 256 + odd, odd * 256 + even), [1, _ENTRY_WORDS * _MAX_ENTRIES])
    tag, kind, _, _, first_word, second_word = tf.unstack(tf.reshape(words, [_MAX_ENTRIES, _ENTRY_WORDS, -1]), axis=1)

    is_long = tf.equal(kind, _LONG)
    value = tf.where(big & is_long, second_word, first_word)
    present = (big | little) & (count > np.arange(_MAX_ENTRIES)[:, np.newaxis]) & tf.equal(tag, _ORIENTATION_TAG)
    valid = (is_long | tf.equal(kind, _SHORT)) & (value >= UPRIGHT) & (value < len(_REVERSALS))
    return tf.reduce_max(tf.where(present, tf.where(valid, value, UPRIGHT), ABSENT), axis=0)


def turn_upright(pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    def turned() -> tf.Tensor:
        with tf.device(None):  # A branch runs where its condition does. With no device, it is one function for all.
            swapped = tf.transpose(pixels, tf.gather(_AXES, orientation))
            # LiteRT crashes on a reversal of no axes, so a leading axis of size 1 is always among them.
            is_reversed = tf.gather(tf.constant([(1, *pair) for pair in _REVERSALS]), orientation)
            upright = tf.reverse(tf.expand_dims(swapped, 0), tf.reshape(tf.where(is_reversed), [-1]))
            return tf.ensure_shape(tf.squeeze(upright, [0]), pixels.shape)

    return tf.cond(orientation > UPRIGHT, turned, lambda: pixels)
