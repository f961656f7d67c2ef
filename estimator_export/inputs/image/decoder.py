"""From files to uint8 pixels, by one of two paths.

`screen` checks a whole batch with a few vectorised ops, and picks out the valid JPEG and PNG files of ordinary size.
Those need only `Decoder.ordinary`. Any other file goes to `Decoder.unusual`, which decodes it or says what is wrong.
"""

import dataclasses
import functools
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.image import binary, bmp, color, gif, jpeg, png, webp
from estimator_export.inputs.tracing import switch

MAX_SIDE = 65_535
_ORDINARY_PIXELS = 2**24  # Several ordinary images are in memory at once, but only one unusual image.
_RATIOS = (1, 2, 4, 8)  # by which the JPEG decoder can shrink


def screen(files: tf.Tensor, max_pixels: int) -> tuple[tf.Tensor, binary.Header]:
    """Whether each file is ordinary, and the headers of the JPEG and PNG files."""
    is_jpeg = jpeg.matches(files)
    pairs = zip(jpeg.header(files), png.header(files), strict=True)
    header = binary.Header(*(tf.where(is_jpeg, *pair) for pair in pairs))
    pixels = header.height * header.width
    fits = (pixels > 0) & (pixels <= min(max_pixels, _ORDINARY_PIXELS))
    fits &= tf.maximum(header.height, header.width) <= MAX_SIDE
    return fits & tf.equal(header.problem, "") & ~header.color_only, header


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
        """Gives any file's pixels, the offset of its EXIF data, and a complaint. `screened` is its row from `screen`.

        The complaint is words to follow the field's name, or empty. With a complaint, nothing was decoded and the
        pixels are a stand-in.
        """
        is_gif, is_bmp, is_webp = sniff.starts_like(file, [gif.START, bmp.START, webp.START])
        # No content can make a reader fail, so each runs whatever the format is, which saves a branch for each.
        gif_header, gif_pixels = gif.read(tf.where(is_gif, file, ""), black_transparency=self.native)
        bmp_header, bmp_pixels = bmp.read(file)
        webp_header, webp_pixels = webp.read(file)
        which, header, complaint = _judge(
            file,
            max_pixels,
            GIF=(is_gif, gif_header),
            BMP=(is_bmp, bmp_header),
            WebP=(is_webp, webp_header),
            JPEG=(jpeg.matches(file), screened),
            PNG=(png.matches(file), screened),
        )
        branches = [gif_pixels, bmp_pixels, webp_pixels, lambda: self._screened(file, screened)]
        index = tf.where(tf.equal(complaint, ""), tf.minimum(which, len(branches) - 1), -1)
        decoded = switch(index, branches, binary.stand_in(3))
        pixels = decoded
        if gray := self.gray:
            pixels = tf.cond(tf.shape(decoded)[2] > 1, lambda: color.to_gray(decoded, gray), lambda: decoded)
        return tf.ensure_shape(pixels, [None, None, 1 if self.gray else 3]), header.exif_at, complaint

    def _screened(self, file: tf.Tensor, header: binary.Header) -> tf.Tensor:
        """Decodes any valid JPEG or PNG file, in gray if TensorFlow's decoder is to convert it and can."""
        decode = functools.partial(self._jpeg_or_png, file, tf.minimum(header.height, header.width))
        if self.gray and self.native:
            return tf.cond(header.color_only, lambda: decode(channels=3), lambda: decode(channels=1))
        return decode(channels=3)

    def _jpeg_or_png(self, file: tf.Tensor, side: Any, channels: int) -> tf.Tensor:
        # DecodeJpeg decodes PNG too, so that the format needs no branch.
        method = "INTEGER_FAST" if self.native else "INTEGER_ACCURATE"
        decoders = [functools.partial(tf.io.decode_jpeg, file, channels, ratio, dct_method=method) for ratio in _RATIOS]
        if self.needed_side is None:
            return decoders[0]()
        allowed = side >= [self.needed_side * ratio for ratio in _RATIOS[1:]]
        return switch(tf.reduce_sum(tf.cast(allowed, tf.int32)), decoders, binary.stand_in(channels))


def _judge(file: tf.Tensor, max_pixels: int, **formats: tuple[tf.Tensor, binary.Header]) -> Any:
    """Gives the place of the file's format in `formats`, its header, and the complaint about it."""
    matches, headers = zip(*formats.values(), strict=True)
    which = tf.argmax(tf.cast(tf.stack(matches), tf.int32))
    header = binary.Header(*(tf.gather(values, which) for values in zip(*headers, strict=True)))
    problem = _problem(header, max_pixels)
    subject = tf.gather([f"is a {name} image that " for name in formats], which)
    kind, advice = sniff.describe(file)
    unknown = refusal.text(
        "must be a JPEG, PNG, GIF, BMP or WebP file, but is ", kind, " (", binary.size(file), " bytes).", advice
    )
    complaint = tf.where(tf.equal(problem, ""), "", subject + problem)
    return which, header, tf.where(tf.gather(matches, which), complaint, unknown)


def _problem(header: binary.Header, max_pixels: int) -> tf.Tensor:
    """What a format's reader found, or what is wrong with the size. Too large outranks truncated."""
    height, width, found, *_ = header
    # Sides are clipped because the product of two 32-bit numbers can overflow.
    pixels = tf.minimum(height, 2**31) * tf.minimum(width, 2**31)
    size = refusal.text("is ", width, " wide and ", height, " high, over the limit of ")
    too_many = pixels > max_pixels
    return refusal.first_problem(
        (tf.not_equal(found, "") & ~(too_many & tf.equal(found, binary.TRUNCATED)), found),
        (too_many, size + f"{max_pixels} pixels. Shrink it, or export with a higher Image(max_pixels=...)."),
        (tf.maximum(height, width) > MAX_SIDE, size + f"{MAX_SIDE} pixels a side."),
        (tf.equal(pixels, 0), binary.DAMAGED),
    )
