"""The graph function behind `Image.decode`: a vector of files to a batch of float32 pixels."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import binary, color, exif
from estimator_export.inputs.image.decoder import Decoder, screen
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.large_function import LargeFunction
from estimator_export.inputs.tracing import Traced

_AT_ONCE = 10  # ordinary images


@dataclasses.dataclass(frozen=True)
class Pipeline:
    """An `Image`'s options, with nothing left to follow `like`."""

    size: tuple[int, int]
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

    def __call__(self, files: tf.Tensor) -> tf.Tensor:
        # The assertion is made here, in the caller's graph. One that fails inside a called function cancels the
        # caller's loops, and "Loop execution was cancelled" then sometimes takes the place of its message.
        images, index, complaint = _traced(self)(files)
        check = refusal.refuse_if(tf.not_equal(complaint, ""), index, f"{self.field} ", complaint)
        return refusal.after([check], images)

    @property
    def _decoder(self) -> Decoder:
        loader = LOADERS[self.like]
        gray = loader.gray if self.channels == 1 else None
        return Decoder(gray, loader.native, needed_side=max(self.size) if self.fast else None)

    def _decode_all(self, files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Gives the images, or the index of the first bad file and the complaint about it."""
        is_ordinary, headers = screen(files, self.max_pixels)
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
            return done + 1, images.write(index, self._finish(pixels, orientation))

        count = tf.where(tf.equal(complaint, ""), tf.size(ordinary), 0)
        images = self._empty_batch(tf.size(files)).scatter(unusual, unusual_images)
        _, images = tf.while_loop(
            lambda *_: True, step, (0, images), parallel_iterations=_AT_ONCE, maximum_iterations=count
        )
        return images.stack(), culprit, complaint

    def _decode_unusual(self, files: tf.Tensor, indexes: tf.Tensor, *headers: tf.Tensor) -> Any:
        """Decodes the files at `indexes` one by one, up to the first bad one. Also gives its index and complaint."""

        def step(done: tf.Tensor, images: tf.TensorArray, *_: tf.Tensor) -> Any:
            index = tf.gather(indexes, done)
            file = tf.gather(files, index)
            header = binary.Header(*headers).row(index)
            pixels, exif_at, complaint = self._decoder.unusual(file, header, self.max_pixels)
            # As above, the call waits for the decoder.
            read = LOADERS[self.like].orientation
            orientation = exif.orientation_of_one(file, refusal.after([pixels], exif_at), read) if self.exif else None
            return done + 1, images.write(done, self._finish(pixels, orientation)), index, complaint

        _, images, index, complaint = tf.while_loop(
            lambda done, _, __, complaint: (done < tf.size(indexes)) & tf.equal(complaint, ""),
            step,
            (0, self._empty_batch(tf.size(indexes)), 0, ""),
            parallel_iterations=1,
        )
        return images.stack(), index, complaint

    def _empty_batch(self, count: tf.Tensor) -> tf.TensorArray:
        return tf.TensorArray(tf.float32, count, element_shape=[*self.size, self.channels])

    def _finish(self, pixels: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
        if self.exif:
            pixels = exif.turn_upright(pixels, orientation)
        normalize = functools.partial(color.normalize, scale=self.scale, bgr=self.bgr)
        if LOADERS[self.like].native and self.method == "bilinear" and self.fit != "pad":
            # The two steps commute here, so the arithmetic is done on whichever picture is smaller.
            small = tf.size(pixels) < self.size[0] * self.size[1] * self.channels
            image = tf.cond(small, lambda: self.resize(normalize(pixels)), lambda: normalize(self.resize(pixels)))
        else:
            image = normalize(self.resize(pixels))
        return tf.ensure_shape(image, [*self.size, self.channels])

    def resize(self, pixels: tf.Tensor) -> tf.Tensor:
        """Brings one decoded image to `size`, with its levels still from 0 to 255."""
        loader = LOADERS[self.like]
        resize = functools.partial(loader.resizers[self.method], **({"corners": True} if self.align_corners else {}))
        if self.fit == "pad":
            inner, offset = loader.placement(pixels, self.size)
            margins = tf.stack([offset, self.size - inner - offset], 1)
            return tf.pad(resize(pixels, inner, None), tf.pad(margins, [[0, 1], [0, 0]]))
        return resize(pixels, tf.constant(self.size), loader.crop(pixels, self.size) if self.fit == "crop" else None)


@functools.lru_cache(maxsize=64)
def _traced(pipeline: Pipeline) -> Callable[[tf.Tensor], Any]:
    def decode_images(files: tf.Tensor) -> Any:
        with tf.device("/CPU:0"):  # The decoders run nowhere else, and the small steps between them should not move.
            return pipeline._decode_all(files)

    return LargeFunction(decode_images, binary.FILES)
