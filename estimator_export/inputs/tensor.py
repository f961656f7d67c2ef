"""`Tensor`: a plain JSON value."""

import dataclasses
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import sample_requests
from estimator_export._base.wire.dtypes import is_whole_number
from estimator_export.errors import ConfigError
from estimator_export.inputs.base import Input, check_field


@dataclasses.dataclass(frozen=True)
class Tensor(Input):
    """A number, a string, a boolean, or nested lists of them, given to the model as it is.

    Args:
        shape: The shape of one instance's value, without the batch axis. `None` leaves an axis open.
        dtype: A TensorFlow or NumPy dtype, or its name.
        field: The request's key. It defaults to the feature's name.
        default: Makes the field optional. One number fills the whole shape.

    Examples:
        >>> inputs = {"position": ee.Tensor((2,)), "seats": ee.Tensor((), "int64", default=4)}
        >>> request = ee.to_tf_function(ee.build_serving_input_fn(inputs))
        >>> request(position=tf.constant([[51.5, -0.1]]))["seats"].numpy().tolist()
        [4]
    """

    shape: Any = ()
    dtype: Any = "float32"
    _: dataclasses.KW_ONLY
    field: str | None = None
    default: Any = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", _checked_shape(self.shape))
        object.__setattr__(self, "dtype", _checked_dtype(self.dtype))
        if self.field is not None:
            check_field(self.field, "Tensor")
        _ = self.default_value

    @property
    def request_spec(self) -> tf.TensorSpec:
        return tf.TensorSpec(self.shape, self.dtype)

    @property
    def default_value(self) -> np.ndarray | None:
        if self.default is None:
            return None
        value = _without_loss(self.default, self.dtype)
        if value is None:
            raise ConfigError(f"Tensor: default {self.default!r} is not a value of dtype {self.dtype.name}.")
        if value.ndim == 0 and None not in self.shape:
            return np.full(self.shape, value, value.dtype)
        if not tf.TensorShape(self.shape).is_compatible_with(value.shape):
            raise ConfigError(f"Tensor: default must have shape {self.shape}, got shape {value.shape}.")
        return value

    def to_feature(self, batch: tf.Tensor) -> tf.Tensor:
        return batch

    def sample(self, count: int) -> np.ndarray:
        shape = sample_requests.closed(self.shape)
        rows = [
            sample_requests.varied(self.field or "sample", self.dtype.name, shape, row).ravel() for row in range(count)
        ]
        return np.array(rows, self.dtype.as_numpy_dtype).reshape(count, *shape)


def _checked_shape(shape: object) -> tuple[int | None, ...]:
    lengths = [shape] if is_whole_number(shape) else shape
    if isinstance(lengths, tf.TensorShape) and lengths.rank is not None:
        lengths = lengths.as_list()
    if not isinstance(lengths, list | tuple) or not all(n is None or (is_whole_number(n) and n >= -1) for n in lengths):
        raise ConfigError(
            f"Tensor: shape must list one instance's axes, such as (), (3,) or (None, 2), got {shape!r}. "
            "The dtype comes second: Tensor((), 'int64')."
        )
    return tuple(None if length in (None, -1) else int(length) for length in lengths)


def _checked_dtype(dtype: tf.DType) -> tf.DType:
    try:
        known = tf.as_dtype({str: tf.string, bytes: tf.string, "str": tf.string}.get(dtype, dtype))
    except TypeError:
        known = None
    if known is None or not (known.is_floating or known.is_integer or known in (tf.bool, tf.string)):
        raise ConfigError(f"Tensor: dtype must be a float, integer, bool or string type, got {dtype!r}.")
    return known


def _without_loss(default: object, dtype: tf.DType) -> np.ndarray | None:
    """`default` as an array of `dtype`, or `None` if that would change its kind or, for an integer, its value."""
    try:
        given = np.asarray(default, object if dtype == tf.string else None)
        if dtype == tf.string:
            return np.array([tf.compat.as_bytes(text) for text in given.flat], object).reshape(given.shape)
    except (TypeError, ValueError):
        return None
    if given.size and given.dtype.kind not in ("b" if dtype == tf.bool else "iuf"):
        return None
    with np.errstate(invalid="ignore"):
        value = given.astype(dtype.as_numpy_dtype)
    return value if dtype.is_floating or np.array_equal(value, given) else None
