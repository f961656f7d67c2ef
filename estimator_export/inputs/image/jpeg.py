"""JPEG headers, read for a whole batch at once."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary
from estimator_export.inputs.tracing import traced

_START = b"\xff\xd8\xff"
_END = b"\xff\xd9"
_MAX_STEPS = 4096  # segments and stray bytes before the first scan

# Marker codes: the byte after 0xFF.
_FRAMES = [code for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]
_LOSSY_FRAMES = [0xC0, 0xC1, 0xC2, 0xC9, 0xCA]
_LAST_SEQUENTIAL_FRAME = 0xC1
_WITHOUT_LENGTH = [0x01, *range(0xD0, 0xD9)]
_NOT_A_MARKER = [0x00, 0xFF]
_END_OF_IMAGE, _START_OF_SCAN, _APP1 = 0xD9, 0xDA, 0xE1
_PAYLOAD = 4  # a segment's marker and length come first


def _marker_table() -> np.ndarray:
    """By marker code: the bytes to step over, whether the segment's length adds to them, and whether it is a frame."""
    table = np.tile(np.array([2, 1, 0], np.int64), (256, 1))
    table[_FRAMES] = 2, 1, 1
    table[_WITHOUT_LENGTH] = 2, 0, 0
    table[_NOT_A_MARKER] = 1, 0, 0  # Decoders skip stray bytes between segments.
    table[[_START_OF_SCAN, _END_OF_IMAGE]] = 0, 0, 0
    return table


def matches(files: tf.Tensor) -> tf.Tensor:
    return binary.starts_with(files, _START)


@traced(binary.FILES)
def header(files: tf.Tensor) -> binary.Header:
    """Reads each file's header. The result means nothing for a file that is not a JPEG."""
    sizes = binary.size(files)
    scan_at, frame_at, exif_at, lost = _walk(files, sizes)
    code, precision, height, width, components = binary.unpack(">xB2xBHHB", files, frame_at)
    lossy = tf.gather(np.isin(np.arange(256), _LOSSY_FRAMES), code)
    problem = refusal.first_problem(
        (lost, f"has more than {_MAX_STEPS} segments or stray bytes before its pixels."),
        # A thumbnail has an end marker of its own, so only one after the start of the scan counts.
        (~binary.has_ending(files, _END, scan_at), binary.TRUNCATED),
        (frame_at >= sizes, binary.DAMAGED),
        (~lossy | tf.not_equal(precision, 8), "is lossless or has more than 8 bits a sample. Convert it to PNG first."),
    )
    return binary.Header(height, width, problem, exif_at + _PAYLOAD, components > 3, code <= _LAST_SEQUENTIAL_FRAME)


def _walk(files: tf.Tensor, sizes: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Reads all the files' segments together. Gives where scan, frame and EXIF start, and which lack a scan."""

    def step(at: tf.Tensor, frame_at: tf.Tensor, exif_at: tf.Tensor, _: tf.Tensor) -> Any:
        lead, code, length, name = binary.unpack(">BBHI", files, at)
        code *= lead // 0xFF
        fixed, has_length, is_frame = tf.unstack(tf.gather(_marker_table(), code), axis=1)
        is_exif = tf.equal(code, _APP1) & tf.equal(name, binary.number(b"Exif"))
        following = at + fixed + has_length * length
        return (
            following,
            tf.where(is_frame > 0, at, frame_at),
            tf.where(is_exif, tf.minimum(at, exif_at), exif_at),
            (following > at) & (following < sizes),
        )

    walking = matches(files)
    nowhere = tf.zeros_like(sizes) + binary.NOWHERE
    start = (tf.where(walking, tf.constant(2, tf.int64), nowhere), nowhere, nowhere, walking)
    return tuple(tf.while_loop(lambda *state: tf.reduce_any(state[-1]), step, start, maximum_iterations=_MAX_STEPS))
