"""The graph function behind `Image.decode`: a vector of files to a batch of float32 pixels."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.inputs import refusal
from estimator_export.inputs.image import bands, binary, color, exif
from estimator_export.inputs.image.decoder import Decoder, screen
from estimator_export.inputs.image.loaders import LOADERS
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

    def _decode_all(self, files: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Gives the images, or the index of the first bad file and the complaint about it."""
        loader = LOADERS[self.like]
        decoder = Decoder(loader.gray if self.channels == 1 else None, loader.native, self.fast)
        needed_side, max_pixels = (tf.constant(number, tf.int64) for number in (max(self.size), self.max_pixels))
        is_ordinary, headers = screen(files, self.max_pixels)
        unusual, ordinary = tf.dynamic_partition(tf.range(tf.size(files)), tf.cast(is_ordinary, tf.int32), 2)
        sides, in_bands = tf.stack([headers.height, headers.width], 1), bands.pay(headers)
        orientations = exif.orientation(files, headers.exif_at) if self.exif else None

        def decode_unusual(done: tf.Tensor, _: tf.Tensor, images: tf.TensorArray) -> Any:
            index = tf.gather(unusual, done)
            pixels, orientation, complaint = decoder.unusual(tf.gather(files, index), max_pixels, needed_side)
            finish = Traced(self._finish, *map(tf.TensorSpec.from_tensor, (pixels, orientation)))
            return done + 1, complaint, images.write(index, finish(pixels, orientation))

        def decode_ordinary(done: tf.Tensor, images: tf.TensorArray) -> Any:
            index = tf.gather(ordinary, done)
            pixels = decoder.ordinary(tf.gather(files, index), tf.gather(sides, index), needed_side, in_bands)
            orientation = tf.gather(orientations, index) if self.exif else None
            return done + 1, images.write(index, self._finish(pixels, orientation))

        done, complaint, images = tf.while_loop(
            lambda done, complaint, _: (done < tf.size(unusual)) & tf.equal(complaint, ""),
            decode_unusual,
            (0, "", tf.TensorArray(tf.float32, tf.size(files), element_shape=[*self.size, self.channels])),
            parallel_iterations=1,
        )
        count = tf.where(tf.equal(complaint, ""), tf.size(ordinary), 0)
        _, images = tf.while_loop(
            lambda done, _: done < count, decode_ordinary, (0, images), parallel_iterations=_AT_ONCE
        )
        return images.stack(), tf.gather(tf.pad(unusual, [[1, 0]]), done), complaint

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

    return Traced(decode_images, binary.FILES)
