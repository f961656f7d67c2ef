"""The graph function behind `Image.decode`: a vector of files to a batch of float32 pixels."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary, color, exif, fit
from estimator_export.inputs.image.decoder import Decoder, screen
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.large_function import LargeFunction
from estimator_export.inputs.tracing import Traced

_AT_ONCE = 10  # ordinary images
_LONGEST_ASPECT = 100
"""Enlarging the shorter side of a thin strip would take any amount of memory."""


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """An `Image`'s options, with nothing left to follow `like`."""

    size: tuple[int, int] | None
    channels: int
    field: str
    scale: str
    like: str | None
    method: str
    exif: bool
    bgr: bool
    fit: str
    align_corners: bool
    max_pixels: int
    fast: bool
    shorter_side: int | None
    mean: color.PerChannel | None
    std: color.PerChannel | None

    def __call__(self, files: tf.Tensor, first_index: tf.Tensor | None = None) -> tf.Tensor:
        # The assertion is made here, in the caller's graph. One that fails inside a called function cancels the
        # caller's loops, and "Loop execution was cancelled" then sometimes takes the place of its message.
        images, index, complaint = _traced(self)(files)
        index = index if first_index is None else index + first_index
        check = refusal.refuse_if(tf.not_equal(complaint, ""), index, f"{self.field} ", complaint)
        return refusal.after([check], images)

    @property
    def _decoder(self) -> Decoder:
        loader = LOADERS[self.like]
        gray = loader.gray if self.channels == 1 else None
        return Decoder(
            gray, loader.native, needed_side=(self.shorter_side or max(self.size or ())) if self.fast else None
        )

    def _decode_all(self, files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Gives the images, or the index of the first bad file and the complaint about it."""
        is_ordinary, headers = screen(files, self.max_pixels)
        if self.shorter_side:
            is_ordinary &= ~_is_strip(headers.height, headers.width)
        unusual, ordinary = tf.dynamic_partition(tf.range(tf.size(files)), tf.cast(is_ordinary, tf.int32), 2)
        orientations = LOADERS[self.like].orientation(files, headers.exif_at) if self.exif else None
        arguments = files, unusual, *headers
        decode_unusual = Traced(self._decode_unusual, *(tf.TensorSpec([None], tensor.dtype) for tensor in arguments))
        # No call runs beside a decoder. If that failed, the call's cancellation could take the place of its message.
        with tf.control_dependencies([orientations] if self.exif else []):
            unusual_images, culprit, complaint = decode_unusual.only_if(tf.size(unusual) > 0, *arguments)

        sides = tf.minimum(headers.height, headers.width)

        def step(done: tf.Tensor, images: tf.TensorArray) -> Any:
            index = tf.gather(ordinary, done)
            pixels = self._decoder.ordinary(tf.gather(files, index), tf.gather(sides, index) if self.fast else None)
            orientation = tf.gather(orientations, index) if self.exif else None
            return done + 1, images.write(index, self._pixel_rows(self._finish(pixels, orientation)))

        count = tf.where(tf.equal(complaint, ""), tf.size(ordinary), 0)
        images = self._empty_batch(tf.size(files)).scatter(unusual, unusual_images)
        _, images = tf.while_loop(
            lambda *_: True, step, (0, images), parallel_iterations=_AT_ONCE, maximum_iterations=count
        )
        return tf.reshape(images.stack(), [-1, *self._shape]), culprit, complaint

    def _decode_unusual(self, files: tf.Tensor, indexes: tf.Tensor, *headers: tf.Tensor) -> Any:
        """Decodes the files at `indexes` one by one, up to the first bad one. Also gives its index and complaint."""

        def step(done: tf.Tensor, images: tf.TensorArray, *_: tf.Tensor) -> Any:
            index = tf.gather(indexes, done)
            image, complaint = self._decode_one(tf.gather(files, index), binary.Header(*headers).row(index))
            return done + 1, images.write(done, self._pixel_rows(image)), index, complaint

        _, images, index, complaint = tf.while_loop(
            lambda done, _, __, complaint: (done < tf.size(indexes)) & tf.equal(complaint, ""),
            step,
            (0, self._empty_batch(tf.size(indexes)), 0, ""),
            parallel_iterations=1,
        )
        return images.stack(), index, complaint

    def _decode_any_size(self, files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """As `_decode_all`, without a `size`. An image of another size than the first is a bad one."""
        _, headers = screen(files, self.max_pixels)

        def step(done: tf.Tensor, rows: tf.TensorArray, first: tf.Tensor, _: tf.Tensor) -> Any:
            image, complaint = self._decode_one(tf.gather(files, done), headers.row(done))
            size = tf.shape(image)[:2]
            first = tf.where(tf.equal(done, 0), size, first)
            other_size = refusal.text(
                *("is ", size[0], " high and ", size[1], " wide, but instances[0] is ", first[0], " by ", first[1]),
                ". One batch needs one size: send them apart, or give the Image a size.",
            )
            complaint = tf.where(
                tf.equal(complaint, "") & tf.reduce_any(tf.not_equal(size, first)), other_size, complaint
            )
            return done + 1, rows.write(done, self._pixel_rows(image)), first, complaint

        rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False, element_shape=[None, self.channels])
        done, rows, size, complaint = tf.while_loop(
            lambda done, _, __, complaint: (done < tf.size(files)) & tf.equal(complaint, ""),
            step,
            (0, rows, tf.ones([2], tf.int32), ""),
            parallel_iterations=1,
        )
        height, width = tf.unstack(tf.where(tf.equal(complaint, ""), size, 1), 2)
        return tf.reshape(rows.concat(), [-1, height, width, self.channels]), done - 1, complaint

    def _decode_one(self, file: tf.Tensor, header: binary.Header) -> tuple[tf.Tensor, tf.Tensor]:
        """Any file's image, or a stand-in and the complaint about it."""
        pixels, exif_at, complaint = self._decoder.unusual(file, header, self.max_pixels)
        # No call runs beside a decoder, so this one waits for it.
        read = LOADERS[self.like].orientation
        orientation = exif.orientation_of_one(file, refusal.after([pixels], exif_at), read) if self.exif else None
        if self.shorter_side:
            is_strip = _is_strip(*tf.unstack(tf.shape(pixels)[:2], 2))
            words = f"is over {_LONGEST_ASPECT} times as long as it is broad, which is too thin to enlarge."
            complaint = tf.where(is_strip & tf.equal(complaint, ""), words, complaint)
            kept = tf.where(is_strip, 1, tf.shape(pixels))
            pixels = pixels[: kept[0], : kept[1]]
        return self._finish(pixels, orientation), complaint

    @property
    def _shape(self) -> list[int | None]:
        return [*(self.size or (None, None)), self.channels]

    def _empty_batch(self, count: tf.Tensor) -> tf.TensorArray:
        assert self.size
        return tf.TensorArray(tf.float32, count, element_shape=[self.size[0] * self.size[1], self.channels])

    def _pixel_rows(self, image: tf.Tensor) -> tf.Tensor:
        """An image as a loop collects it, with a row for each pixel.

        This does the job of `loops.copied` without its cost. A reshape of floats to another rank is always one of
        LiteRT's own ops, and what those write to an array is copied.
        """
        return tf.reshape(image, [-1, self.channels])

    def _finish(self, pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
        if self.exif:
            pixels = exif.turn_upright(pixels, orientation)
        normalize = functools.partial(color.normalize, scale=self.scale, bgr=self.bgr, mean=self.mean, std=self.std)
        if self.size and LOADERS[self.like].native and self.method == "bilinear" and self.fit != "pad":
            # The two steps commute here, so the arithmetic is done on whichever picture is smaller.
            small = tf.size(pixels) < self.size[0] * self.size[1] * self.channels
            image = tf.cond(small, lambda: self.resize(normalize(pixels)), lambda: normalize(self.resize(pixels)))
        else:
            image = normalize(self.resize(pixels))
        return tf.ensure_shape(image, self._shape)

    def resize(self, pixels: tf.Tensor) -> tf.Tensor:
        """Brings one decoded image to `size`, with its levels still from 0 to 255."""
        loader = LOADERS[self.like]
        resize = functools.partial(loader.resizers[self.method], **({"corners": True} if self.align_corners else {}))
        if self.shorter_side:
            larger = fit.with_shorter_side(pixels, self.shorter_side)
            pixels = resize(pixels, larger, None)
            if self.size:
                top, left = tf.unstack(loader.margin(larger - self.size), 2)
                pixels = pixels[top : top + self.size[0], left : left + self.size[1]]
        if self.shorter_side or self.size is None:
            return pixels
        if self.fit == "pad":
            inner, offset = loader.placement(pixels, self.size)
            margins = tf.stack([offset, self.size - inner - offset], 1)
            return tf.pad(resize(pixels, inner, None), tf.pad(margins, [[0, 1], [0, 0]]))
        return resize(pixels, tf.constant(self.size), loader.crop(pixels, self.size) if self.fit == "crop" else None)


def _is_strip(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    return tf.maximum(height, width) > _LONGEST_ASPECT * tf.minimum(height, width)


@functools.lru_cache(maxsize=64)
def _traced(pipeline: Pipeline) -> Callable[[tf.Tensor], Any]:
    def decode_images(files: tf.Tensor) -> Any:
        with tf.device("/CPU:0"):  # The decoders run nowhere else, and the small steps between them should not move.
            return pipeline._decode_all(files) if pipeline.size else pipeline._decode_any_size(files)

    return LargeFunction(decode_images, binary.FILES)
