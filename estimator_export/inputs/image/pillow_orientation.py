"""The orientation as Pillow's `exif_transpose` finds it, in places where other loaders do not look."""

import tensorflow as tf

from estimator_export.inputs.image import binary, exif, png

_CHUNK = png.EXIF_CHUNK
MARKS = (*exif.MARKS, "tiff:Orientation")
_PREFIXED = rf"{_CHUNK}Exif\x00\x00"  # Some writers keep JPEG's prefix.
# Pillow reads XMP from a JPEG's segment, a PNG's text chunk and a WebP's chunk. \C is any byte.
_UP_TO_XMP_VALUE = (
    r"^(?:\C*?(?:http://ns\.adobe\.com/xap/1\.0/\x00|XML:com\.adobe\.xmp\x00)|RIFF\C*?XMP )"
    r'\C*?tiff:Orientation(?:="|>)'
)


def orientation(files: tf.Tensor, at: tf.Tensor) -> tf.Tensor:
    """Each file's orientation, 1 to 8: that of its EXIF data at offset `at`, or without one, that of its XMP."""
    prefixed_at = binary.offset_of(tf.where(png.matches(files), files, ""), _PREFIXED)
    is_prefixed = png.matches(files) & (prefixed_at < binary.size(files))
    tagged = exif.tag(files, tf.where(is_prefixed, prefixed_at + len(_CHUNK), at))

    from_value = tf.strings.regex_replace(files, _UP_TO_XMP_VALUE, "", replace_global=False)
    digit = binary.octets(from_value, 0, 1)[:, 0] - ord("0")
    in_xmp = (binary.size(from_value) < binary.size(files)) & (digit >= 1) & (digit <= 8)
    return tf.where(tagged > exif.ABSENT, tagged, tf.where(in_xmp, digit, exif.UPRIGHT))
