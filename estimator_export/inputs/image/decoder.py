"""From files to uint8 pixels, by one of two paths.

`screen` checks a whole batch with a few vectorised ops, and picks out the sound JPEG and PNG files of ordinary size.
Those need only `Decoder.ordinary`. Any other file goes to `Decoder.unusual`, which decodes it or says what is wrong.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.image import bands, binary, bmp, color, exif, gif, jpeg, png, webp
from estimator_export.inputs.tracing import Traced, switch, traced

MAX_SIDE = 65_535
_ORDINARY_PIXELS = 2**24  # Several ordinary images are in memory at once, but only one unusual image.
_RATIOS = (1, 2, 4, 8)  # by which the JPEG decoder can shrink


Reading = tuple[binary.Header, Callable[[], tf.Tensor]]  # a header, and a function that decodes the pixels


def screen(files: tf.Tensor, max_pixels: int) -> tuple[tf.Tensor, binary.Header]:
    """Whether each file is ordinary, and the headers of those that are."""
    header = _jpeg_or_png_headers(files)
    pixels = header.height * header.width
    fits = (pixels > 0) & (pixels <= min(max_pixels, _ORDINARY_PIXELS))
    fits &= tf.maximum(header.height, header.width) <= MAX_SIDE
    return fits & tf.equal(header.problem, "") & ~header.color_only, header


def _jpeg_or_png_headers(files: tf.Tensor) -> binary.Header:
    is_jpeg = jpeg.matches(files)
    return binary.Header(
        *(tf.where(is_jpeg, *pair) for pair in zip(jpeg.header(files), png.header(files), strict=True))
    )


@dataclasses.dataclass(frozen=True)
class Decoder:
    """How pixels are decoded.

    Attributes:
        gray: The weights of red, green and blue that give one channel, or `None` for three channels.
        native: Whether to do as `tf.io.decode_image` does, with its fast JPEG transform and its own conversion to gray.
            Otherwise the pixels are those of Pillow and OpenCV.
        fast: Whether a JPEG may be decoded at reduced size, so long as no side gets shorter than `needed_side`.
    """

    gray: color.Weights | None
    native: bool
    fast: bool

    def ordinary(self, file: tf.Tensor, sides: tf.Tensor, needed_side: tf.Tensor, in_bands: tf.Tensor) -> tf.Tensor:
        """Decodes a file that `screen` picked, whose height and width are `sides`."""
        if self.gray and self.native:
            return self._jpeg_or_png(file, sides, needed_side, 1, in_bands)
        pixels = self._jpeg_or_png(file, sides, needed_side, 3, in_bands)
        return color.to_gray(pixels, self.gray) if self.gray else pixels

    def unusual(self, file: tf.Tensor, max_pixels: tf.Tensor, needed_side: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Gives any file's pixels, their orientation, and a complaint.

        The complaint is words to follow the field's name, or empty. With a complaint, nothing was decoded and the
        pixels are a stand-in.
        """
        which = _which_format(file)
        pixels, exif_at, problem = switch(which, _branches(self), file, max_pixels, needed_side)
        return _conclusion(self.gray)(which, file, pixels, exif_at, problem)

    def _jpeg_or_png(
        self, file: tf.Tensor, sides: tf.Tensor, needed_side: tf.Tensor, channels: int, in_bands: Any = None
    ) -> tf.Tensor:
        # DecodeJpeg decodes PNG too, so that the format needs no branch.
        method = "INTEGER_FAST" if self.native else "INTEGER_ACCURATE"
        decoders = [functools.partial(tf.io.decode_jpeg, file, channels, ratio, dct_method=method) for ratio in _RATIOS]
        if self.fast:  # Most of its time goes to reading the compressed data, which bands cannot share.
            allowed = tf.reduce_min(sides) >= needed_side * tf.constant(_RATIOS[1:], tf.int64)
            return tf.switch_case(tf.reduce_sum(tf.cast(allowed, tf.int32)), decoders)
        if in_bands is None:
            return decoders[0]()
        return tf.cond(in_bands, lambda: bands.decoder(channels, method)(file, sides), decoders[0])

    def _read_jpeg_or_png(self, file: tf.Tensor, needed_side: tf.Tensor) -> Reading:
        header = binary.Header(*(values[0] for values in _jpeg_or_png_headers(file[tf.newaxis])))

        def pixels(channels: int = 3) -> tf.Tensor:
            return self._jpeg_or_png(file, tf.stack([header.height, header.width]), needed_side, channels)

        if self.gray and self.native:
            return header, lambda: tf.cond(header.color_only, pixels, lambda: pixels(channels=1))
        return header, pixels


_ARGUMENTS = (binary.FILE, binary.NUMBER, binary.NUMBER)  # file, max_pixels, needed_side
_FORMATS = {"JPEG": jpeg, "PNG": png, "GIF": gif, "BMP": bmp, "WebP": webp}


@traced(binary.FILE)
def _which_format(file: tf.Tensor) -> tf.Tensor:
    """The file's place in `_FORMATS`, or the place after the last."""
    return tf.cast(refusal.first(tf.stack([module.matches(file) for module in _FORMATS.values()])), tf.int32)


@functools.cache
def _branches(decoder: Decoder) -> list[Traced]:
    """A decoding function for each answer of `_which_format`."""
    jpeg_or_png = _guarded(decoder._read_jpeg_or_png)
    return [jpeg_or_png, jpeg_or_png, _decode_gif(decoder.native), _decode_bmp, _decode_webp, _unknown]


@functools.cache
def _conclusion(gray: color.Weights | None) -> Traced:
    """Makes the function from a branch's results to those of `Decoder.unusual`."""

    @traced(tf.TensorSpec((), tf.int32), binary.FILE, tf.TensorSpec([None] * 3, tf.uint8), binary.NUMBER, binary.FILE)
    def conclude(which: tf.Tensor, file: tf.Tensor, decoded: tf.Tensor, exif_at: tf.Tensor, problem: tf.Tensor) -> Any:
        subjects = [f"is a {name} image that " for name in _FORMATS]
        subjects.append("must be a JPEG, PNG, GIF, BMP or WebP file, but ")
        complaint = tf.where(tf.equal(problem, ""), "", tf.gather(subjects, which) + problem)
        pixels = decoded
        if gray:
            pixels = tf.cond(tf.shape(decoded)[2] > 1, lambda: color.to_gray(decoded, gray), lambda: decoded)
        pixels = tf.ensure_shape(pixels, [None, None, 1 if gray else 3])
        return pixels, exif.orientation(file[tf.newaxis], exif_at[tf.newaxis])[0], complaint

    return conclude


def _guarded(read: Callable[[tf.Tensor, tf.Tensor], Reading]) -> Traced:
    """Makes a function that gives pixels, the offset of EXIF data and a problem, and decodes only if there is none."""

    @traced(*_ARGUMENTS)
    def decode_if_sound(file: tf.Tensor, max_pixels: tf.Tensor, needed_side: tf.Tensor) -> Any:
        header, decode = read(file, needed_side)
        problem = _problem(header.problem, header.height, header.width, max_pixels)
        pixels = tf.cond(tf.equal(problem, ""), decode, _stand_in)
        return pixels, tf.convert_to_tensor(header.exif_at, tf.int64), problem

    return decode_if_sound


_decode_bmp = _guarded(lambda file, _: bmp.read(file))
_decode_webp = _guarded(lambda file, _: webp.read(file))


@functools.cache
def _decode_gif(black_transparency: bool) -> Traced:
    return _guarded(lambda file, _: gif.read(file, black_transparency))


@traced(*_ARGUMENTS)
def _unknown(file: tf.Tensor, max_pixels: tf.Tensor, needed_side: tf.Tensor) -> Any:
    kind, advice = sniff.describe(file)
    problem = refusal.text("is ", kind, " (", binary.size(file), " bytes).", advice)
    return _stand_in(), tf.constant(binary.NOWHERE, tf.int64), problem


def _stand_in() -> tf.Tensor:
    return tf.zeros([1, 1, 3], tf.uint8)


@traced(binary.FILE, binary.NUMBER, binary.NUMBER, binary.NUMBER)
def _problem(found: tf.Tensor, height: tf.Tensor, width: tf.Tensor, max_pixels: tf.Tensor) -> tf.Tensor:
    """What a format's reader found, or what is wrong with the size. Too large outranks truncated."""
    # Sides are clipped because the product of two 32-bit numbers can overflow.
    pixels = tf.minimum(height, 2**31) * tf.minimum(width, 2**31)
    size = refusal.text("is ", width, " wide and ", height, " high, over the limit of ")
    problem = tf.where(tf.equal(pixels, 0), binary.DAMAGED, "")
    problem = tf.where(tf.maximum(height, width) > MAX_SIDE, refusal.text(size, f"{MAX_SIDE} pixels a side."), problem)
    too_many = refusal.text(size, max_pixels, " pixels. Shrink it, or export with a higher Image(max_pixels=...).")
    problem = tf.where(pixels > max_pixels, too_many, problem)
    oversized = tf.equal(found, binary.TRUNCATED) & (pixels > max_pixels)
    return tf.where(tf.equal(found, "") | oversized, problem, found)
