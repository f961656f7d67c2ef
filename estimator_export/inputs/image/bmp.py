"""BMP, unpacked here: TensorFlow's decoder takes a palette's indexes for gray, and ignores color masks."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.image import binary

_INFO_AT = 14
_OS2_INFO_SIZE = 12
_MASKED = 3  # a compression code
_MASKS_OF_16_BITS = [0x7C00, 0x03E0, 0x001F]
_MASKS_OF_BYTES = [0xFF0000, 0x00FF00, 0x0000FF]
_RED_GREEN_BLUE = np.arange(256 * 4, dtype=np.int32).reshape(256, 4)[:, 2::-1]  # A palette has blue first, and a spare.

# The masks of red, green and blue that a depth may have. Past 16 bits each is one whole byte of the pixel.
_ONE_OF_THREE_BYTES = r"\xff\x00{3}|\x00\xff\x00{2}|\x00{2}\xff\x00"
_KNOWN_MASKS = {
    r"[\x01\x02\x04\x08]": r"[^\x00]...|.[^\x00]..|..[^\x00].|...[^\x00]",
    r"\x10": r"(?:[^\x00].|.[^\x00])\x00{2}",
    r"\x18": _ONE_OF_THREE_BYTES,
    r"\x20": rf"{_ONE_OF_THREE_BYTES}|\x00{{3}}\xff",
}
_KNOWN_LAYOUT = "|".join(
    rf".{{14}}[^\x0c].{{13}}{depth}\x00(?:\x00{{4}}|\x03\x00{{3}}.{{20}}(?:{mask}){{3}})"
    for depth, mask in _KNOWN_MASKS.items()
)
"""Any header but OS/2's, then the depth, and no compression or those masks."""


def read(file: tf.Tensor) -> tuple[binary.Header, Callable[[tf.Tensor], tf.Tensor]]:
    """Gives the header, and a function that decodes the pixels if they are wanted, and otherwise gives no rows."""
    pixels_at, info_size, width, height, depth, compression, *own_masks = binary.unpack("<10xIIII2xHI20xIII", file)
    top_down = height >= 2**31  # The height is signed.
    height = tf.where(top_down, 2**32 - height, height)
    row_size = (width * depth + 31) // 32 * 4
    masks = tf.where(
        tf.equal(compression, _MASKED),
        tf.stack(own_masks),
        tf.where(tf.equal(depth, 16), tf.constant(_MASKS_OF_16_BITS, tf.int64), tf.constant(_MASKS_OF_BYTES, tf.int64)),
    )
    problem = refusal.first_problem(
        (binary.size(file) < _INFO_AT + tf.maximum(info_size, _OS2_INFO_SIZE), binary.TRUNCATED),
        (~sniff.starts_as(file, _KNOWN_LAYOUT), "is compressed or has a rare layout. Convert it to PNG first."),
        (binary.size(file) < pixels_at + row_size * height, binary.TRUNCATED),
    )

    def pixels(is_wanted: tf.Tensor) -> tf.Tensor:
        rows = height * tf.cast(is_wanted, tf.int64)
        data = binary.cut(file, pixels_at, row_size * rows)
        has_palette, has_16_bits = depth <= 8, is_wanted & tf.equal(depth, 16)
        palette = binary.octets(file, _INFO_AT + info_size, 256 * 4)
        few_bits = [
            _from_palette(tf.where(has_palette, data, ""), tf.clip_by_value(depth, 1, 8), palette),
            _from_16_bits(tf.where(has_16_bits, data, ""), masks, 2**16 * tf.cast(has_16_bits, tf.int64)),
        ]
        # Rows are padded to four bytes. That leaves whole pixels of any depth but 24.
        has_bytes = is_wanted & (depth > 16)
        layout = tf.where(
            has_bytes, tf.stack([height, row_size, width, depth // 8]), tf.constant([0, 4, 1, 4], tf.int64)
        )
        count, length, across, each = tf.unstack(layout)
        octets = tf.reshape(tf.io.decode_raw(tf.where(has_bytes, data, ""), tf.uint8), [count, length])
        # For each of red, green and blue, and each byte of a pixel: whether that byte is that color.
        byte_is_color = tf.equal(tf.expand_dims(masks, 1), 0xFF << 8 * np.arange(4, dtype=np.int64))
        positions = tf.argmax(tf.cast(byte_is_color, tf.int32), 1)
        colors = tf.gather(tf.reshape(octets[:, : across * each], [-1, each]), positions, axis=1)
        colors = tf.concat([*few_bits, colors], 0)
        image = tf.reshape(colors, [rows, tf.size(colors, tf.int64) // tf.maximum(3 * rows, 1), 3])[:, :width]
        order = tf.range(rows)  # LiteRT crashes on a reversal of no axes.
        return tf.gather(image, tf.where(top_down, order, rows - 1 - order))

    return binary.Header(height, width, problem), pixels


def _from_palette(data: tf.Tensor, depth: tf.Tensor, palette: tf.Tensor) -> tf.Tensor:
    """Looks each byte up in a table of the one to eight colors that it stands for."""
    palette = tf.cast(tf.gather(palette, _RED_GREEN_BLUE), tf.uint8)
    indexes = _column(2**8) // 2 ** tf.range(8 - depth, -1, -depth) % 2**depth
    return tf.reshape(
        tf.gather(tf.gather(palette, indexes), tf.cast(tf.io.decode_raw(data, tf.uint8), tf.int32)), [-1, 3]
    )


def _from_16_bits(data: tf.Tensor, masks: tf.Tensor, table_size: tf.Tensor) -> tf.Tensor:
    table = tf.bitwise.bitwise_and(_column(table_size), masks) * 255 // tf.maximum(masks, 1)
    return tf.gather(tf.cast(table, tf.uint8), tf.cast(tf.io.decode_raw(data, tf.uint16), tf.int32))


def _column(count: int | tf.Tensor) -> tf.Tensor:
    return tf.expand_dims(tf.range(count, dtype=tf.int64), 1)
