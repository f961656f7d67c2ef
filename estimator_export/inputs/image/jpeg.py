"""JPEG headers, read for a whole batch at once."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.wire.file_kinds import JPEG_START
from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

_END = b"\xff\xd9"
_MAX_STEPS = 4096  # segments and stray bytes before the first scan

# Marker codes: the byte after 0xFF.
_FRAMES = [code for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]
_LOSSY_FRAMES = [0xC0, 0xC1, 0xC2, 0xC9, 0xCA]
_WITHOUT_LENGTH = [0x01, *range(0xD0, 0xD9)]
_NOT_A_MARKER = [0x00, 0xFF]
_END_OF_IMAGE, _START_OF_SCAN, _APP1 = 0xD9, 0xDA, 0xE1
_PAYLOAD = 4  # a segment's marker and length come first


def _marker_table() -> np.ndarray:
    """By marker code: bytes to step over, whether the segment's length adds, whether it is a frame, and EXIF's name."""
    table = np.tile(np.array([2, 1, 0, -1], np.int64), (256, 1))
    table[_FRAMES, 2] = 1
    table[_APP1, 3] = binary.number(b"Exif")
    table[_WITHOUT_LENGTH, :2] = 2, 0
    table[_NOT_A_MARKER, :2] = 1, 0  # Decoders skip stray bytes between segments.
    table[[_START_OF_SCAN, _END_OF_IMAGE], :2] = 0, 0
    return table


def matches(files: tf.Tensor) -> tf.Tensor:
    return binary.starts_with(files, JPEG_START)


def header(files: tf.Tensor) -> binary.Header:
    """Reads each file's header. The result means nothing for a file that is not a JPEG."""
    scan_at, frame_at, exif_at, lost = _walk(files)
    code, precision, height, width, components = binary.unpack(">xB2xBHHB", files, frame_at)
    lossy = tf.gather(np.isin(np.arange(256), _LOSSY_FRAMES), code)
    problem = refusal.first_problem(
        (lost, f"has more than {_MAX_STEPS} segments or stray bytes before its pixels."),
        # A thumbnail has an end marker of its own, so only one after the start of the scan counts.
        (~_has_end(files, scan_at), binary.TRUNCATED),
        (tf.equal(frame_at, binary.NOWHERE), binary.DAMAGED),
        (~lossy | tf.not_equal(precision, 8), "is lossless or has more than 8 bits a sample. Convert it to PNG first."),
    )
    return binary.Header(height, width, problem, exif_at + _PAYLOAD, components > 3)


def _walk(files: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Reads all the files' segments together. Gives where scan, frame and EXIF start, and which lack a scan."""

    # The state is one tensor, since each variable of a loop costs as much as several ops.
    def step(state: tf.Tensor, walking: tf.Tensor) -> Any:
        at, frame_at, exif_at = tf.unstack(state)
        lead, code, length, name = binary.unpack(">BBHI", files, at)
        fixed, has_length, is_frame, exif_name = tf.unstack(tf.gather(_marker_table(), code * (lead // 0xFF)), axis=1)
        following = at + fixed + has_length * length
        frame_at = tf.where(is_frame > 0, at, frame_at)
        exif_at = tf.where(tf.equal(name, exif_name), tf.minimum(at, exif_at), exif_at)
        goes_on = (following > at) & (following < binary.size(files))
        return tf.where(walking, tf.stack([following, frame_at, exif_at]), state), walking & goes_on

    walking = matches(files)
    start = tf.where(walking, tf.constant([[2], [binary.NOWHERE], [binary.NOWHERE]], tf.int64), binary.NOWHERE)
    state, lost = tf.while_loop(
        lambda _, walking: tf.reduce_any(walking), step, (start, walking), maximum_iterations=_MAX_STEPS
    )
    return *tf.unstack(state), lost


def _has_end(files: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
    """Whether the end marker comes after offset `start`. A file that ends with it is not searched."""
    sizes = binary.size(files)
    is_last = tf.equal(binary.cut(files, tf.maximum(sizes - len(_END), start), len(_END)), _END)
    rest = binary.cut(files, start, sizes * tf.cast(~is_last, tf.int64))
    pieces = tf.raw_ops.StringSplitV2(input=rest, sep=_END, maxsplit=1)
    rows, columns = pieces.indices[:, 0], pieces.indices[:, 1]
    return is_last | (tf.math.unsorted_segment_sum(columns, rows, tf.size(files)) > 0)
