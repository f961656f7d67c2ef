"""The `Decoder` interface, and the loop that runs one."""

import abc
from typing import NamedTuple

import tensorflow as tf

from estimator_export._base.tensor_types import RNNState, TensorLike, VariableScope
from estimator_export.errors import ConfigTypeError
from estimator_export.legacy.contrib.seq2seq import tensors
from estimator_export.legacy.contrib.seq2seq.tensors import Nested

v1 = tf.compat.v1


class Decoder(abc.ABC):
    """What `dynamic_decode` runs, one step at a time."""

    @property
    def batch_size(self) -> TensorLike:
        """How many sequences are decoded."""
        raise NotImplementedError

    @property
    def output_size(self) -> Nested:
        """The shape of each of a step's outputs, for one sequence."""
        raise NotImplementedError

    @property
    def output_dtype(self) -> Nested:
        """The type of each of a step's outputs."""
        raise NotImplementedError

    @property
    def tracks_own_finished(self) -> bool:
        """Whether a step's `finished` stands as it is. Otherwise a sequence that has finished stays so."""
        return False

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested, RNNState]:
        """Which sequences are finished from the start, the first inputs, and the first state."""

    @abc.abstractmethod
    def step(
        self, time: tf.Tensor, inputs: Nested, state: RNNState, name: str | None = None
    ) -> tuple[Nested, RNNState, Nested, tf.Tensor]:
        """The outputs, the next state, the next inputs, and which sequences are finished."""

    def finalize(self, outputs: Nested, final_state: RNNState, sequence_lengths: tf.Tensor) -> tuple[Nested, RNNState]:
        """The outputs of all steps and the last state, as `dynamic_decode` should return them."""
        raise NotImplementedError


class _Progress(NamedTuple):
    time: tf.Tensor
    written: Nested
    state: RNNState
    inputs: Nested
    finished: tf.Tensor
    lengths: tf.Tensor


def dynamic_decode(
    decoder: Decoder,
    output_time_major: bool = False,
    impute_finished: bool = False,
    maximum_iterations: TensorLike | None = None,
    parallel_iterations: int = 32,
    swap_memory: bool = False,
    scope: VariableScope = None,
    **kwargs: object,
) -> tuple[Nested, RNNState, tf.Tensor]:
    """Steps until every sequence has finished. Returns the outputs, the last state and the sequences' lengths.

    With `impute_finished`, a sequence that has finished gives zeros and keeps its state. As in 1.15, `kwargs` are
    not used.
    """
    if not isinstance(decoder, Decoder):
        raise ConfigTypeError(f"decoder must be a tf.contrib.seq2seq.Decoder, got {type(decoder).__name__}.")
    with v1.variable_scope(scope, "decoder"):
        finished, inputs, state = decoder.initialize()
        if maximum_iterations is not None:
            maximum_iterations = tensors.of_rank(maximum_iterations, (0,), "maximum_iterations", tf.int32)
        lengths = tf.zeros_like(finished, tf.int32)
        end = _Progress(
            *v1.while_loop(
                lambda *now: tf.logical_not(tf.reduce_all(_Progress(*now).finished)),
                lambda *now: tuple(_advance(decoder, _Progress(*now), impute_finished)),
                (tf.constant(0), _empty_outputs(decoder), state, inputs, finished, lengths),
                parallel_iterations=parallel_iterations,
                swap_memory=swap_memory,
                maximum_iterations=maximum_iterations,
            )
        )
        outputs = tf.nest.map_structure(lambda steps: steps.stack(), end.written)
        try:
            outputs, state = decoder.finalize(outputs, end.state, end.lengths)
        except NotImplementedError:
            state = end.state
        if not output_time_major:
            outputs = tf.nest.map_structure(tensors.transpose_batch_time, outputs)
    return outputs, state, end.lengths


def _empty_outputs(decoder: Decoder) -> Nested:
    rows = tf.TensorShape([tf.get_static_value(tf.convert_to_tensor(decoder.batch_size))])

    def empty(size: object, dtype: tf.DType) -> tf.TensorArray:
        is_known = isinstance(size, tf.TensorShape) and size.rank != 0
        return tf.TensorArray(dtype, 0, dynamic_size=True, element_shape=rows.concatenate(size) if is_known else None)

    return tf.nest.map_structure(empty, decoder.output_size, decoder.output_dtype)


def _advance(decoder: Decoder, now: _Progress, impute_finished: bool) -> _Progress:
    outputs, state, inputs, finished = decoder.step(now.time, now.inputs, now.state)
    if not decoder.tracks_own_finished:
        finished = tf.logical_or(finished, now.finished)

    def blanked(output: tf.Tensor) -> tf.Tensor:
        return tensors.choose_rows(now.finished, tf.zeros_like(output), output)

    def held(old: tf.Tensor | tf.TensorArray, new: tf.Tensor | tf.TensorArray) -> tf.Tensor | tf.TensorArray:
        if isinstance(old, tf.TensorArray):
            return new
        new.set_shape(old.shape)
        return new if new.shape.rank == 0 else tensors.choose_rows(now.finished, old, new)

    if impute_finished:
        outputs = tf.nest.map_structure(blanked, outputs)
        state = tf.nest.map_structure(held, now.state, state)
    written = tf.nest.map_structure(lambda steps, output: steps.write(now.time, output), now.written, outputs)
    lengths = tf.where(now.finished, now.lengths, now.time + 1)
    lengths.set_shape(now.lengths.shape)
    return _Progress(now.time + 1, written, state, inputs, finished, lengths)
