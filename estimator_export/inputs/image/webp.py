"""WebP. Its header is read on any runtime; only a recent TensorFlow has the decoder."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

START = "RIFF....WEBP"

_CHUNKS_AT = 12
_CHUNK_HEADER = 8  # a name and a size
_DATA_AT = _CHUNKS_AT + _CHUNK_HEADER
_SIDE = 2**14  # A bitstream gives each side 14 bits.
_HAS_EXIF = 0x08
_MAX_CHUNKS = 4096


def read(file: tf.Tensor) -> tuple[binary.Header, Callable[[], tf.Tensor]]:
    """Gives the header, and a function that decodes the pixels of the first frame."""
    riff_size, first_chunk, flags, canvas_width, canvas_height = binary.unpack("<4xI4xI4xB3xTT", file)
    lossy_width, lossy_height = binary.unpack(f"<{_DATA_AT + 6}xHH", file)
    (sides,) = binary.unpack(f"<{_DATA_AT + 1}xI", file)
    kinds = [int.from_bytes(name, "little") for name in (b"VP8 ", b"VP8L", b"VP8X")]
    lossy, lossless, extended = tf.unstack(tf.equal(first_chunk, kinds))
    width = tf.where(lossy, lossy_width % _SIDE, tf.where(lossless, sides % _SIDE, canvas_width) + 1)
    height = tf.where(lossy, lossy_height % _SIDE, tf.where(lossless, sides // _SIDE % _SIDE, canvas_height) + 1)
    exif_at, lost = _find_exif(file, extended & (tf.bitwise.bitwise_and(flags, _HAS_EXIF) > 0))
    problem = refusal.first_problem(
        (binary.size(file) < tf.maximum(_CHUNK_HEADER + riff_size, _DATA_AT), binary.TRUNCATED),
        (~(lossy | lossless | extended), binary.DAMAGED),
        (lost, f"has more than {_MAX_CHUNKS} chunks before its EXIF data."),
    )

    def pixels() -> tf.Tensor:
        # The decoder refuses any number of channels but the file's own. DecodeImage, unlike DecodeWebP, loads on 2.15.
        return tf.raw_ops.DecodeImage(contents=file, channels=0, expand_animations=False)[:, :, :3]

    return binary.Header(height, width, problem, exif_at), pixels


def _find_exif(file: tf.Tensor, present: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the EXIF data starts, and whether the search was given up."""

    def step(at: tf.Tensor, _: tf.Tensor) -> Any:
        name, length = binary.unpack("<II", file, at)
        goes_on = (at < binary.size(file)) & tf.not_equal(name, int.from_bytes(b"EXIF", "little"))
        return at + _CHUNK_HEADER + tf.cast(goes_on, tf.int64) * (length + length % 2), goes_on

    start = tf.where(present, tf.constant(_CHUNKS_AT, tf.int64), binary.NOWHERE)
    return tf.while_loop(lambda _, goes_on: goes_on, step, (start, present), maximum_iterations=_MAX_CHUNKS + 1)
