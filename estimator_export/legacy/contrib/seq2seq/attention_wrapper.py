"""The cell that attends to a memory after each step of another."""

import collections
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import KerasLayer, RNNCell, RNNState, TensorLike
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.legacy.contrib.seq2seq import tensors
from estimator_export.legacy.contrib.seq2seq.attention import AttentionMechanism
from estimator_export.legacy.contrib.seq2seq.tensors import Nested

_UNEQUAL_BATCHES = (
    "AttentionWrapper's memory and its cell have different batch sizes. For a beam search, pass the memory, its "
    "lengths and the first state through tf.contrib.seq2seq.tile_batch, and give zero_state batch_size * beam_width."
)


class AttentionWrapperState(
    collections.namedtuple(
        "AttentionWrapperState", "cell_state attention time alignments alignment_history attention_state"
    )
):
    """An `AttentionWrapper`'s state. With a list of mechanisms, the last three have an entry for each."""

    def clone(self, **kwargs: Nested) -> "AttentionWrapperState":
        """A copy with some fields replaced by values of the same shapes."""

        def fitted(old: Nested, new: Nested) -> Nested:
            is_replaced = new is not old and isinstance(old, tf.Tensor) and isinstance(new, tf.Tensor)
            return tf.ensure_shape(new, old.shape) if is_replaced else new

        return tf.nest.map_structure(fitted, self, self._replace(**kwargs))


def compute_attention(
    attention_mechanism: Any, cell_output: tf.Tensor, attention_state: Nested, attention_layer: KerasLayer | None
) -> tuple[tf.Tensor, tf.Tensor, Nested]:
    """One mechanism's attention, its weights of the memory's steps, and its next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)
    context = tf.linalg.matvec(attention_mechanism.values, alignments, transpose_a=True)
    if attention_layer is None:
        return context, alignments, state
    return attention_layer(tf.concat([cell_output, context], 1)), alignments, state


class AttentionWrapper(v1.nn.rnn_cell.RNNCell):
    """Runs a cell on its input and the last attention, then queries one or more mechanisms with the cell's output."""

    def __init__(
        self,
        cell: RNNCell,
        attention_mechanism: AttentionMechanism | Sequence[AttentionMechanism],
        attention_layer_size: int | Sequence[int] | None = None,
        alignment_history: bool = False,
        cell_input_fn: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None,
        output_attention: bool = True,
        initial_cell_state: RNNState | None = None,
        name: str | None = None,
        attention_layer: KerasLayer | Sequence[KerasLayer] | None = None,
        attention_fn: Callable[..., tuple[tf.Tensor, tf.Tensor, Nested]] | None = None,
        dtype: tf.DType | None = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        mechanisms = _as_tuple(attention_mechanism)
        if others := [type(one).__name__ for one in mechanisms if not isinstance(one, AttentionMechanism)]:
            raise ConfigTypeError(f"attention_mechanism must be an AttentionMechanism or a list, got {others[0]}.")
        layers = _attention_layers(mechanisms, attention_layer_size, attention_layer)
        self._cell = cell
        self._is_multi = isinstance(attention_mechanism, list | tuple)
        self._attention_mechanisms = mechanisms
        self._attention_layers = layers
        self._attention_layer_size = _attention_width(cell, mechanisms, layers)
        self._attention_fn = attention_fn or compute_attention
        self._cell_input_fn = cell_input_fn or (lambda inputs, attention: tf.concat([inputs, attention], -1))
        self._output_attention = output_attention
        self._alignment_history = alignment_history
        self._given_state = lambda: initial_cell_state  # Keras would put its own wrappers around an attribute's tuples.

    @property
    def output_size(self) -> Nested:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        steps = [mechanism.alignments_size for mechanism in self._attention_mechanisms]
        return AttentionWrapperState(
            cell_state=self._cell.state_size,
            attention=self._attention_layer_size,
            time=tf.TensorShape([]),
            alignments=self._item_or_tuple(steps),
            alignment_history=self._item_or_tuple(size if self._alignment_history else () for size in steps),
            attention_state=self._item_or_tuple(mechanism.state_size for mechanism in self._attention_mechanisms),
        )

    def zero_state(self, batch_size: TensorLike, dtype: tf.DType) -> AttentionWrapperState:
        """The state before the first step. `batch_size` must be the memory's."""
        with v1.name_scope(f"{type(self).__name__}ZeroState"):
            cell_state = self._given_state()
            if cell_state is None:
                cell_state = self._cell.get_initial_state(batch_size=batch_size, dtype=dtype)
            mechanisms = self._attention_mechanisms
            alignments = [mechanism.initial_alignments(batch_size, dtype) for mechanism in mechanisms]
            return AttentionWrapperState(
                cell_state=self._of_equal_batch(cell_state, batch_size),
                attention=tf.zeros([batch_size, self._attention_layer_size], dtype),
                time=tf.constant(0),
                alignments=self._item_or_tuple(alignments),
                alignment_history=self._item_or_tuple(map(self._empty_history, alignments)),
                attention_state=self._item_or_tuple(one.initial_state(batch_size, dtype) for one in mechanisms),
            )

    @tf.autograph.experimental.do_not_convert
    def call(self, inputs: tf.Tensor, state: AttentionWrapperState) -> tuple[tf.Tensor, AttentionWrapperState]:
        if not isinstance(state, AttentionWrapperState):
            raise ConfigTypeError(
                f"AttentionWrapper needs an AttentionWrapperState, got {type(state).__name__}. "
                "Start from cell.zero_state(batch_size, dtype).clone(cell_state=...)."
            )
        output, cell_state = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        output = self._of_equal_batch(output, tensors.size_of(output, 0))
        layers = self._attention_layers or [None] * len(self._attention_mechanisms)
        each = zip(self._attention_mechanisms, self._each(state.attention_state), layers, strict=True)
        results = [self._attention_fn(mechanism, output, own, layer) for mechanism, own, layer in each]
        attentions, alignments, states = zip(*results, strict=True)
        histories = self._each(state.alignment_history)
        if self._alignment_history:
            histories = [steps.write(state.time, new) for steps, new in zip(histories, alignments, strict=True)]
        following = AttentionWrapperState(
            cell_state=cell_state,
            attention=tf.concat(attentions, 1),
            time=state.time + 1,
            alignments=self._item_or_tuple(alignments),
            alignment_history=self._item_or_tuple(histories),
            attention_state=self._item_or_tuple(states),
        )
        return following.attention if self._output_attention else output, following

    def _item_or_tuple(self, seq: Iterable[Nested]) -> Nested:
        values = tuple(seq)
        return values if self._is_multi else values[0]

    def _each(self, field: Nested) -> Sequence[Nested]:
        return field if self._is_multi else [field]

    def _empty_history(self, alignments: tf.Tensor) -> tf.TensorArray | tuple[()]:
        if not self._alignment_history:
            return ()
        return tf.TensorArray(alignments.dtype, 0, dynamic_size=True, element_shape=alignments.shape)

    def _batch_size_checks(self, batch_size: TensorLike, error_message: str) -> list[tf.Operation]:
        sizes = [mechanism.batch_size for mechanism in self._attention_mechanisms]
        return [v1.assert_equal(batch_size, size, message=error_message) for size in sizes]

    def _of_equal_batch(self, values: Nested, batch_size: TensorLike) -> Nested:
        # Without the check, a memory of one sequence would be broadcast over the whole batch.
        with tf.control_dependencies(self._batch_size_checks(batch_size, _UNEQUAL_BATCHES)):
            return tf.nest.map_structure(tf.identity, values)


def _as_tuple(value: object) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple) else (value,)


def _attention_layers(
    mechanisms: Sequence[Any], sizes: int | Sequence[int] | None, layers: KerasLayer | Sequence[KerasLayer] | None
) -> tuple[KerasLayer, ...] | None:
    if sizes is None and layers is None:
        return None
    if sizes is not None and layers is not None:
        raise ConfigError("AttentionWrapper takes attention_layer_size or attention_layer, got both.")
    given = _as_tuple(layers if sizes is None else sizes)
    if len(given) != len(mechanisms):
        raise ConfigError(f"Each of the {len(mechanisms)} attention mechanisms needs a layer, got {len(given)}.")
    if sizes is None:
        return given
    pairs = zip(given, mechanisms, strict=True)
    return tuple(v1.layers.Dense(size, use_bias=False, name="attention_layer", dtype=one.dtype) for size, one in pairs)


def _attention_width(cell: RNNCell, mechanisms: Sequence[Any], layers: Sequence[KerasLayer] | None) -> int:
    depths = [int(mechanism.values.shape[-1]) for mechanism in mechanisms]
    if layers is None:
        return sum(depths)
    shapes = [tf.TensorShape([None, cell.output_size + depth]) for depth in depths]
    return sum(int(layer.compute_output_shape(shape)[-1]) for layer, shape in zip(layers, shapes, strict=True))
