"""From files to uint8 pixels.

`screen` checks a vector of files together, and picks out the valid JPEG and PNG files of ordinary size. Those need only
`Decoder.ordinary`. Any other file goes to `Decoder.unusual`, which decodes it or says what is wrong.
"""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from estimator_export._base.wire.file_kinds import IMAGE_STARTS
from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.image import binary, bmp, color, gif, jpeg, png, webp
from estimator_export.inputs.tracing import Traced, switch

MAX_SIDE = 65_535
ORDINARY_PIXELS = 2**24  # Several ordinary images are in memory at once, but only one unusual image.
_STARTS = {name: IMAGE_STARTS[name] for name in ("GIF", "BMP", "WebP", "JPEG", "PNG")}
_RATIOS = (1, 2, 4, 8)  # by which the JPEG decoder can shrink


def screen(files: tf.Tensor, max_pixels: int) -> tuple[tf.Tensor, binary.Header]:
    """Whether each file is ordinary, and the headers of the JPEG and PNG files."""
    is_jpeg = jpeg.matches(files)
    pairs = zip(jpeg.header(files), png.header(files), strict=True)
    header = binary.Header(*(tf.where(is_jpeg, *pair) for pair in pairs))
    pixels = header.height * header.width
    fits = (pixels > 0) & (pixels <= min(max_pixels, ORDINARY_PIXELS))
    fits &= tf.maximum(header.height, header.width) <= MAX_SIDE
    exif_at = webp.exif_at(files, otherwise=header.exif_at)
    return fits & tf.equal(header.problem, "") & ~header.color_only, header._replace(exif_at=exif_at)


@dataclasses.dataclass(frozen=True)
class Decoder:
    """How pixels are decoded.

    Attributes:
        gray: The weights of red, green and blue that give one channel, or `None` for three channels.
        native: Whether to do as `tf.io.decode_image` does, with its fast JPEG transform and its own conversion to gray.
            Otherwise the pixels are those of Pillow and OpenCV.
        needed_side: If given, a JPEG may be decoded at reduced size, so long as no side gets shorter than this.
    """

    gray: color.Weights | None
    native: bool
    needed_side: int | None = None

    def ordinary(self, file: tf.Tensor, side: tf.Tensor | None) -> tf.Tensor:
        """Decodes a file that `screen` picked. Its shorter `side` is needed only to decode at reduced size."""
        if self.gray and self.native:
            return self._jpeg_or_png(file, side, 1)
        pixels = self._jpeg_or_png(file, side, 3)
        return color.to_gray(pixels, self.gray) if self.gray else pixels

    def unusual(self, file: tf.Tensor, screened: binary.Header, max_pixels: int) -> tuple[tf.Tensor, ...]:
        """Gives any file's pixels and a complaint. `screened` is its row from `screen`.

        The complaint is words to follow the field's name, or empty. With a complaint, nothing was decoded and the
        pixels are a stand-in.
        """
        return _shared_reader(self, max_pixels)(file, *screened)

    def _read_any(self, file: tf.Tensor, screened: binary.Header, max_pixels: int) -> tuple[tf.Tensor, tf.Tensor]:
        is_format = sniff.starts_like(file, list(_STARTS.values()))
        # No content can make a reader fail, so each runs whatever the format is. So does each decoder, on a blank.
        as_gif = tf.where(sniff.starts_as(file, _STARTS["GIF"]), file, "")
        gif_header, still, margins = gif.read(as_gif, black_transparency=self.native)
        bmp_header, bmp_pixels = bmp.read(file)
        complaint = _judge(file, max_pixels, is_format, [gif_header, bmp_header, webp.header(file), screened, screened])
        is_gif, is_bmp, is_webp, is_jpeg, is_png = tf.unstack(is_format & tf.equal(complaint, ""), len(_STARTS))
        is_screened = is_jpeg | is_png

        def jpeg_or_png(is_wanted: tf.Tensor, channels: int) -> tf.Tensor:
            side = tf.minimum(screened.height, screened.width)
            return self._jpeg_or_png(tf.where(is_wanted, file, binary.BLANK), side, channels)

        # For WebP the decoder refuses any number of channels but the file's own. Unlike DecodeWebP, it loads on 2.15.
        contents = tf.where(is_gif, still, tf.where(is_webp, file, binary.BLANK))
        frame = tf.raw_ops.DecodeImage(contents=contents, channels=0, expand_animations=False)
        frame = tf.pad(tf.slice(frame, [0, 0, 0], [-1, -1, 3]), margins * tf.cast(is_gif, tf.int64))
        in_color = is_screened & screened.color_only if self.gray and self.native else is_screened
        which = tf.where(in_color, 0, tf.where(is_bmp, 1, 2))
        pixels = binary.one_of([jpeg_or_png(in_color, 3), bmp_pixels(is_bmp), frame], which)
        pixels = tf.ensure_shape(pixels, [None, None, 3])
        if self.gray:
            pixels = color.to_gray(pixels, self.gray)
        if self.gray and self.native:
            in_gray = is_screened & ~in_color
            pixels = binary.one_of([pixels, jpeg_or_png(in_gray, 1)], tf.cast(in_gray, tf.int32))
            pixels = tf.ensure_shape(pixels, [None, None, 1])
        return pixels, complaint

    def _jpeg_or_png(self, file: tf.Tensor, side: Any, channels: int) -> tf.Tensor:
        # DecodeJpeg decodes PNG too, so that the format needs no branch.
        method = "INTEGER_FAST" if self.native else "INTEGER_ACCURATE"
        decoders = [functools.partial(tf.io.decode_jpeg, file, channels, ratio, dct_method=method) for ratio in _RATIOS]
        if self.needed_side is None:
            return decoders[0]()
        allowed = side >= [self.needed_side * ratio for ratio in _RATIOS[1:]]
        return switch(tf.reduce_sum(tf.cast(allowed, tf.int32)), decoders, binary.stand_in(channels))


@functools.lru_cache(maxsize=64)
def _shared_reader(decoder: Decoder, max_pixels: int) -> Traced:
    """The readers of all formats as one function, which images of all sizes share."""

    def read(file: tf.Tensor, *header: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return decoder._read_any(file, binary.Header(*header), max_pixels)

    return Traced(read, binary.FILE, *binary.HEADER)


def _judge(file: tf.Tensor, max_pixels: int, is_format: tf.Tensor, headers: list[binary.Header]) -> tf.Tensor:
    """The complaint about a file, given whether it is of each format, and that format's header."""
    which = tf.argmax(tf.cast(is_format, tf.int32))
    height, width, found, *_ = zip(*headers, strict=True)
    problem = _problem(tf.gather(height, which), tf.gather(width, which), tf.gather(found, which), max_pixels)
    subject = tf.gather([f"is a {name} image that " for name in _STARTS], which)
    kind, advice = sniff.describe(file)
    unknown = refusal.text(
        "must be a JPEG, PNG, GIF, BMP or WebP file, but is ", kind, " (", binary.size(file), " bytes).", advice
    )
    complaint = tf.where(tf.equal(problem, ""), "", subject + problem)
    return tf.where(tf.gather(is_format, which), complaint, unknown)


def _problem(height: tf.Tensor, width: tf.Tensor, found: tf.Tensor, max_pixels: int) -> tf.Tensor:
    """What a format's reader found, or what is wrong with the size. Too large outranks truncated."""
    # Sides are clipped because the product of two 32-bit numbers can overflow.
    pixels = tf.minimum(height, 2**31) * tf.minimum(width, 2**31)
    size = tf.strings.format("is {} wide and {} high, over the limit of ", (width, height))
    too_many = pixels > max_pixels
    return refusal.first_problem(
        (tf.not_equal(found, "") & ~(too_many & tf.equal(found, binary.TRUNCATED)), found),
        (too_many, size + f"{max_pixels} pixels. Shrink it, or export with a higher Image(max_pixels=...)."),
        (tf.maximum(height, width) > MAX_SIDE, size + f"{MAX_SIDE} pixels a side."),
        (tf.equal(pixels, 0), binary.DAMAGED),
    )
