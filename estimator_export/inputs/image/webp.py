"""WebP. Its header is read on any runtime; only a recent TensorFlow has the decoder."""

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

START = "RIFF....WEBP"

_CHUNKS_AT = 12
_CHUNK_HEADER = 8  # a name and a size
_DATA_AT = _CHUNKS_AT + _CHUNK_HEADER
_SIDE = 2**14  # A bitstream gives each side 14 bits.
# The extended header's flags have the bit 0x08 set.
_HAS_EXIF = r"RIFF\C{4}WEBPVP8X\C{4}[\x08-\x0f\x18-\x1f\x28-\x2f\x38-\x3f]\C*"
_EXIF = r"EXIF\C{4}(?:MM\x00\*|II\*\x00|Exif\x00\x00)"


def header(file: tf.Tensor) -> binary.Header:
    riff_size, first_chunk, canvas_width, canvas_height = binary.unpack("<4xI4xI8xTT", file)
    lossy_width, lossy_height = binary.unpack(f"<{_DATA_AT + 6}xHH", file)
    (sides,) = binary.unpack(f"<{_DATA_AT + 1}xI", file)
    kinds = [int.from_bytes(name, "little") for name in (b"VP8 ", b"VP8L", b"VP8X")]
    lossy, lossless, extended = tf.unstack(tf.equal(first_chunk, kinds))
    width = tf.where(lossy, lossy_width % _SIDE, tf.where(lossless, sides % _SIDE, canvas_width) + 1)
    height = tf.where(lossy, lossy_height % _SIDE, tf.where(lossless, sides // _SIDE % _SIDE, canvas_height) + 1)
    problem = refusal.first_problem(
        (binary.size(file) < tf.maximum(_CHUNK_HEADER + riff_size, _DATA_AT), binary.TRUNCATED),
        (~(lossy | lossless | extended), binary.DAMAGED),
    )
    return binary.Header(height, width, problem)


def exif_at(files: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    """Where the EXIF data of each WebP file that has some starts."""
    has_exif = tf.strings.regex_full_match(tf.strings.substr(files, 0, _DATA_AT + 1), _HAS_EXIF)
    return tf.where(has_exif, binary.offset_of(tf.where(has_exif, files, ""), _EXIF) + _CHUNK_HEADER, otherwise)
