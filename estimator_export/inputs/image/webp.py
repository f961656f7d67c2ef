"""WebP. Its header is read on any runtime; only a recent TensorFlow has the decoder."""

import numpy as np
import tensorflow as tf

from estimator_export._base.wire.file_kinds import IMAGE_STARTS
from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.image import binary

_CHUNKS_AT = 12
_CHUNK_HEADER = 8  # a name and a size
_DATA_AT = _CHUNKS_AT + _CHUNK_HEADER
_SIDE = 2**14  # A bitstream gives each side 14 bits.
_FIELDS = f"<4xI {_DATA_AT + 4}@TT {_DATA_AT + 6}@HH {_DATA_AT + 1}@I {_DATA_AT + 1}@I"
# By the first chunk's name, in the order of those fields. The width and the height are each field // a % b + c.
_KINDS = {
    "VP8X": [(1, 1), (2**24, 2**24), (1, 1)],
    "VP8 ": [(1, 1), (_SIDE, _SIDE), (0, 0)],
    "VP8L": [(1, _SIDE), (_SIDE, _SIDE), (1, 1)],
}
# The extended header's flags have the bit 0x08 set.
_HAS_EXIF = r"RIFF\C{4}WEBPVP8X\C{4}[\x08-\x0f\x18-\x1f\x28-\x2f\x38-\x3f]\C*"
_EXIF = r"EXIF\C{4}(?:MM\x00\*|II\*\x00|Exif\x00\x00)"


def header(file: tf.Tensor) -> binary.Header:
    riff_size, *fields = binary.unpack(_FIELDS, file)
    is_kind = sniff.starts_like(file, [IMAGE_STARTS["WebP"] + name for name in _KINDS])
    divisors, limits, shortfalls = np.array(list(_KINDS.values()), np.int64).transpose(1, 0, 2)
    sides = tf.reshape(tf.stack(fields), divisors.shape) // divisors % limits + shortfalls
    width, height = tf.unstack(tf.gather(sides, tf.argmax(tf.cast(is_kind, tf.int32))))
    problem = refusal.first_problem(
        (binary.size(file) < tf.maximum(_CHUNK_HEADER + riff_size, _DATA_AT), binary.TRUNCATED),
        (~tf.reduce_any(is_kind), binary.DAMAGED),
    )
    return binary.Header(height, width, problem)


def exif_at(files: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    """Where the EXIF data of each WebP file that has some starts."""
    has_exif = tf.strings.regex_full_match(tf.strings.substr(files, 0, _DATA_AT + 1), _HAS_EXIF)
    return tf.where(has_exif, binary.offset_of(tf.where(has_exif, files, ""), _EXIF) + _CHUNK_HEADER, otherwise)
