"""GIF: the first frame, cut out of the file so that no other frame is decoded."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

_SCREEN_SIZE = 13  # the signature and the screen descriptor
_EXTENSION, _FRAME, _TRAILER = b"!", b",", b";"
_FRAME_SIZE_AT = 5  # in a frame's descriptor, after its position
_DESCRIPTOR_SIZE = 10
_MAX_EXTENSIONS = 256
_DOUBLINGS = 12
_WINDOW = 2 * 2**_DOUBLINGS  # A sub-block has two bytes or more.


def read(file: tf.Tensor, black_transparency: bool) -> tuple[binary.Header, tf.Tensor, tf.Tensor]:
    """Gives the header, a file that holds only the first frame, and the margins that this needs once decoded.

    TensorFlow's decoder makes transparent pixels black, while Pillow's gives the color that the palette holds.
    """
    screen_width, screen_height, flags = binary.unpack("<6xHHB", file)
    extensions_at = _SCREEN_SIZE + _palette_size(flags)
    frame_at, end = _first_frame(file, extensions_at)
    introducer, left, top, width, height = binary.unpack("<BHHHH", file, frame_at)
    header = binary.Header(
        tf.maximum(screen_height, top + height),
        tf.maximum(screen_width, left + width),
        refusal.first_problem(
            (tf.equal(introducer, ord(_EXTENSION)), f"has more than {_MAX_EXTENSIONS} extensions before its pixels."),
            (end > binary.size(file), binary.TRUNCATED),
            (tf.not_equal(introducer, ord(_FRAME)) | tf.equal(width * height, 0), binary.DAMAGED),
        ),
    )
    # The decoder sizes its result by the frame and mislays one that is not in the corner, so it is placed here.
    screen = binary.cut(file, 0, frame_at if black_transparency else extensions_at)
    frame = binary.cut(file, frame_at + _FRAME_SIZE_AT, end - frame_at - _FRAME_SIZE_AT)
    still = tf.strings.join([screen, _FRAME.ljust(_FRAME_SIZE_AT, b"\0"), frame, _TRAILER])
    margins = tf.stack([[top, header.height - top - height], [left, header.width - left - width], [0, 0]])
    return header, still, margins


def _palette_size(flags: tf.Tensor) -> tf.Tensor:
    every = np.arange(256, dtype=np.int64)
    return tf.gather(every // 128 * 3 * 2 ** (every % 8 + 1), flags)


def _first_frame(file: tf.Tensor, start: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Where the first block that is no extension starts and ends, if it is a frame."""

    def step(block_at: tf.Tensor, at: tf.Tensor, extensions: tf.Tensor, _: tf.Tensor) -> Any:
        introducer, flags = binary.unpack("<B8xB", file, block_at)
        is_extension = tf.equal(introducer, ord(_EXTENSION))
        data_at = block_at + tf.where(
            is_extension, tf.constant(2, tf.int64), _palette_size(flags) + _DESCRIPTOR_SIZE + 1
        )
        at = tf.maximum(at, data_at)
        crossed = _cross_sub_blocks(file, at)
        at += tf.cast(crossed, tf.int64)
        has_ended = crossed < _WINDOW
        moves_on = has_ended & is_extension & (extensions < _MAX_EXTENSIONS)
        return tf.where(moves_on, at + 1, block_at), at, extensions + tf.cast(moves_on, tf.int32), moves_on | ~has_ended

    frame_at, last, *_ = tf.while_loop(lambda *state: state[-1], step, (start, start, 0, True))
    return frame_at, last + 1


def _cross_sub_blocks(file: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """How far a chain of sub-blocks, each led by its length, goes before an empty one or the window's end."""
    # A loop over sub-blocks would be slow. Each byte points to where the next sub-block would start if one started
    # at that byte; following all the pointers at once doubles their reach, until they stop at a zero.
    lengths = tf.pad(binary.octets(file, at, _WINDOW), [[0, 256]])
    reach = tf.range(_WINDOW + 256) + lengths + tf.sign(lengths)
    for _ in range(_DOUBLINGS):
        reach = tf.gather(reach, reach)
    return tf.gather(reach, 0)
