"""BMP, unpacked here: TensorFlow's decoder takes a palette's indexes for gray, and ignores color masks."""

from collections.abc import Callable

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

_INFO_AT = 14
_MASKS_AT = 54
_OS2_INFO_SIZE = 12
_INFO_SIZES = [_OS2_INFO_SIZE, 40, 52, 56, 64, 108, 124]
_PLAIN, _MASKED = 0, 3  # compression codes
_DEPTHS = [1, 2, 4, 8, 16, 24, 32]
_MASKS_OF_16_BITS = [0x7C00, 0x03E0, 0x001F]
_MASKS_OF_BYTES = [0xFF0000, 0x00FF00, 0x0000FF]


def matches(file: tf.Tensor) -> tf.Tensor:
    """Text can start with "BM" too, so the zeros of the header's size, or of the file's, must follow."""
    reserved, info_size = binary.unpack("<6xI4xI", file)
    cut_short = (binary.size(file) > 10) & (binary.size(file) < _INFO_AT + 4) & tf.equal(reserved, 0)
    return binary.starts_with(file, b"BM") & (_is_among(info_size, _INFO_SIZES) | cut_short)


def read(file: tf.Tensor) -> tuple[binary.Header, Callable[[], tf.Tensor]]:
    """Gives the header, and a function that decodes the pixels."""
    pixels_at, info_size, width, height, depth, compression = binary.unpack("<10xIIII2xHI", file)
    top_down = height >= 2**31  # The height is signed.
    height = tf.where(top_down, 2**32 - height, height)
    row_size = (width * depth + 31) // 32 * 4
    masks = tf.where(
        tf.equal(compression, _MASKED),
        tf.stack(binary.unpack("<III", file, _MASKS_AT)),
        tf.where(tf.equal(depth, 16), tf.constant(_MASKS_OF_16_BITS, tf.int64), tf.constant(_MASKS_OF_BYTES, tf.int64)),
    )
    # For each of red, green and blue, and each byte of a pixel: whether that byte is that color.
    byte_is_color = tf.equal(masks[:, tf.newaxis], tf.constant([0xFF << 8 * byte for byte in range(4)], tf.int64))
    known_masks = tf.where(depth > 16, tf.reduce_all(tf.reduce_any(byte_is_color, 1)), tf.reduce_all(masks > 0))
    known_masks &= tf.reduce_all(masks < 2 ** tf.clip_by_value(depth, 0, 32)) | (depth <= 8)
    known = _is_among(compression, [_PLAIN, _MASKED]) & _is_among(depth, _DEPTHS) & known_masks
    problem = refusal.first_problem(
        (binary.size(file) < _INFO_AT + tf.maximum(info_size, _OS2_INFO_SIZE), binary.TRUNCATED),
        (tf.equal(info_size, _OS2_INFO_SIZE) | ~known, "is compressed or has a rare layout. Convert it to PNG first."),
        (binary.size(file) < pixels_at + row_size * height, binary.TRUNCATED),
    )

    def pixels() -> tf.Tensor:
        rows = tf.reshape(
            tf.io.decode_raw(binary.cut(file, pixels_at, row_size * height), tf.uint8), [height, row_size]
        )
        rows = tf.cond(top_down, lambda: rows, lambda: tf.reverse(rows, [0]))
        colors = tf.switch_case(
            tf.cast(tf.minimum((depth - 1) // 8, 2), tf.int32),
            [
                lambda: _from_palette(rows, depth, binary.octets(file, _INFO_AT + info_size, 256 * 4)),
                lambda: _from_16_bits(rows, masks),
                lambda: tf.gather(
                    tf.reshape(rows[:, : width * depth // 8], [height, width, -1]),
                    tf.argmax(tf.cast(byte_is_color, tf.int32), 1),
                    axis=2,
                ),
            ],
        )
        return tf.reshape(colors, [height, -1, 3])[:, :width]

    return binary.Header(height, width, problem), pixels


def _is_among(value: tf.Tensor, options: list[int]) -> tf.Tensor:
    return tf.reduce_any(tf.equal(value, tf.constant(options, tf.int64)))


def _from_palette(rows: tf.Tensor, depth: tf.Tensor, palette: tf.Tensor) -> tf.Tensor:
    """Looks each byte up in a table of the one to eight colors that it stands for."""
    palette = tf.cast(tf.reshape(palette, [256, 4])[:, 2::-1], tf.uint8)  # stored as blue, green, red and a spare
    indexes = tf.range(256, dtype=tf.int64)[:, tf.newaxis] // 2 ** tf.range(8 - depth, -1, -depth) % 2**depth
    return tf.gather(tf.reshape(tf.gather(palette, indexes), [256, -1]), tf.cast(rows, tf.int32))


def _from_16_bits(rows: tf.Tensor, masks: tf.Tensor) -> tf.Tensor:
    table = tf.bitwise.bitwise_and(tf.range(2**16, dtype=tf.int64)[:, tf.newaxis], masks) * 255 // masks
    values = tf.cast(rows[:, ::2], tf.int32) + 256 * tf.cast(rows[:, 1::2], tf.int32)
    return tf.gather(tf.cast(table, tf.uint8), values)
