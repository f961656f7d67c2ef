"""Applies a user's function of one instance to a whole batch."""

from collections.abc import Callable

import tensorflow as tf

from estimator_export._base.graph.building.loops import map_rows
from estimator_export.errors import ConfigError
from estimator_export.inputs import advice, refusal


def map_instances(function: Callable[[tf.Tensor], object], batch: tf.Tensor, option: str, field: object) -> tf.Tensor:
    """Gives `function`'s results, of any dtype, stacked. `option` and `field` name it in errors."""

    @tf.function
    def of_one_instance(value: tf.Tensor) -> tf.Tensor:
        return function(value)

    traced = of_one_instance.get_concrete_function(tf.TensorSpec(batch.shape[1:], batch.dtype))
    result = traced.structured_outputs
    if not isinstance(result, tf.Tensor):
        raise ConfigError(
            f"The {option} function of {field!r} must return one dense tensor, got {advice.kind(result)}."
        )
    if result.shape.is_fully_defined():
        return map_rows(traced, batch, tf.TensorSpec(result.shape, result.dtype))
    if result.shape.rank is None:
        raise ConfigError(
            f"The {option} function of {field!r} returns a tensor of unknown rank. End it with tf.ensure_shape."
        )
    return _map_open_shapes(traced, batch, result, field)


def _map_open_shapes(
    function: Callable[[tf.Tensor], object], batch: tf.Tensor, result: tf.Tensor, field: object
) -> tf.Tensor:
    """As `tf.map_fn`, but it names an instance whose shape differs, and takes an empty batch."""

    def flattened(value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        one = function(value)
        return tf.reshape(one, [-1]), tf.shape(one)

    specs = (tf.RaggedTensorSpec([None], result.dtype, ragged_rank=0), tf.TensorSpec([result.shape.rank], tf.int32))
    values, shapes = map_rows(flattened, batch, specs)
    names = tf.strings.reduce_join(tf.as_string(shapes), axis=1, separator="x")
    values = refusal.after([refusal.refuse_unequal(names, f"{field} decodes to shape ")], values.flat_values)
    shape = tf.concat([shapes, [[length or 0 for length in result.shape.as_list()]]], 0)[0]
    stacked = tf.reshape(values, tf.concat([tf.shape(batch)[:1], shape], 0))
    return tf.ensure_shape(stacked, batch.shape[:1].concatenate(result.shape))
