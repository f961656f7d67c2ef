"""`Image`: an encoded image, described once for training and serving."""

import dataclasses
import json
import math
import zlib
from collections.abc import Callable, Collection
from numbers import Real
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.checks import sample_images
from estimator_export._base.graph import pixels
from estimator_export._base.wire.dtypes import is_whole_number
from estimator_export.errors import ConfigError
from estimator_export.inputs.base import Input, check_field
from estimator_export.inputs.image import color
from estimator_export.inputs.image.decoder import MAX_SIDE
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.image.pipeline import Pipeline
from estimator_export.inputs.mapping import map_instances

FITS = ("stretch", "crop", "pad")

_SAMPLE_SIZE = (48, 64)
_OWN_SAMPLE_SIZE = (96, 128)  # For a model that gets it as it is.


class _Default(str):
    """An option's value where the user gave none."""

    __slots__ = ()


_DEFAULT_SCALE = _Default("0..1")


@dataclasses.dataclass(frozen=True)
class Image(Input):
    """A JPEG, PNG, GIF, BMP or WebP file, decoded inside the graph to float32 `[height, width, channels]`.

    Args:
        size: The model's `(height, width)`. `None` keeps each file's size; one batch must then have one size.
        channels: 3 for color or 1 for gray, whatever the file holds.
        field: The request's key.
        scale: `"0..1"`, `"0..255"`, `"-1..1"`, or Keras's `"caffe"` (always BGR) and `"torch"`. It must be given
            for a model that scales its pixels itself.
        like: The training loader to reproduce: `"tf"`, `"tf1"`, `"keras"` (`load_img`), `"pillow"`, `"pillow12"`
            (Pillow before 13) or `"opencv"`.
            `None` gives TensorFlow's pixels, turned upright.
        method: The interpolation, among those that the loader has. `None` follows `like`.
        exif: Whether to turn photos upright by their EXIF tag. `None` follows `like`.
        channel_order: `"rgb"` or `"bgr"`. `None` follows `like`.
        fit: For another aspect ratio: `"stretch"`, `"crop"` the center, or `"pad"` with black.
        shorter_side: Resizes so that the shorter side has this length, and then cuts `size` out of the center.
        mean: Subtracted after `scale`: a number, or one for each channel in the model's order.
        std: Divided by after `mean`, in the same form.
        align_corners: The argument of TensorFlow 1's resize functions, for `like="tf1"`.
        max_pixels: A larger image is refused before it is decoded.
        fast: Decodes a large JPEG at a half, a quarter or an eighth of its size, which changes the pixels.
        then: Your own last step on one image, such as a transpose.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"photo": ee.Image((32, 32), scale="0..255")})
        >>> folder = ee.export_model(lambda photo: {"peak": tf.reduce_max(photo, [1, 2, 3])}, "out", serving_input_fn)
        >>> white = tf.io.encode_png(tf.constant(255, tf.uint8, (48, 64, 3))).numpy()
        >>> ee.local_predict(folder, [{"image_bytes": white}])
        {'predictions': [{'peak': 255.0}]}
    """

    size: tuple[int, int] | None
    channels: int = 3
    _: dataclasses.KW_ONLY
    field: str = "image_bytes"
    scale: str = _DEFAULT_SCALE
    like: str | None = None
    method: str | None = None
    exif: bool | None = None
    channel_order: str | None = None
    fit: str = "stretch"
    shorter_side: int | None = None
    mean: Any = None
    std: Any = None
    align_corners: bool = False
    max_pixels: int = 120_000_000
    fast: bool = False
    then: Callable[[tf.Tensor], Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", None if self.size is None else _checked_size(self.size))
        check_field(self.field, "Image")
        self._check_choice("channels", (1, 3))
        self._check_choice("scale", color.SCALES)
        self._check_choice("like", LOADERS)
        self._check_choice("method", [None, *LOADERS[self.like].resizers], f" with like={self.like!r}")
        self._check_choice("exif", (None, True, False))
        self._check_choice("fit", FITS)
        self._check_choice("fast", (True, False))
        self._check_choice(
            "align_corners", (True, False) if self.like == "tf1" else (False,), f" with like={self.like!r}"
        )
        self._check_choice("channel_order", (None, "rgb", "bgr"))
        if self.scale == "caffe":
            self._check_choice("channel_order", (None, "bgr"), " with scale='caffe', which always gives BGR")
        if self.scale in ("caffe", "torch"):
            self._check_choice("channels", (3,), f" with scale={self.scale!r}, which has a mean for each color")
        self._check_framing()
        object.__setattr__(self, "mean", _per_channel("mean", self.mean, self.channels))
        object.__setattr__(self, "std", _per_channel("std", self.std, self.channels))
        if self.std is not None and np.min(self.std) <= 0:
            raise ConfigError(f"Image: std must be positive, got {self.std!r}.")
        if not (is_whole_number(self.max_pixels) and 0 < self.max_pixels < 2**62):
            raise ConfigError(f"Image: max_pixels must be a positive integer, got {self.max_pixels!r}.")
        if self.then is not None and not callable(self.then):
            raise ConfigError(f"Image: then must be a function of one image, got {self.then!r}.")

    def decode(self, strings: object) -> tf.Tensor:
        """Turns the contents of one file, or of a vector of files, into the pixels that serving gives the model.

        It works eagerly, in a graph and in `tf.data`, where mapping it over batches is faster than over single files.

        Args:
            strings: The bytes of a file, as `tf.io.read_file` gives them, or a vector of such.

        Returns:
            Float32 `[height, width, channels]`, with a batch axis in front for a vector, after `then` if there is one.

        Examples:
            >>> png = tf.io.encode_png(tf.zeros((48, 64, 3), tf.uint8))
            >>> ee.Image((32, 32), channels=1).decode([png, png]).shape
            TensorShape([2, 32, 32, 1])
        """
        strings, images = _decoded(self, strings)
        if self.then is not None:
            images = map_instances(self.then, images, "then", self.field)
        return _shaped_like(strings, images)

    def to_feature(self, batch: tf.Tensor) -> tf.Tensor:
        return self.decode(batch)

    def sample(self, count: int) -> np.ndarray:
        """PNG files of smooth random colors."""
        size = _SAMPLE_SIZE if self.size else _OWN_SAMPLE_SIZE
        size = size if np.prod(size) <= self.max_pixels else (1, 1)
        random = np.random.default_rng(zlib.crc32(self.field.encode()))
        return np.array([sample_images.png(sample_images.patches(random, size)) for _ in range(count)], object)

    def _check_framing(self) -> None:
        if self.shorter_side is not None:
            least = max(self.size or (1,))
            if not (is_whole_number(self.shorter_side) and least <= self.shorter_side <= MAX_SIDE):
                raise ConfigError(
                    f"Image: shorter_side must be an integer from {least} to {MAX_SIDE}, so that size fits into the "
                    f"resized image, got {self.shorter_side!r}."
                )
            self._check_choice("fit", ("stretch", "crop") if self.size else ("stretch",), " with shorter_side")
        elif self.size is None:
            self._check_choice("fit", ("stretch",), " with size=None")
            self._check_choice("fast", (False,), " with size=None, which keeps every pixel")

    def _check_choice(self, option: str, choices: Collection[object], context: str = "") -> None:
        value = getattr(self, option)
        if value not in list(choices):
            *others, last = map(repr, choices)
            allowed = f"{', '.join(others)} or {last}" if others else last
            raise ConfigError(f"Image: {option} must be {allowed}{context}, got {value!r}.")


def pipeline_of(image: Image) -> Pipeline:
    """An `Image`'s steps, with the options that follow `like` filled in."""
    loader = LOADERS[image.like]
    order = "bgr" if image.scale == "caffe" else image.channel_order or loader.channel_order
    return Pipeline(
        size=image.size,
        channels=int(image.channels),
        field=image.field,
        scale=str(image.scale),
        like=image.like,
        method=image.method or loader.method,
        exif=loader.exif if image.exif is None else image.exif,
        bgr=order == "bgr" and image.channels == 3,
        fit=image.fit,
        align_corners=image.align_corners,
        max_pixels=int(image.max_pixels),
        fast=image.fast,
        shorter_side=image.shorter_side and int(image.shorter_side),
        mean=image.mean,
        std=image.std,
    )


def decode_part(image: Image, files: tf.Tensor, first_index: tf.Tensor) -> tf.Tensor:
    """As `Image.decode`, for the files of a request from one index on. A refusal names the index in the request."""
    images = _described(image, pipeline_of(image)(files, first_index))
    if image.then is not None:
        images = map_instances(image.then, images, "then", image.field)
    return _shaped_like(files, images)


def _described(image: Image, decoded: tf.Tensor) -> tf.Tensor:
    """Stores the description on the node that gives the pixels, with which it goes into any export."""
    if tf.executing_eagerly():
        return decoded
    stated = {
        option.name: value
        for option in dataclasses.fields(image)
        if option.name != "then" and not isinstance(value := getattr(image, option.name), _Default)
    }
    stored = {"version": pixels.DESCRIPTION_VERSION, "options": stated, "has_then": image.then is not None}
    decoded = tf.identity(decoded, "pixels")
    tf_private.annotate(decoded.op, pixels.DESCRIPTION_ATTRIBUTE, json.dumps(stored, default=np.generic.item))
    return decoded


def _per_channel(option: str, value: object, channels: int) -> color.PerChannel | None:
    if value is None:
        return None
    numbers = np.asarray(value, object)
    are_numbers = all(
        isinstance(one, Real) and not isinstance(one, bool) and math.isfinite(one) for one in numbers.flat
    )
    if not are_numbers or numbers.shape not in ((), (1,), (channels,)):
        raise ConfigError(
            f"Image: {option} must be a number, or {channels} of them, one for each channel, got {value!r}."
        )
    return float(numbers.item()) if numbers.size == 1 else tuple(map(float, numbers))


def _checked_size(size: Any) -> tuple[int, ...]:
    sides = size.as_list() if isinstance(size, tf.TensorShape) and size.rank else size
    sides = sides.tolist() if isinstance(sides, np.ndarray) else sides
    if isinstance(sides, list | tuple) and len(sides) == 2 and all(is_whole_number(n) and n > 0 for n in sides):
        return tuple(int(side) for side in sides)
    raise ConfigError(
        f"Image: size must be (height, width), two positive integers, got {size!r}. Channels are the second argument."
    )


# AutoGraph has nothing to convert in the next two functions, and would take seconds to find that out.
@tf.autograph.experimental.do_not_convert
def _decoded(image: Image, strings: object) -> tuple[tf.Tensor, tf.Tensor]:
    """The files as a tensor, and their pixels as a flat batch."""
    try:
        strings = tf.convert_to_tensor(strings, tf.string)
    except (TypeError, ValueError):
        # TensorFlow's own message would quote the value.
        got = getattr(strings, "dtype", type(strings).__name__)
        raise ConfigError(
            f"Image.decode takes the bytes of image files, as tf.io.read_file gives, got {got}."
        ) from None
    return strings, _described(image, pipeline_of(image)(tf.reshape(strings, [-1])))


@tf.autograph.experimental.do_not_convert
def _shaped_like(strings: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    """Gives a flat batch the leading axes of the strings that it was made from."""
    if strings.shape.rank == 1:
        return tf.ensure_shape(batch, strings.shape.concatenate(batch.shape[1:]))
    shaped = tf.reshape(batch, tf.concat([tf.shape(strings), tf.shape(batch)[1:]], 0))
    return tf.ensure_shape(shaped, strings.shape.concatenate(batch.shape[1:]))
