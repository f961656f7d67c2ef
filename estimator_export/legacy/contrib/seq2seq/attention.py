"""Luong's and Bahdanau's attention, each with a softmax or in its monotonic form."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, TensorLike
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.seq2seq import tensors

v1 = tf.compat.v1
_Probabilities = Callable[[tf.Tensor], tf.Tensor]
_KeysAndValues = Callable[[tf.Tensor, tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


class AttentionMechanism:
    """Called with a query and its own state, it gives the weights of the memory's steps, and its next state."""

    @property
    def alignments_size(self) -> TensorLike:
        """How many steps the memory has."""
        raise NotImplementedError

    @property
    def state_size(self) -> TensorLike:
        """The size of one sequence's state."""
        raise NotImplementedError


class BaseAttentionMechanism(AttentionMechanism):
    """Holds the memory as keys and values. `probability_fn` takes the scores and the previous state."""

    def __init__(
        self,
        query_layer: KerasLayer | None,
        memory: TensorLike,
        probability_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
        memory_sequence_length: TensorLike | None = None,
        memory_layer: KerasLayer | None = None,
        check_inner_dims_defined: bool = True,
        score_mask_value: TensorLike | None = None,
        custom_key_value_fn: _KeysAndValues | None = None,
        name: str | None = None,
    ) -> None:
        def probabilities(scores: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
            return probability_fn(_masked_scores(scores, memory_sequence_length, score_mask_value), previous)

        self._query_layer = query_layer
        self._memory_layer = memory_layer
        self._probability_fn = probabilities
        with v1.name_scope(name, "BaseAttentionMechanismInit"):
            memory = tf.convert_to_tensor(memory, name="memory")
            if check_inner_dims_defined and not memory.shape[2:].is_fully_defined():
                raise ConfigError(f"memory must have a known shape after batch and time, got {memory.shape}.")
            self._values = _without_padding(memory, memory_sequence_length)
            self._keys = memory_layer(self._values) if memory_layer else self._values
            self.dtype = self._keys.dtype.name
            if custom_key_value_fn is not None:
                self._keys, self._values = custom_key_value_fn(self._keys, self._values)
            self._batch_size = tensors.size_of(self._keys, 0)
            self._alignments_size = tensors.size_of(self._keys, 1)

    @property
    def memory_layer(self) -> KerasLayer | None:
        """The layer that makes the keys."""
        return self._memory_layer

    @property
    def query_layer(self) -> Any:
        """The layer that a query goes through, or `None`."""
        return self._query_layer

    @property
    def values(self) -> tf.Tensor:
        """The memory, with zeros past each sequence's end."""
        return self._values

    @property
    def keys(self) -> tf.Tensor:
        """What queries are compared with."""
        return self._keys

    @property
    def batch_size(self) -> TensorLike:
        """How many sequences the memory has."""
        return self._batch_size

    @property
    def alignments_size(self) -> TensorLike:
        return self._alignments_size

    @property
    def state_size(self) -> TensorLike:
        return self._alignments_size

    def initial_alignments(self, batch_size: TensorLike, dtype: tf.DType) -> tf.Tensor:
        """The weights before the first step."""
        return tensors.zero_state_tensors(self._alignments_size, batch_size, dtype)

    def initial_state(self, batch_size: TensorLike, dtype: tf.DType) -> tf.Tensor:
        """The state before the first step."""
        return self.initial_alignments(batch_size, dtype)


class LuongAttention(BaseAttentionMechanism):
    """Scores each key by its dot product with the query."""

    def __init__(
        self,
        num_units: int,
        memory: TensorLike,
        memory_sequence_length: TensorLike | None = None,
        scale: bool = False,
        probability_fn: _Probabilities | None = None,
        score_mask_value: TensorLike | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: _KeysAndValues | None = None,
        name: str = "LuongAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory=memory,
            probability_fn=_ignoring_state(probability_fn),
            memory_sequence_length=memory_sequence_length,
            memory_layer=_projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._scale = scale
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with v1.variable_scope(None, "luong_attention"):
            scores = _multiplicative_scores(query, self._keys, self._scale)
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


class BahdanauAttention(BaseAttentionMechanism):
    """Scores each key with a small network over its sum with the query."""

    def __init__(
        self,
        num_units: int,
        memory: TensorLike,
        memory_sequence_length: TensorLike | None = None,
        normalize: bool = False,
        probability_fn: _Probabilities | None = None,
        score_mask_value: TensorLike | None = None,
        dtype: tf.DType | None = None,
        custom_key_value_fn: _KeysAndValues | None = None,
        name: str = "BahdanauAttention",
    ) -> None:
        super().__init__(
            query_layer=_projection(num_units, "query_layer", dtype),
            memory=memory,
            probability_fn=_ignoring_state(probability_fn),
            memory_sequence_length=memory_sequence_length,
            memory_layer=_projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            custom_key_value_fn=custom_key_value_fn,
            name=name,
        )
        self._num_units = num_units
        self._normalize = normalize
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with v1.variable_scope(None, "bahdanau_attention"):
            scores = _additive_scores(self.query_layer(query), self._keys, self._num_units, self._normalize)
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


class BaseMonotonicAttentionMechanism(BaseAttentionMechanism):
    """Attention that starts at the memory's first step, and only moves on."""

    def initial_alignments(self, batch_size: TensorLike, dtype: tf.DType) -> tf.Tensor:
        return tf.one_hot(tf.zeros([batch_size], tf.int32), self._alignments_size, dtype=dtype)


class LuongMonotonicAttention(BaseMonotonicAttentionMechanism):
    """Luong's scores, as the chances of stopping at each step."""

    def __init__(
        self,
        num_units: int,
        memory: TensorLike,
        memory_sequence_length: TensorLike | None = None,
        scale: bool = False,
        score_mask_value: TensorLike | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "LuongMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=None,
            memory=memory,
            probability_fn=functools.partial(_monotonic, sigmoid_noise, sigmoid_noise_seed, mode),
            memory_sequence_length=memory_sequence_length,
            memory_layer=_projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units = num_units
        self._scale = scale
        self._score_bias_init = score_bias_init
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with v1.variable_scope(None, "luong_monotonic_attention"):
            scores = _multiplicative_scores(query, self._keys, self._scale)
            scores += _constant_at_first("attention_score_bias", (), self._score_bias_init, query.dtype)
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


class BahdanauMonotonicAttention(BaseMonotonicAttentionMechanism):
    """Bahdanau's scores, as the chances of stopping at each step."""

    def __init__(
        self,
        num_units: int,
        memory: TensorLike,
        memory_sequence_length: TensorLike | None = None,
        normalize: bool = False,
        score_mask_value: TensorLike | None = None,
        sigmoid_noise: float = 0.0,
        sigmoid_noise_seed: int | None = None,
        score_bias_init: float = 0.0,
        mode: str = "parallel",
        dtype: tf.DType | None = None,
        name: str = "BahdanauMonotonicAttention",
    ) -> None:
        super().__init__(
            query_layer=_projection(num_units, "query_layer", dtype),
            memory=memory,
            probability_fn=functools.partial(_monotonic, sigmoid_noise, sigmoid_noise_seed, mode),
            memory_sequence_length=memory_sequence_length,
            memory_layer=_projection(num_units, "memory_layer", dtype),
            score_mask_value=score_mask_value,
            name=name,
        )
        self._num_units = num_units
        self._normalize = normalize
        self._score_bias_init = score_bias_init
        self._name = name

    def __call__(self, query: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        with v1.variable_scope(None, "bahdanau_monotonic_attention"):
            scores = _additive_scores(self.query_layer(query), self._keys, self._num_units, self._normalize)
            scores += _constant_at_first("attention_score_bias", (), self._score_bias_init, query.dtype)
        alignments = self._probability_fn(scores, state)
        return alignments, alignments


def hardmax(logits: TensorLike, name: str | None = None) -> tf.Tensor:
    """1 for the highest of each row, and 0 for the others."""
    logits = tf.convert_to_tensor(logits)
    return tf.one_hot(tf.argmax(logits, -1), tensors.size_of(logits, -1), dtype=logits.dtype, name=name)


def safe_cumprod(x: TensorLike, *args: object, **kwargs: object) -> tf.Tensor:
    """The running product of probabilities, through their logarithms. The other arguments are `tf.cumsum`'s."""
    x = tf.convert_to_tensor(x)
    positive = tf.clip_by_value(x, np.finfo(x.dtype.as_numpy_dtype).tiny, 1)
    return tf.exp(tf.cumsum(tf.math.log(positive), *args, **kwargs))


def monotonic_attention(p_choose_i: TensorLike, previous_attention: TensorLike, mode: str) -> tf.Tensor:
    """The chance of attending to each step, given that of stopping there and where attention was before.

    `recursive` is exact, `parallel` is a quicker closed form of it, and `hard` is for chances of 0 and 1.
    """
    stop, previous = tf.convert_to_tensor(p_choose_i), tf.convert_to_tensor(previous_attention)
    if mode == "hard":
        stop *= tf.cumsum(previous, 1)
        return stop * tf.math.cumprod(1 - stop, 1, exclusive=True)
    if mode == "parallel":
        passed = safe_cumprod(1 - stop, axis=1, exclusive=True)
        return stop * passed * tf.cumsum(previous / tf.clip_by_value(passed, 1e-10, 1.0), 1)
    if mode != "recursive":
        raise ConfigError(f"mode must be 'recursive', 'parallel' or 'hard', got {mode!r}.")

    def arrive(before: tf.Tensor, step: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        goes_on, starts_here = step
        return tf.ensure_shape(before * goes_on + starts_here, before.shape)

    goes_on = tf.pad(1 - stop[:, :-1], [[0, 0], [1, 0]])
    arrivals = tf.scan(arrive, (tf.transpose(goes_on), tf.transpose(previous)), tf.zeros_like(stop[:, 0]))
    return stop * tf.transpose(arrivals)


def luong_score(query: tf.Tensor, keys: tf.Tensor, scale: TensorLike | None) -> tf.Tensor:
    """Each key's dot product with its sequence's query, times `scale`."""
    if not query.shape[-1:].is_compatible_with(keys.shape[-1:]):
        raise ConfigError(
            f"LuongAttention's num_units must be the size of the cell's output, {query.shape[-1]}, "
            f"got {keys.shape[-1]}."
        )
    scores = tf.linalg.matvec(keys, query)
    return scores if scale is None else scale * scores


def bahdanau_score(
    processed_query: tf.Tensor,
    keys: tf.Tensor,
    attention_v: TensorLike,
    attention_g: TensorLike | None = None,
    attention_b: TensorLike | None = None,
) -> tf.Tensor:
    """`v · tanh(key + query)`. With the last two arguments, `v` has the length `g`, and the sum the bias `b`."""
    hidden = keys + processed_query[:, tf.newaxis]
    if attention_g is not None and attention_b is not None:
        attention_v = attention_g * tf.math.rsqrt(tf.reduce_sum(tf.square(attention_v))) * attention_v
        hidden += attention_b
    return tf.reduce_sum(tf.tanh(hidden) * attention_v, 2)


def _multiplicative_scores(query: tf.Tensor, keys: tf.Tensor, scale: bool) -> tf.Tensor:
    return luong_score(query, keys, _constant_at_first("attention_g", (), 1.0, query.dtype) if scale else None)


def _additive_scores(query: tf.Tensor, keys: tf.Tensor, units: int, normalize: bool) -> tf.Tensor:
    direction = v1.get_variable("attention_v", [units], query.dtype)
    if not normalize:
        return bahdanau_score(query, keys, direction)
    length = _constant_at_first("attention_g", (), math.sqrt(1 / units), query.dtype)
    bias = _constant_at_first("attention_b", (units,), 0.0, query.dtype)
    return bahdanau_score(query, keys, direction, length, bias)


def _constant_at_first(name: str, shape: tuple[int, ...], value: float, dtype: tf.DType) -> tf.Variable:
    return v1.get_variable(name, shape, dtype, v1.constant_initializer(value))


def _projection(units: int, name: str, dtype: tf.DType | None) -> KerasLayer:
    return v1.layers.Dense(units, use_bias=False, name=name, dtype=dtype or tf.float32)


def _ignoring_state(probability_fn: _Probabilities | None) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    return lambda scores, previous: (probability_fn or tf.nn.softmax)(scores)


def _monotonic(noise: float, seed: int | None, mode: str, scores: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
    if noise > 0:
        scores += noise * tf.random.normal(tf.shape(scores), dtype=scores.dtype, seed=seed)
    stop = tf.cast(scores > 0, scores.dtype) if mode == "hard" else tf.sigmoid(scores)
    return monotonic_attention(stop, previous, mode)


def _without_padding(memory: tf.Tensor, lengths: TensorLike | None) -> tf.Tensor:
    if lengths is None:
        return memory
    mask = tf.sequence_mask(lengths, tf.shape(memory)[1], memory.dtype)
    for _ in range(2, memory.shape.rank):
        mask = mask[..., tf.newaxis]
    return tf.ensure_shape(memory * mask, memory.shape)


def _masked_scores(scores: tf.Tensor, lengths: TensorLike | None, filler: TensorLike | None) -> tf.Tensor:
    if lengths is None:
        return scores
    message = "Attention needs a memory_sequence_length of at least 1 for every sequence."
    with tf.control_dependencies([v1.assert_positive(lengths, message=message)]):
        mask = tf.sequence_mask(lengths, tf.shape(scores)[1])
    masked = tf.where(mask, scores, tf.cast(-np.inf if filler is None else filler, scores.dtype))
    masked.set_shape(scores.shape)
    return masked
