"""Records and text give numbers in a wide dtype. This takes them to the declared one without overflow."""

import tensorflow as tf

from estimator_export.inputs import refusal


def wide_dtype(dtype: tf.DType) -> tf.DType:
    """The dtype in which a value is read before `narrowed`."""
    return tf.int64 if dtype.is_integer or dtype == tf.bool else dtype


def narrowed(values: tf.Tensor, dtype: tf.DType, instances: tf.Tensor, field: object) -> tf.Tensor:
    """Casts a vector, refusing a number that `dtype` cannot hold. `instances` says whose each value is."""
    if values.dtype == dtype or (dtype.is_floating and dtype.size > values.dtype.size):
        return tf.cast(values, dtype)
    if dtype.is_floating:
        bad = tf.math.is_finite(values) & tf.math.is_inf(tf.cast(values, dtype))
        message = f"{field} is outside the range of {dtype.name}."
    else:
        lowest, highest = (0, 1) if dtype == tf.bool else (int(dtype.min), min(int(dtype.max), int(tf.int64.max)))
        bad = (values < lowest) | (values > highest)
        message = f"{field} is outside the range of {dtype.name}, {lowest} to {highest}."
    check = refusal.refuse_if(tf.reduce_any(bad), refusal.at(instances, refusal.first(bad)), message)
    return tf.cast(refusal.after([check], values), dtype)
