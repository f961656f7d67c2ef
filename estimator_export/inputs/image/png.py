"""PNG headers, read for a whole batch at once."""

import tensorflow as tf

from estimator_export._base.wire.file_kinds import PNG_START
from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary

_LINE_ENDINGS = b"\r\n\x1a\n"  # The rest of the signature, which a transfer as text changes.
_END = r"IEND\CB`\C"  # the last chunk's name and checksum, as far as they are ASCII
EXIF_CHUNK = "eXIf"
_EXIF = rf"{EXIF_CHUNK}(?:MM\x00\*|II\*\x00)"  # The data starts with its byte order.


def matches(files: tf.Tensor) -> tf.Tensor:
    return binary.starts_with(files, PNG_START)


def header(files: tf.Tensor) -> binary.Header:
    """Reads each file's header. The result means nothing for a file that is not a PNG."""
    files = tf.where(matches(files), files, "")
    line_endings, first_chunk, width, height = binary.unpack(">4xI4xIII", files)
    starts_well = tf.equal(line_endings, binary.number(_LINE_ENDINGS)) & tf.equal(first_chunk, binary.number(b"IHDR"))
    problem = refusal.first_problem(
        (tf.equal(binary.offset_of(files, _END), binary.size(files)), binary.TRUNCATED),
        (~starts_well, binary.DAMAGED),
    )
    # EXIF may follow thousands of pixel chunks. Eight exact bytes find it much faster than stepping through those.
    exif_at = tf.where(tf.equal(files, ""), tf.constant(binary.NOWHERE, tf.int64), binary.offset_of(files, _EXIF))
    return binary.Header(height, width, problem, exif_at + len(EXIF_CHUNK))
