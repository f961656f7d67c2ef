"""tf.contrib.crf: a linear-chain conditional random field.

Scores are `[batch, time, tags]`, and `transition_params[i, j]` is the score of tag `j` coming after tag `i`.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from estimator_export._base.tensor_types import TensorLike

v1 = tf.compat.v1


def crf_log_likelihood(
    inputs: TensorLike,
    tag_indices: TensorLike,
    sequence_lengths: TensorLike,
    transition_params: TensorLike | None = None,
) -> tuple[tf.Tensor, TensorLike]:
    """The log-probability of each row of tags, and the transitions, which are a new variable unless given."""
    inputs = tf.convert_to_tensor(inputs)
    if transition_params is None:
        transition_params = v1.get_variable("transitions", [inputs.shape[2], inputs.shape[2]])
    score = crf_sequence_score(inputs, tag_indices, sequence_lengths, transition_params)
    return score - crf_log_norm(inputs, sequence_lengths, transition_params), transition_params


def crf_sequence_score(
    inputs: TensorLike, tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """The score of each row of tags, before normalisation."""
    own = crf_unary_score(tag_indices, sequence_lengths, inputs)
    return own + crf_binary_score(tag_indices, sequence_lengths, transition_params)


def crf_unary_score(tag_indices: TensorLike, sequence_lengths: TensorLike, inputs: TensorLike) -> tf.Tensor:
    """The part of a row's score that comes from its tags one by one."""
    tags, present = _without_padding(tag_indices, sequence_lengths)
    return _sum_where(present, tf.gather_nd(inputs, tags[:, :, None], batch_dims=2))


def crf_binary_score(tag_indices: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike) -> tf.Tensor:
    """The part of a row's score that comes from pairs of neighbours."""
    tags, present = _without_padding(tag_indices, sequence_lengths)
    pairs = tf.stack([tags[:, :-1], tags[:, 1:]], axis=2)
    return _sum_where(present[:, 1:], tf.gather_nd(transition_params, pairs))


def crf_multitag_sequence_score(
    inputs: TensorLike, tag_bitmap: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike
) -> tf.Tensor:
    """Like `crf_log_norm`, over only the paths that `tag_bitmap` allows."""
    return crf_log_norm(tf.where(tag_bitmap, inputs, -np.inf), sequence_lengths, transition_params)


def crf_log_norm(inputs: TensorLike, sequence_lengths: TensorLike, transition_params: TensorLike) -> tf.Tensor:
    """The log of the summed exponentials of all paths' scores. It is 0 for an empty row."""
    scores, moves = _by_time(inputs, sequence_lengths)
    transitions = tf.convert_to_tensor(transition_params, scores.dtype)

    def advance(totals: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        score, moving = step
        extended = score + tf.reduce_logsumexp(totals[:, :, None] + transitions, axis=1)
        return tf.ensure_shape(tf.where(moving, extended, totals), totals.shape)

    norm = tf.reduce_logsumexp(tf.foldl(advance, (scores, moves), scores[0]), axis=1)
    return tf.where(tf.greater(sequence_lengths, 0), norm, tf.zeros_like(norm))


def crf_decode(
    potentials: TensorLike, transition_params: TensorLike, sequence_length: TensorLike
) -> tuple[tf.Tensor, tf.Tensor]:
    """The best tags of each row, padded with 0, and their score. An empty row counts as one of length 1."""
    lengths = tf.maximum(tf.cast(sequence_length, tf.int32), 1)
    steps = tf.shape(potentials)[1]
    fits = v1.assert_less_equal(lengths, steps, message="crf_decode: a sequence_length is longer than the potentials.")
    with tf.control_dependencies([fits]):
        scores, moves = _by_time(potentials, lengths)
    transitions = tf.convert_to_tensor(transition_params, scores.dtype)
    same_tag = tf.zeros_like(scores[0], tf.int32) + tf.range(tf.shape(scores)[2])

    def advance(state: tuple[tf.Tensor, tf.Tensor], step: tuple[tf.Tensor, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor]:
        best, (score, moving) = state[0], step
        paths = best[:, :, None] + transitions
        new_best = tf.where(moving, score + tf.reduce_max(paths, axis=1), best)
        came_from = tf.where(moving, tf.argmax(paths, axis=1, output_type=tf.int32), same_tag)
        return tf.ensure_shape(new_best, best.shape), tf.ensure_shape(came_from, same_tag.shape)

    def step_back(tags: tf.Tensor, came_from: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(tf.gather_nd(came_from, tags[:, None], batch_dims=1), tags.shape)

    bests, origins = tf.scan(advance, (scores, moves), (scores[0], same_tag))
    last = tf.argmax(bests[-1], axis=1, output_type=tf.int32)
    earlier = tf.scan(step_back, origins, last, reverse=True)[1:]
    tags, _ = _without_padding(tf.transpose(tf.concat([earlier, last[None]], axis=0)), lengths)
    return tags, tf.reduce_max(bests[-1], axis=1)


def viterbi_decode(score: ArrayLike, transition_params: TensorLike) -> tuple[list[np.integer], np.floating]:
    """`crf_decode` in NumPy, for one `[time, tags]` array."""
    best, *rest = np.asarray(score)
    origins = []
    for row in rest:
        paths = best[:, None] + transition_params
        origins.append(paths.argmax(axis=0))
        best = (row + paths.max(axis=0)).astype(best.dtype)
    tags = [best.argmax()]
    for came_from in reversed(origins):
        tags.append(came_from[tags[-1]])
    return tags[::-1], best.max()


def _by_time(inputs: TensorLike, lengths: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    """The scores with time first, and for each step which rows make a transition into it."""
    scores = tf.transpose(inputs, [1, 0, 2])
    times = tf.range(tf.shape(scores)[0])[:, None]
    moves = (times > 0) & (times < tf.cast(lengths, tf.int32))
    return scores, moves[:, :, None]


def _without_padding(tags: TensorLike, lengths: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
    """The tags with 0 past each row's end, and which places are before it."""
    tags = tf.cast(tags, tf.int32)
    present = tf.sequence_mask(lengths, tf.shape(tags)[1])
    return tf.where(present, tags, 0), present


def _sum_where(present: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.where(present, scores, tf.zeros_like(scores)), axis=1)
