"""Picks out, with one regular expression, the files that need nothing but a decoder.

Such a file is a whole JPEG or PNG of ordinary size, with no orientation and with its header laid out as the common
encoders write it. To be left out costs a file only time.
"""

import math
from collections.abc import Iterable

import tensorflow as tf

from estimator_export.inputs import sniff
from estimator_export.inputs.image import binary

_HEAD, _TAIL = 180, 8  # The usual JPEG has told its size by then. Making text of bytes is most of the work here.
_BYTE = r"[\x00-\xff]"


def matches(files: tf.Tensor, most_pixels: int, orientation_marks: Iterable[str]) -> tf.Tensor:
    """Whether each file is plain.

    Args:
        orientation_marks: Words, one of which is somewhere in any file that has an orientation.
    """
    for mark in orientation_marks:  # Such a file loses its ending. One word is found much faster than one of several.
        files = tf.strings.regex_replace(files, rf"{mark}\C*", "-", replace_global=False)
    sizes = tf.strings.length(files)
    tails = tf.strings.substr(files, tf.maximum(sizes - _TAIL, 0), sizes)
    ends = sniff.as_text(tf.strings.join([tails, tf.strings.substr(files, 0, _HEAD)]))
    jpeg_start, png_start = _headers(_side(math.isqrt(most_pixels)))
    return tf.strings.regex_full_match(ends, rf"(?:{_BYTE}{{6}}\xff\xd9{jpeg_start}|IEND\xaeB`\x82{png_start})\C*")


def sides(files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The shorter and the longer side of each plain file. They mean nothing for any other."""
    jpeg_start, png_start = _headers(f"({_BYTE}{{2}})")
    found = tf.strings.regex_replace(
        sniff.as_text(tf.strings.substr(files, 0, _HEAD)), rf"^(?:{jpeg_start}|{png_start})\C*", r"\1\2\3\4"
    )
    octets = binary.unpack(">4H", tf.strings.unicode_transcode(found, "UTF-8", "UTF-16-BE"))
    first, second = octets[0] * 256 + octets[1], octets[2] * 256 + octets[3]
    return tf.minimum(first, second), tf.maximum(first, second)


def _side(longest: int) -> str:
    """Two bytes that spell a length from 1 up to `longest`, or a little less."""
    if longest < 512:
        return rf"\x00[\x01-\x{min(longest, 255):02x}]"
    return rf"(?:\x00[\x01-\xff]|[\x01-\x{longest // 256 - 1:02x}]{_BYTE})"


def _headers(side: str) -> tuple[str, str]:
    """How a plain JPEG and a plain PNG start.

    Segments of known lengths lead to a JPEG's size, so none hides it. The decoder refuses a second size before it
    allocates anything.
    """
    jfif = rf"\xff\xe0\x00\x10{_BYTE}{{14}}"
    quantization = rf"\xff\xdb\x00(?:\x43|\x84{_BYTE}{{65}}){_BYTE}{{65}}"
    frame = rf"\xff[\xc0-\xc2]\x00[\x0b\x11]\x08{side}{side}(?:\x01|\x03{_BYTE}{{6}}){_BYTE}{{3}}"
    jpeg = rf"\xff\xd8(?:{jfif})?(?:{quantization})+{frame}\xff[\xc4\xdd]"
    return jpeg, rf"\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR\x00\x00{side}\x00\x00{side}"
