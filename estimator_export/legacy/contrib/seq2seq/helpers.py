"""The helpers, which choose a decoder's next inputs, and the decoder that uses one."""

import abc
import collections
from collections.abc import Callable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, RNNCell, RNNState, TensorLike
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.legacy.contrib.seq2seq import tensors
from estimator_export.legacy.contrib.seq2seq.decoder import Decoder
from estimator_export.legacy.contrib.seq2seq.tensors import Embedding, Nested

v1 = tf.compat.v1
_Next = tuple[tf.Tensor, Nested, RNNState]


class Helper(abc.ABC):
    """Picks ids from a step's outputs, and gives the next step its inputs."""

    @property
    @abc.abstractmethod
    def batch_size(self) -> TensorLike:
        """How many sequences are decoded."""

    @property
    @abc.abstractmethod
    def sample_ids_shape(self) -> tf.TensorShape:
        """The shape of what `sample` gives for one sequence."""

    @property
    @abc.abstractmethod
    def sample_ids_dtype(self) -> tf.DType:
        """The type of what `sample` gives."""

    @abc.abstractmethod
    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested]:
        """Which sequences are finished from the start, and the first inputs."""

    @abc.abstractmethod
    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:
        """The ids for a step's outputs."""

    @abc.abstractmethod
    def next_inputs(
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        """Which sequences are finished, the next inputs, and the next state."""


class _Described(Helper):
    """A helper that keeps its three properties in attributes."""

    _batch_size: TensorLike | None = None
    _sample_ids_shape = tf.TensorShape([])
    _sample_ids_dtype = tf.int32

    @property
    def batch_size(self) -> TensorLike:
        if self._batch_size is None:
            raise ConfigError("This helper knows its batch_size only once initialize() has been called.")
        return self._batch_size

    @property
    def sample_ids_shape(self) -> tf.TensorShape:
        return self._sample_ids_shape

    @property
    def sample_ids_dtype(self) -> tf.DType:
        return self._sample_ids_dtype


class CustomHelper(_Described):
    """A helper whose three methods are given as functions."""

    def __init__(
        self,
        initialize_fn: Callable[[], tuple[tf.Tensor, Nested]],
        sample_fn: Callable[..., tf.Tensor],
        next_inputs_fn: Callable[..., _Next],
        sample_ids_shape: Sequence[int] | None = None,
        sample_ids_dtype: tf.DType | None = None,
    ) -> None:
        self._initialize_fn = initialize_fn
        self._sample_fn = sample_fn
        self._next_inputs_fn = next_inputs_fn
        self._sample_ids_shape = tf.TensorShape(sample_ids_shape or [])
        self._sample_ids_dtype = sample_ids_dtype or tf.int32

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested]:
        finished, inputs = self._initialize_fn()
        if self._batch_size is None:
            self._batch_size = tf.size(finished)
        return finished, inputs

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:
        return self._sample_fn(time=time, outputs=outputs, state=state)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        return self._next_inputs_fn(time=time, outputs=outputs, state=state, sample_ids=sample_ids)


class TrainingHelper(_Described):
    """Feeds the true inputs, whatever the decoder gave."""

    def __init__(
        self, inputs: TensorLike, sequence_length: TensorLike, time_major: bool = False, name: str | None = None
    ) -> None:
        with v1.name_scope(name, "TrainingHelper"):
            self._inputs = tf.convert_to_tensor(inputs, name="inputs")
            steps = self._inputs if time_major else tensors.transpose_batch_time(self._inputs)
            self._input_tas = tensors.unstack_ta(steps)
            self._zero_inputs = tf.zeros(tf.shape(steps)[1:], steps.dtype)
            self._zero_inputs.set_shape(steps.shape[1:])
            self._sequence_length = tensors.of_rank(sequence_length, (1,), "sequence_length")
            self._batch_size = tf.size(self._sequence_length)

    @property
    def inputs(self) -> tf.Tensor:
        """The inputs, as they were given."""
        return self._inputs

    @property
    def sequence_length(self) -> tf.Tensor:
        """The length of each sequence."""
        return self._sequence_length

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested]:
        return self._inputs_at(0)

    def sample(self, time: tf.Tensor, outputs: Nested, name: str | None = None, **unused_kwargs: object) -> tf.Tensor:  # type: ignore[override]
        return tf.argmax(outputs, -1, tf.int32)

    def next_inputs(  # type: ignore[override]
        self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None, **unused_kwargs: object
    ) -> _Next:
        return *self._inputs_at(time + 1), state

    def _inputs_at(self, time: tf.Tensor | int) -> tuple[tf.Tensor, tf.Tensor]:
        finished = self._sequence_length <= time
        inputs = tf.cond(tf.reduce_all(finished), lambda: self._zero_inputs, lambda: self._input_tas.read(time))
        return finished, inputs


class ScheduledEmbeddingTrainingHelper(TrainingHelper):
    """With some probability, feeds the embedding of an id drawn from the outputs. Elsewhere the id is -1."""

    def __init__(
        self,
        inputs: TensorLike,
        sequence_length: TensorLike,
        embedding: Embedding,
        sampling_probability: TensorLike,
        time_major: bool = False,
        seed: int | None = None,
        scheduling_seed: int | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(inputs, sequence_length, time_major, name)
        self._embedding_fn = tensors.embedding_function(embedding)
        self._sampling_probability = tensors.of_rank(sampling_probability, (0, 1), "sampling_probability")
        self._seed = seed
        self._scheduling_seed = scheduling_seed

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:  # type: ignore[override]
        is_drawn = _toss(self._sampling_probability, self.batch_size, self._scheduling_seed)
        return tf.where(is_drawn, _draw(outputs, self._seed), -1)

    def next_inputs(  # type: ignore[override]
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        finished, true_inputs = self._inputs_at(time + 1)
        drawn = self._embedding_fn(tf.maximum(sample_ids, 0))
        inputs = tensors.choose_rows(sample_ids >= 0, drawn, true_inputs)
        inputs.set_shape(true_inputs.shape)
        return finished, inputs, state


class ScheduledOutputTrainingHelper(TrainingHelper):
    """With some probability, feeds the outputs themselves. The id is 1 there, and elsewhere 0."""

    def __init__(
        self,
        inputs: TensorLike,
        sequence_length: TensorLike,
        sampling_probability: TensorLike,
        time_major: bool = False,
        seed: int | None = None,
        next_inputs_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
        auxiliary_inputs: TensorLike | None = None,
        name: str | None = None,
    ) -> None:
        self._auxiliary_width = None
        if auxiliary_inputs is not None:
            self._auxiliary_width = tensors.size_of(tf.convert_to_tensor(auxiliary_inputs), -1)
            inputs = tf.concat([inputs, auxiliary_inputs], -1)
        super().__init__(inputs, sequence_length, time_major, name)
        self._sampling_probability = tensors.of_rank(sampling_probability, (0, 1), "sampling_probability")
        self._seed = seed
        self._next_inputs_fn = next_inputs_fn

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:  # type: ignore[override]
        return tf.cast(_toss(self._sampling_probability, self.batch_size, self._seed), tf.int32)

    def next_inputs(  # type: ignore[override]
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        finished, true_inputs = self._inputs_at(time + 1)
        fed = outputs if self._next_inputs_fn is None else self._next_inputs_fn(outputs)
        if self._auxiliary_width is not None:
            fed = tf.concat([fed, true_inputs[..., -self._auxiliary_width :]], -1)
        inputs = tensors.choose_rows(tf.cast(sample_ids, tf.bool), fed, true_inputs)
        inputs.set_shape(true_inputs.shape)
        return finished, inputs, state


class GreedyEmbeddingHelper(_Described):
    """Feeds the embedding of the likeliest id, until that is `end_token`."""

    def __init__(self, embedding: Embedding, start_tokens: TensorLike, end_token: TensorLike) -> None:
        self._embedding_fn = tensors.embedding_function(embedding)
        self._start_tokens = tensors.of_rank(start_tokens, (1,), "start_tokens", tf.int32)
        self._end_token = tensors.of_rank(end_token, (0,), "end_token", tf.int32)
        self._batch_size = tf.size(self._start_tokens)
        self._start_inputs = self._embedding_fn(self._start_tokens)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested]:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:
        return tf.argmax(outputs, -1, tf.int32)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        finished = tf.equal(sample_ids, self._end_token)
        # The table need not have a row for `end_token`.
        inputs = tf.cond(tf.reduce_all(finished), lambda: self._start_inputs, lambda: self._embedding_fn(sample_ids))
        return finished, inputs, state


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """Feeds the embedding of an id drawn from the outputs, which are logits."""

    def __init__(
        self,
        embedding: Embedding,
        start_tokens: TensorLike,
        end_token: TensorLike,
        softmax_temperature: TensorLike | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(embedding, start_tokens, end_token)
        self._softmax_temperature = softmax_temperature
        self._seed = seed

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:
        temperature = self._softmax_temperature
        return _draw(outputs if temperature is None else outputs / temperature, self._seed)


class InferenceHelper(_Described):
    """Feeds what `sample_fn` and then `next_inputs_fn` make of the outputs, until `end_fn` says so."""

    def __init__(
        self,
        sample_fn: Callable[[Nested], tf.Tensor],
        sample_shape: Sequence[int],
        sample_dtype: tf.DType,
        start_inputs: TensorLike,
        end_fn: Callable[[tf.Tensor], tf.Tensor],
        next_inputs_fn: Callable[[tf.Tensor], Nested] | None = None,
    ) -> None:
        self._sample_fn = sample_fn
        self._sample_ids_shape = tf.TensorShape(sample_shape)
        self._sample_ids_dtype = sample_dtype
        self._start_inputs = tf.convert_to_tensor(start_inputs, name="start_inputs")
        self._batch_size = tf.shape(self._start_inputs)[0]
        self._end_fn = end_fn
        self._next_inputs_fn = next_inputs_fn

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested]:
        return tf.fill([self._batch_size], False), self._start_inputs

    def sample(self, time: tf.Tensor, outputs: Nested, state: RNNState, name: str | None = None) -> tf.Tensor:
        return self._sample_fn(outputs)

    def next_inputs(
        self, time: tf.Tensor, outputs: Nested, state: RNNState, sample_ids: tf.Tensor, name: str | None = None
    ) -> _Next:
        inputs = sample_ids if self._next_inputs_fn is None else self._next_inputs_fn(sample_ids)
        return self._end_fn(sample_ids), inputs, state


class BasicDecoderOutput(collections.namedtuple("BasicDecoderOutput", "rnn_output sample_id")):
    """The cell's outputs after the output layer, and the helper's ids."""


class BasicDecoder(Decoder):
    """Runs a cell and an output layer, on the inputs that a helper gives."""

    def __init__(
        self, cell: RNNCell, helper: Helper, initial_state: RNNState, output_layer: KerasLayer | None = None
    ) -> None:
        if not isinstance(helper, Helper):
            raise ConfigTypeError(f"helper must be a tf.contrib.seq2seq.Helper, got {type(helper).__name__}.")
        self._cell = cell
        self._helper = helper
        self._initial_state = initial_state
        self._output_layer = output_layer

    @property
    def batch_size(self) -> TensorLike:
        return self._helper.batch_size

    @property
    def output_size(self) -> Nested:
        return BasicDecoderOutput(self._rnn_output_size(), self._helper.sample_ids_shape)

    @property
    def output_dtype(self) -> Nested:
        dtype = tf.nest.flatten(self._initial_state)[0].dtype
        types = tf.nest.map_structure(lambda size: dtype, self._rnn_output_size())
        return BasicDecoderOutput(types, self._helper.sample_ids_dtype)

    def initialize(self, name: str | None = None) -> tuple[tf.Tensor, Nested, RNNState]:
        return *self._helper.initialize(), self._initial_state

    def step(
        self, time: tf.Tensor, inputs: Nested, state: RNNState, name: str | None = None
    ) -> tuple[Nested, RNNState, Nested, tf.Tensor]:
        with v1.name_scope(name, "BasicDecoderStep"):
            outputs, state = self._cell(inputs, state)
            if self._output_layer is not None:
                outputs = self._output_layer(outputs)
            ids = self._helper.sample(time=time, outputs=outputs, state=state)
            finished, inputs, state = self._helper.next_inputs(time=time, outputs=outputs, state=state, sample_ids=ids)
        return BasicDecoderOutput(outputs, ids), state, inputs, finished

    def _rnn_output_size(self) -> Nested:
        return tensors.output_size(self._cell, self._output_layer)


def _toss(probability: tf.Tensor, count: TensorLike, seed: int | None) -> tf.Tensor:
    return tf.random.uniform([count], dtype=probability.dtype, seed=seed) < probability


def _draw(logits: tf.Tensor, seed: int | None) -> tf.Tensor:
    return tf.random.categorical(logits, 1, tf.int32, seed)[:, 0]
