"""Tensors with an axis of beams: repeating a batch, and following each beam back through its parents."""

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.seq2seq.tensors import Nested


def tile_batch(t: Nested, multiplier: TensorLike, name: str | None = None) -> Nested:
    """Each tensor with every row repeated `multiplier` times in a row."""

    def repeated(value: TensorLike) -> tf.Tensor:
        tensor = tf.convert_to_tensor(value)
        if not tensor.shape.rank:
            raise ConfigError(f"tile_batch needs tensors of a known rank of 1 or more, got the shape {tensor.shape}.")
        result = tf.gather(tensor, tf.range(tf.shape(tensor)[0] * multiplier) // multiplier)
        rows = tf.compat.dimension_value(tensor.shape[0])
        times = tf.get_static_value(multiplier)
        total = None if rows is None or times is None else rows * int(times)
        result.set_shape(tf.TensorShape([total]).concatenate(tensor.shape[1:]))
        return result

    with tf.compat.v1.name_scope(name, "tile_batch"):
        return tf.nest.map_structure(repeated, t)


def gather_tree(
    step_ids: TensorLike,
    parent_ids: TensorLike,
    max_sequence_lengths: TensorLike,
    end_token: TensorLike,
    name: str | None = None,
) -> tf.Tensor:
    """The ids along each last beam's path, as `[time, batch, beam]`. After its end, a path holds `end_token`."""
    with tf.compat.v1.name_scope(name, "GatherTree"):
        step_ids = tf.convert_to_tensor(step_ids)
        end_token = tf.cast(end_token, step_ids.dtype)
        is_searched = _steps_within(max_sequence_lengths, step_ids)[..., tf.newaxis]
        ids = tf.gather(step_ids, _ancestors(tf.convert_to_tensor(parent_ids), is_searched), batch_dims=2)
        earlier_ends = tf.cumsum(tf.cast(tf.equal(ids, end_token), tf.int32), 0, exclusive=True)
        paths = tf.where(tf.logical_and(is_searched, tf.equal(earlier_ends, 0)), ids, end_token)
        paths.set_shape(step_ids.shape)
        return paths


def gather_tree_from_array(t: tf.Tensor, parent_ids: tf.Tensor, sequence_length: tf.Tensor) -> tf.Tensor:
    """Values for each step and beam, moved to the last beam whose path they are on. The shape stays."""
    is_searched = _steps_within(tf.reduce_max(sequence_length, 1), parent_ids)[..., tf.newaxis]
    own = tf.range(tf.shape(parent_ids)[2])
    sources = tf.where(_steps_within(sequence_length, parent_ids), _ancestors(parent_ids, is_searched), own)
    by_beam = tf.reshape(t, tf.concat([tf.shape(parent_ids), [-1]], 0))
    return tf.reshape(tf.gather(by_beam, sources, batch_dims=2), tf.shape(t))


def _steps_within(lengths: TensorLike, steps: tf.Tensor) -> tf.Tensor:
    """For each of the steps, and then for each length, whether the step is within it."""
    lengths = tf.cast(lengths, tf.int32)
    times = tf.range(tf.shape(steps)[0])
    return tf.reshape(times, tf.concat([[-1], tf.ones_like(tf.shape(lengths))], 0)) < lengths


def _ancestors(parent_ids: tf.Tensor, is_searched: tf.Tensor) -> tf.Tensor:
    """For each step and last beam, the beam in which its path was at that step."""
    own = tf.zeros_like(parent_ids, tf.int32) + tf.range(tf.shape(parent_ids)[2])
    parents = tf.where(is_searched, tf.cast(parent_ids, tf.int32), own)
    of_next_step = tf.concat([parents[1:], own[:1]], 0)

    def step_back(beams: tf.Tensor, links: tf.Tensor) -> tf.Tensor:
        earlier = tf.gather(links, beams, batch_dims=1)
        earlier.set_shape(beams.shape)
        return earlier

    return tf.scan(step_back, of_next_step, own[0], reverse=True)
