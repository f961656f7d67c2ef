"""The graph function behind `Image.decode`: a vector of files to a batch of float32 pixels.

Keep its functions few and shallow. Each time a dataset starts, tf.data rewrites every function once for each subset of
the functions that it lies within, so a level of nesting doubles the cost. That is why much here has no branch.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_export._base.graph.building.loops import copied
from estimator_export.inputs import call_back, refusal
from estimator_export.inputs.image import binary, color, exif, fit, plain
from estimator_export.inputs.image.decoder import ORDINARY_PIXELS, Decoder, screen
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.large_function import LargeFunction
from estimator_export.inputs.tracing import Traced

_PLACES = tf.TensorSpec([None], tf.int32)
_AT_ONCE = 10  # ordinary images
_IS_UNUSUAL = -1  # in the place of an orientation
_WORTH_A_BRANCH = 30_000  # values in an image
_LONGEST_ASPECT = 100
"""Enlarging the shorter side of a thin strip would take any amount of memory."""


class _Others(NamedTuple):
    """What was found of the files that are not plain."""

    orientations: tf.Tensor
    shorter_sides: tf.Tensor
    unusual: tf.Tensor  # The indexes of those that have the next two.
    images: tf.Tensor
    are_valid: tf.Tensor
    culprit: tf.Tensor
    complaint: tf.Tensor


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
        images, is_valid, index, complaint = _traced(self, call_back.is_allowed(files))(files)
        index = index if first_index is None else index + first_index
        return refusal.after([refusal.refuse_unless(is_valid, index, f"{self.field} ", complaint)], images)

    @property
    def _decoder(self) -> Decoder:
        needed_side = (self.shorter_side or max(self.size or ())) if self.fast else None
        return LOADERS[self.like].decoder(self.channels, needed_side)

    def _decode_all(self, files: tf.Tensor, read_others: Traced) -> tuple[tf.Tensor, ...]:
        """Gives the images and whether all are valid. If not, also the first bad file's index and the complaint.

        Plain files need only this function. Each step reads and writes one instance, as the proof of independent rows
        asks, so that a server merges the requests of any export with an `Image`.
        """
        marks = LOADERS[self.like].orientation_marks if self.exif else ()
        is_plain = plain.matches(files, min(self.max_pixels, ORDINARY_PIXELS), marks)
        shorter, longer = plain.sides(files) if self.fast or self.shorter_side else (None, None)
        if self.shorter_side:
            is_plain &= ~_is_strip(shorter, longer)
        others, count = _places(~is_plain), tf.size(files)
        found = read_others.only_if(tf.size(others) > 0, files, others)
        orientations = tf.math.unsorted_segment_sum(found.orientations, others, count)
        if self.fast:
            shorter = tf.where(is_plain, shorter, tf.math.unsorted_segment_sum(found.shorter_sides, others, count))
        ordinary = _places(tf.not_equal(orientations, _IS_UNUSUAL))

        def step(done: tf.Tensor, images: tf.TensorArray) -> Any:
            index = tf.gather(ordinary, done)
            pixels = self._decoder.ordinary(tf.gather(files, index), tf.gather(shorter, index) if self.fast else None)
            if self.exif:
                pixels = exif.turn_upright(pixels, tf.gather(orientations, index))
            return done + 1, images.write(index, self._pixel_rows(self._finish_quickly(pixels)))

        images, steps = self._empty_batch(count).scatter(found.unusual, found.images), tf.size(ordinary)
        _, images = tf.while_loop(lambda done, _: done < steps, step, (0, images), parallel_iterations=_AT_ONCE)
        images = tf.reshape(images.stack(), [-1, *self._shape])
        return images, tf.reduce_all(found.are_valid), found.culprit, found.complaint

    def _read_others(self, files: tf.Tensor, indexes: tf.Tensor) -> _Others:
        """Reads the headers of the files at `indexes` together, and decodes the unusual ones one by one."""
        files = tf.gather(files, indexes)
        is_ordinary, headers = screen(files, self.max_pixels)
        if self.shorter_side:
            is_ordinary &= ~_is_strip(headers.height, headers.width)
        orientations = self._orientations(files, headers)
        unusual = _places(~is_ordinary)

        def step(done: tf.Tensor, images: tf.TensorArray, lengths: tf.TensorArray, *first: tf.Tensor) -> Any:
            index = tf.gather(unusual, done)
            image, complaint = self._decode_one(files, headers, orientations, index)
            is_first = tf.equal(first[1], "")
            first = tf.where(is_first, index, first[0]), tf.where(is_first, complaint, first[1])
            length = copied(tf.strings.length(complaint))
            return done + 1, images.write(done, self._pixel_rows(image)), lengths.write(done, length), *first

        count = tf.size(unusual)
        start = 0, self._empty_batch(count), tf.TensorArray(tf.int32, count, element_shape=[]), 0, ""
        _, images, lengths, culprit, complaint = tf.while_loop(
            lambda done, *_: done < count, step, start, parallel_iterations=1
        )
        return _Others(
            orientations=tf.where(is_ordinary, orientations, _IS_UNUSUAL),
            shorter_sides=tf.minimum(headers.height, headers.width),
            unusual=tf.gather(indexes, unusual),
            images=images.stack(),
            are_valid=tf.equal(lengths.stack(), 0),
            culprit=tf.gather(indexes, culprit),
            complaint=complaint,
        )

    def _orientations(self, files: tf.Tensor, headers: binary.Header) -> tf.Tensor:
        return LOADERS[self.like].orientation(files, headers.exif_at) if self.exif else tf.zeros_like(files, tf.int32)

    def _decode_any_size(self, files: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """As `_decode_all`, without a `size`. An image of another size than the first is a bad one."""
        _, headers = screen(files, self.max_pixels)
        orientations = self._orientations(files, headers)

        def step(done: tf.Tensor, rows: tf.TensorArray, first: tf.Tensor, _: tf.Tensor) -> Any:
            image, complaint = self._decode_one(files, headers, orientations, done)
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
        images = tf.reshape(rows.concat(), [-1, height, width, self.channels])
        return images, tf.equal(complaint, ""), done - 1, complaint

    def _decode_one(
        self, files: tf.Tensor, headers: binary.Header, orientations: tf.Tensor, index: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The image of a file of any kind, or a stand-in and the complaint about it."""
        pixels, complaint = self._decoder.unusual(tf.gather(files, index), headers.row(index), self.max_pixels)
        if self.shorter_side:
            is_strip = _is_strip(*tf.unstack(tf.shape(pixels)[:2], 2))
            words = f"is over {_LONGEST_ASPECT} times as long as it is broad, which is too thin to enlarge."
            complaint = tf.where(is_strip & tf.equal(complaint, ""), words, complaint)
            kept = tf.where(is_strip, 1, tf.shape(pixels))
            pixels = pixels[: kept[0], : kept[1]]
        if self.exif:
            pixels = exif.turn_upright(pixels, tf.gather(orientations, index))
        return self._finish(pixels), complaint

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

    def _finish(self, pixels: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(self._normalize(self.resize(pixels)), self._shape)

    def _finish_quickly(self, pixels: tf.Tensor) -> tf.Tensor:
        """The same. Where the two steps commute, the arithmetic is done on whichever picture is smaller."""
        assert self.size
        values = self.size[0] * self.size[1] * self.channels
        commutes = LOADERS[self.like].native and self.method == "bilinear" and self.fit != "pad"
        if not commutes or values < _WORTH_A_BRANCH:
            return self._finish(pixels)
        image = tf.cond(
            tf.size(pixels) < values, lambda: self.resize(self._normalize(pixels)), lambda: self._finish(pixels)
        )
        return tf.ensure_shape(image, self._shape)

    def _normalize(self, levels: tf.Tensor) -> tf.Tensor:
        return color.normalize(levels, self.scale, self.bgr, self.mean, self.std)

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


def _places(chosen: tf.Tensor) -> tf.Tensor:
    """The indexes at which a vector is true."""
    return tf.cast(tf.reshape(tf.where(chosen), [-1]), tf.int32)


def _is_strip(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    return tf.maximum(height, width) > _LONGEST_ASPECT * tf.minimum(height, width)


@functools.lru_cache(maxsize=64)
def _large_part(pipeline: Pipeline) -> Traced:
    """The function that holds the readers of every format."""
    if pipeline.size:
        return Traced(pipeline._read_others, binary.FILES, _PLACES)
    return Traced(pipeline._decode_any_size, binary.FILES)


@functools.lru_cache(maxsize=64)
def _traced(pipeline: Pipeline, calls_back: bool) -> Callable[[tf.Tensor], Any]:
    large_part = call_back.CalledBack(_large_part(pipeline)) if calls_back else _large_part(pipeline)

    def decode_images(files: tf.Tensor) -> Any:
        with tf.device("/CPU:0"):  # The decoders run nowhere else, and the small steps between them should not move.
            if pipeline.size:
                return pipeline._decode_all(files, large_part)
            return large_part.only_if(True, files)  # A plain call would be inlined, and then optimized.

    return LargeFunction(decode_images, binary.FILES)
