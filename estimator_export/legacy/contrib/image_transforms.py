"""tf.contrib.image's projective transforms.

A transform is the first eight numbers of a 3x3 matrix whose last is 1. It takes an output pixel's (x, y, 1) to the
place in the input that the pixel is read from.
"""

import functools

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike
from estimator_export.errors import ConfigTypeError


def transform(
    images: TensorLike,
    transforms: TensorLike,
    interpolation: str = "NEAREST",
    output_shape: TensorLike | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Applies one transform to all images, or one to each. What lies outside an image is 0."""
    with tf.name_scope(name or "transform"):
        images = tf.convert_to_tensor(images)
        batch = _as_batch(images)
        size = tf.shape(batch)[1:3] if output_shape is None else output_shape
        result = tf.raw_ops.ImageProjectiveTransformV2(
            images=batch, transforms=_rows(transforms, 8), output_shape=size, interpolation=interpolation.upper()
        )
        if output_shape is None:
            result.set_shape(batch.shape)
        if images.shape.rank == 2:
            return result[0, :, :, 0]
        return result[0] if images.shape.rank == 3 else result


def rotate(
    images: TensorLike, angles: TensorLike, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Turns images counterclockwise about their centers. The angles are in radians."""
    with tf.name_scope(name or "rotate"):
        size = tf.cast(tf.shape(_as_batch(tf.convert_to_tensor(images))), tf.float32)
        return transform(images, angles_to_projective_transforms(angles, size[1], size[2]), interpolation)


def translate(
    images: TensorLike, translations: TensorLike, interpolation: str = "NEAREST", name: str | None = None
) -> tf.Tensor:
    """Moves images to the right and down, by `[dx, dy]` pixels."""
    with tf.name_scope(name or "translate"):
        return transform(images, translations_to_projective_transforms(translations), interpolation)


def angles_to_projective_transforms(
    angles: TensorLike, image_height: TensorLike, image_width: TensorLike, name: str | None = None
) -> tf.Tensor:
    """The transforms that `rotate` applies."""
    with tf.name_scope(name or "angles_to_projective_transforms"):
        angles = _rows(angles, 1)[:, 0]
        cos, sin, zero = tf.cos(angles), tf.sin(angles), tf.zeros_like(angles)
        center_x, center_y = (image_width - 1) / 2, (image_height - 1) / 2
        shift_x = center_x - (cos * center_x - sin * center_y)
        shift_y = center_y - (sin * center_x + cos * center_y)
        return tf.stack([cos, -sin, shift_x, sin, cos, shift_y, zero, zero], axis=1)


def translations_to_projective_transforms(translations: TensorLike, name: str | None = None) -> tf.Tensor:
    """The transforms that `translate` applies."""
    with tf.name_scope(name or "translations_to_projective_transforms"):
        dx, dy = tf.unstack(_rows(translations, 2), axis=1)
        one, zero = tf.ones_like(dx), tf.zeros_like(dx)
        return tf.stack([one, zero, -dx, zero, one, -dy, zero, zero], axis=1)


def compose_transforms(*transforms: TensorLike) -> tf.Tensor:
    """One transform with the effect of applying these in turn."""
    return matrices_to_flat_transforms(functools.reduce(tf.matmul, map(flat_transforms_to_matrices, transforms)))


def flat_transforms_to_matrices(transforms: TensorLike) -> tf.Tensor:
    """The matrices of some transforms."""
    return tf.reshape(tf.pad(_rows(transforms, 8), [[0, 0], [0, 1]], constant_values=1), [-1, 3, 3])


def matrices_to_flat_transforms(transform_matrices: TensorLike) -> tf.Tensor:
    """The transforms of some matrices."""
    flat = tf.reshape(transform_matrices, [-1, 9])
    return flat[:, :8] / flat[:, 8:]


def _rows(values: TensorLike, width: int) -> tf.Tensor:
    values = tf.convert_to_tensor(values, tf.float32)
    if width > 1 and not values.shape[-1:].is_compatible_with([width]):
        raise ConfigTypeError(f"Expected {width} numbers, or rows of {width}, got shape {values.shape}.")
    return tf.reshape(values, [-1, width])


def _as_batch(images: tf.Tensor) -> tf.Tensor:
    if images.shape.rank not in (2, 3, 4):
        raise ConfigTypeError(f"Images must have a known rank of 2 (HW), 3 (HWC) or 4 (NHWC), got {images.shape}.")
    if images.shape.rank == 2:
        return images[None, :, :, None]
    return images[None] if images.shape.rank == 3 else images
