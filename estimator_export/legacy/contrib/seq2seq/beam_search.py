"""The decoder that keeps the best few continuations of each sequence."""

import collections
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, RNNCell, RNNState, TensorLike
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.seq2seq import beams, tensors
from estimator_export.legacy.contrib.seq2seq.attention_wrapper import AttentionWrapperState
from estimator_export.legacy.contrib.seq2seq.decoder import Decoder
from estimator_export.legacy.contrib.seq2seq.tensors import Embedding, Nested

_Part: TypeAlias = tf.Tensor | tf.TensorArray
"""One leaf of a cell's state."""


class BeamSearchDecoderState(
    collections.namedtuple(
        "BeamSearchDecoderState", "cell_state log_probs finished lengths accumulated_attention_probs"
    )
):
    """The state of a search. Its tensors start with the axes `[batch, beam]`."""


class BeamSearchDecoderOutput(collections.namedtuple("BeamSearchDecoderOutput", "scores predicted_ids parent_ids")):
    """For each beam at a step: its score, its new id, and the beam that it continues."""


class FinalBeamSearchDecoderOutput(
    collections.namedtuple("FinalBeamSearchDecoderOutput", "predicted_ids beam_search_decoder_output")
):
    """The ids along each beam, the best first; and what each step gave."""


class BeamSearchDecoder(Decoder):
    """A beam search, with the length and coverage penalties of Wu et al., 2016.

    `initial_state`, and the memory of any attention, must have gone through `tile_batch`.
    """

    def __init__(
        self,
        cell: RNNCell,
        embedding: Embedding,
        start_tokens: TensorLike,
        end_token: TensorLike,
        initial_state: RNNState,
        beam_width: int,
        output_layer: KerasLayer | None = None,
        length_penalty_weight: TensorLike = 0.0,
        coverage_penalty_weight: float = 0.0,
        reorder_tensor_arrays: bool = True,
    ) -> None:
        start_tokens = tensors.of_rank(start_tokens, (1,), "start_tokens", tf.int32)
        self._cell = cell
        self._output_layer = output_layer
        self._beam_width = beam_width
        self._length_penalty_weight = length_penalty_weight
        self._coverage_penalty_weight = coverage_penalty_weight
        self._reorder_tensor_arrays = reorder_tensor_arrays
        self._embedding_fn = tensors.embedding_function(embedding)
        self._end_token = tensors.of_rank(end_token, (0,), "end_token", tf.int32)
        self._batch_size = tf.size(start_tokens)
        self._start_tokens = tf.tile(start_tokens[:, tf.newaxis], [1, beam_width])
        self._start_inputs = self._embedding_fn(self._start_tokens)
        self._initial_cell_state = tf.nest.map_structure(self._split, initial_state, cell.state_size)
        # All beams start alike, so only the first takes part in the first step.
        self._finished = tf.tile([tf.range(beam_width) > 0], [self._batch_size, 1])

    @property
    def batch_size(self) -> TensorLike:
        return self._batch_size

    @property
    def tracks_own_finished(self) -> bool:
        return True  # Beams change places.

    @property
    def output_size(self) -> Nested:
        return BeamSearchDecoderOutput(*[tf.TensorShape([self._beam_width])] * 3)

    @property
    def output_dtype(self) -> Nested:
        return BeamSearchDecoderOutput(tf.nest.flatten(self._initial_cell_state)[0].dtype, tf.int32, tf.int32)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested, RNNState]:
        state = BeamSearchDecoderState(
            cell_state=self._initial_cell_state,
            log_probs=tf.cast(tf.where(self._finished, -np.inf, 0.0), self.output_dtype.scores),
            finished=self._finished,
            lengths=tf.zeros_like(self._finished, tf.int64),
            accumulated_attention_probs=_mean_alignments(self._initial_cell_state) if self._counts_coverage() else (),
        )
        return self._finished, self._start_inputs, state

    def step(
        self, time: tf.Tensor, inputs: Nested, state: Any, name: str | None = None
    ) -> tuple[Nested, RNNState, Nested, tf.Tensor]:
        with tf.compat.v1.name_scope(name, "BeamSearchDecoderStep"):
            outputs, cell_state = self._cell(*tf.nest.map_structure(self._merged, (inputs, state.cell_state)))
            logits = tf.nest.map_structure(self._split, outputs)
            if self._output_layer is not None:
                logits = self._output_layer(logits)
            cell_state = tf.nest.map_structure(self._split, cell_state, self._cell.state_size)
            output, following = self._best_continuations(logits, state._replace(cell_state=cell_state))
            # The table need not have a row for `end_token`.
            inputs = tf.cond(
                tf.reduce_all(following.finished),
                lambda: self._start_inputs,
                lambda: self._embedding_fn(output.predicted_ids),
            )
        return output, following, inputs, following.finished

    def finalize(self, outputs: Nested, final_state: Any, sequence_lengths: tf.Tensor) -> tuple[Nested, RNNState]:
        longest = tf.reduce_max(final_state.lengths, 1)
        ids = beams.gather_tree(outputs.predicted_ids, outputs.parent_ids, longest, self._end_token)
        if self._reorder_tensor_arrays:
            cell_state = tf.nest.map_structure(
                lambda part: self._in_beam_order(part, outputs.parent_ids, final_state.lengths), final_state.cell_state
            )
            final_state = final_state._replace(cell_state=cell_state)
        return FinalBeamSearchDecoderOutput(ids, outputs), final_state

    def _best_continuations(
        self, logits: tf.Tensor, state: BeamSearchDecoderState
    ) -> tuple[BeamSearchDecoderOutput, BeamSearchDecoderState]:
        """Scores every id after every beam, as `[batch, beam, id]`, and keeps the best of each sequence."""
        id_count = tensors.size_of(logits, -1)
        is_end = tf.equal(tf.range(id_count), self._end_token)
        is_over = state.finished[..., tf.newaxis]
        only_end = tf.where(is_end, tf.zeros([], logits.dtype), logits.dtype.min)
        log_probs = state.log_probs[..., tf.newaxis] + tf.where(is_over, only_end, tf.nn.log_softmax(logits))

        lengths = state.lengths[..., tf.newaxis] + tf.cast(~(is_over | is_end), tf.int64)
        scores = log_probs / tf.cast(self._length_penalty(lengths), log_probs.dtype)
        if self._counts_coverage():
            alignments = _mean_alignments(state.cell_state)
            coverage = state.accumulated_attention_probs + tf.where(is_over, tf.zeros_like(alignments), alignments)
            state = state._replace(accumulated_attention_probs=coverage)
            scores += self._coverage_penalty_weight * _log_coverage(coverage) * tf.cast(is_over, scores.dtype)

        best_scores, best = tf.math.top_k(tf.reshape(scores, [self._batch_size, -1]), self._beam_width)
        for tensor in (best_scores, best):
            tensor.set_shape(state.finished.shape)
        parents, ids = best // id_count, best % id_count
        state = tf.nest.map_structure(lambda part: _of_parents(part, parents), state)
        following = state._replace(
            log_probs=tf.gather(tf.reshape(log_probs, [self._batch_size, -1]), best, batch_dims=1),
            finished=state.finished | tf.equal(ids, self._end_token),
            lengths=state.lengths + tf.cast(~state.finished, tf.int64),
        )
        following.log_probs.set_shape(best.shape)
        return BeamSearchDecoderOutput(best_scores, ids, parents), following

    def _length_penalty(self, lengths: tf.Tensor) -> TensorLike:
        weight = tf.cast(self._length_penalty_weight, tf.float32)
        if tf.get_static_value(weight) == 0:
            return 1.0
        return (5.0 + tf.cast(lengths, tf.float32)) ** weight / 6.0**weight

    def _counts_coverage(self) -> bool:
        return tf.get_static_value(self._coverage_penalty_weight) != 0

    def _split(self, part: _Part, size: TensorLike | tf.TensorShape | None = None) -> _Part:
        """From `[batch * beam, ...]` to `[batch, beam, ...]`. `size` is what the cell says of the other axes."""
        if isinstance(part, tf.TensorArray) or part.shape.rank == 0:
            return part
        rows = tf.get_static_value(self._batch_size)
        given = tf.compat.dimension_value(part.shape[0])
        if rows is not None and given not in (None, rows * self._beam_width):
            raise ConfigError(
                f"A beam search of width {self._beam_width} over {rows} sequences needs a state of "
                f"{rows * self._beam_width} rows, got {given}. Pass the first state through tile_batch."
            )
        result = tf.reshape(part, tf.concat([[self._batch_size, self._beam_width], tf.shape(part)[1:]], 0))
        start = tf.TensorShape([rows, self._beam_width])
        result.set_shape(start.concatenate(part.shape[1:]))
        if not tf.is_tensor(size):
            result.set_shape(start.concatenate(tf.TensorShape(size)))
        return result

    def _merged(self, part: _Part) -> _Part:
        """From `[batch, beam, ...]` to `[batch * beam, ...]`."""
        if isinstance(part, tf.TensorArray) or part.shape.rank == 0:
            return part
        result = tf.reshape(part, tf.concat([[self._batch_size * self._beam_width], tf.shape(part)[2:]], 0))
        result.set_shape(tf.TensorShape([part.shape[:2].num_elements()]).concatenate(part.shape[2:]))
        return result

    def _in_beam_order(self, part: _Part, parent_ids: tf.Tensor, lengths: tf.Tensor) -> _Part:
        """A history in the state, such as that of the alignments, sorted as the last beams are."""
        if not isinstance(part, tf.TensorArray) or not part.element_shape.rank:
            return part
        shape, rows = part.element_shape, tf.get_static_value(self._batch_size)
        is_known = rows is not None and shape[:1].is_fully_defined()
        if is_known and rows * self._beam_width not in (shape[:1].num_elements(), shape[:2].num_elements()):
            return part  # It has no entry for each beam.
        steps = beams.gather_tree_from_array(part.stack(), parent_ids, lengths)
        if is_known and shape.rank > 1 and shape[:2].is_fully_defined():
            # Programs call `stack` here, where 1.15 left the history as it was.
            return tf.TensorArray(part.dtype, tf.shape(steps)[0], element_shape=shape).unstack(steps)
        return steps


def _of_parents(part: _Part, parents: tf.Tensor) -> _Part:
    if isinstance(part, tf.TensorArray) or part.shape.rank == 0:
        return part
    result = tf.gather(part, parents, batch_dims=1)
    result.set_shape(part.shape)
    return result


def _log_coverage(coverage: tf.Tensor) -> tf.Tensor:
    """How far each beam has fallen short of attending once to every step. Padding, which has 0, does not count."""
    counted = tf.where(tf.equal(coverage, 0), tf.ones_like(coverage), tf.minimum(coverage, 1))
    return tf.reduce_sum(tf.math.log(counted), 2, keepdims=True)


def _mean_alignments(cell_state: RNNState) -> tf.Tensor:
    """The weights of the memory's steps, averaged over the mechanisms of each layer and then over the layers."""
    is_stack = isinstance(cell_state, tuple) and not isinstance(cell_state, AttentionWrapperState)
    layers = [one for one in (cell_state if is_stack else [cell_state]) if isinstance(one, AttentionWrapperState)]
    if not layers:
        raise ConfigError("coverage_penalty_weight needs a cell with attention. Use an AttentionWrapper, or pass 0.")
    each = [tf.nest.flatten(layer.alignments) for layer in layers]
    return tf.add_n([tf.add_n(alignments) / len(alignments) for alignments in each]) / len(each)
