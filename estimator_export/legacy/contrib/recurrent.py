"""The other cells, wrappers and stacks of tf.contrib.rnn that programs use most, with their variable names."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base import keras_private
from estimator_export._base.tensor_types import Reuse, RNNCell, RNNState, TensorLike, VariableScope
from estimator_export.errors import ConfigError

_Steps: TypeAlias = tf.Tensor | list[tf.Tensor]
_unconverted = tf.autograph.experimental.do_not_convert


class LayerNormBasicLSTMCell(v1.nn.rnn_cell.RNNCell):
    """An LSTM cell that normalises each gate and its memory, and can drop out what it writes to the memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: int | None = None,
        activation: Callable[..., tf.Tensor] = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: TensorLike = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Reuse = None,
    ) -> None:
        super().__init__(**keras_private.reuse_argument(reuse))
        self._units = num_units
        self._forget = forget_bias
        self._activation = activation
        self._normalises = layer_norm
        self._gain = norm_gain
        self._shift = norm_shift
        self._keep = dropout_keep_prob
        self._seed = dropout_prob_seed

    @property
    def state_size(self) -> int | tuple:
        return v1.nn.rnn_cell.LSTMStateTuple(self._units, self._units)

    @property
    def output_size(self) -> int:
        return self._units

    @_unconverted
    def call(self, inputs: tf.Tensor, state: RNNState) -> tuple[tf.Tensor, RNNState]:
        memory, output = state
        joined = tf.concat([inputs, output], axis=1)
        gates = tf.matmul(joined, v1.get_variable("kernel", [joined.shape[1], 4 * self._units], joined.dtype))
        if not self._normalises:
            gates += v1.get_variable("bias", [4 * self._units], joined.dtype)
        parts = zip(tf.split(gates, 4, axis=1), ("input", "transform", "forget", "output"), strict=True)
        write, candidate, keep, read = (self._normalised(part, scope) for part, scope in parts)
        candidate = self._activation(candidate)
        if not isinstance(self._keep, float) or self._keep < 1:
            candidate = tf.nn.dropout(candidate, 1.0 - self._keep, seed=self._seed)
        memory = self._normalised(memory * tf.sigmoid(keep + self._forget) + tf.sigmoid(write) * candidate, "state")
        output = self._activation(memory) * tf.sigmoid(read)
        return output, v1.nn.rnn_cell.LSTMStateTuple(memory, output)

    def _normalised(self, values: tf.Tensor, scope: str) -> tf.Tensor:
        if not self._normalises:
            return values
        with v1.variable_scope(scope):
            gamma = v1.get_variable("gamma", [self._units], values.dtype, v1.constant_initializer(self._gain))
            beta = v1.get_variable("beta", [self._units], values.dtype, v1.constant_initializer(self._shift))
        mean, variance = tf.nn.moments(values, [1], keepdims=True)
        return tf.nn.batch_normalization(values, mean, variance, beta, gamma, 1e-12)


class _Projecting(v1.nn.rnn_cell.RNNCell):
    """A cell with a dense layer on one side of it."""

    def __init__(
        self,
        cell: RNNCell,
        width: int,
        activation: Callable[..., tf.Tensor] | None,
        reuse: Reuse,
    ) -> None:
        super().__init__(**keras_private.reuse_argument(reuse))
        if width < 1:
            raise ConfigError(f"{type(self).__name__} needs a size of 1 or more, got {width}.")
        self._cell = cell
        self._width = width
        self._activation = activation
        self._dense: tuple[tf.Variable, ...] = ()

    @property
    def state_size(self) -> int | tuple:
        return self._cell.state_size

    def zero_state(self, batch_size: TensorLike, dtype: tf.DType) -> RNNState:
        return self._cell.zero_state(batch_size, dtype)

    def _projected(self, values: tf.Tensor) -> tf.Tensor:
        if not self._dense:
            kernel = v1.get_variable("kernel", [values.shape[1], self._width], values.dtype)
            self._dense = kernel, v1.get_variable("bias", [self._width], values.dtype, v1.zeros_initializer())
        projected = v1.nn.xw_plus_b(values, *self._dense)
        return self._activation(projected) if self._activation else projected


class OutputProjectionWrapper(_Projecting):
    """A cell whose output goes through a dense layer."""

    def __init__(
        self,
        cell: RNNCell,
        output_size: int,
        activation: Callable[..., tf.Tensor] | None = None,
        reuse: Reuse = None,
    ) -> None:
        super().__init__(cell, output_size, activation, reuse)

    @property
    def output_size(self) -> int:
        return self._width

    @_unconverted
    def call(self, inputs: tf.Tensor, state: RNNState) -> tuple[tf.Tensor, RNNState]:
        output, state = self._cell(inputs, state)
        return self._projected(output), state


class InputProjectionWrapper(_Projecting):
    """A cell whose input goes through a dense layer."""

    def __init__(
        self,
        cell: RNNCell,
        num_proj: int,
        activation: Callable[..., tf.Tensor] | None = None,
        input_size: int | None = None,
        reuse: Reuse = None,
    ) -> None:
        super().__init__(cell, num_proj, activation, reuse)

    @property
    def output_size(self) -> int | tuple:
        return self._cell.output_size

    @_unconverted
    def call(self, inputs: tf.Tensor, state: RNNState) -> tuple[tf.Tensor, RNNState]:
        return self._cell(self._projected(inputs), state)


def stack_bidirectional_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: _Steps,
    initial_states_fw: Sequence[RNNState] | None = None,
    initial_states_bw: Sequence[RNNState] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: TensorLike | None = None,
    scope: VariableScope = None,
) -> tuple[tf.Tensor, RNNState, RNNState]:
    """Bidirectional layers over a list of steps. Returns the top outputs, and each direction's last states."""

    def layer(below: _Steps, forward: RNNCell, backward: RNNCell, *states: RNNState | None) -> tuple:
        here = v1.get_variable_scope()
        return v1.nn.static_bidirectional_rnn(forward, backward, below, *states, dtype, sequence_length, here)

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def stack_bidirectional_dynamic_rnn(
    cells_fw: Sequence[RNNCell],
    cells_bw: Sequence[RNNCell],
    inputs: _Steps,
    initial_states_fw: Sequence[RNNState] | None = None,
    initial_states_bw: Sequence[RNNState] | None = None,
    dtype: tf.DType | None = None,
    sequence_length: TensorLike | None = None,
    parallel_iterations: int | None = None,
    time_major: bool = False,
    scope: VariableScope = None,
    swap_memory: bool = False,
) -> tuple[tf.Tensor, RNNState, RNNState]:
    """`stack_bidirectional_rnn` over one tensor."""

    def layer(below: _Steps, forward: RNNCell, backward: RNNCell, *states: RNNState | None) -> tuple:
        outputs, last_states = v1.nn.bidirectional_dynamic_rnn(
            forward, backward, below, sequence_length, *states, dtype, parallel_iterations, swap_memory, time_major
        )
        return tf.concat(outputs, axis=2), *last_states

    return _stacked(layer, inputs, scope, cells_fw, cells_bw, initial_states_fw, initial_states_bw)


def _stacked(
    layer: Callable[..., tuple],
    inputs: _Steps,
    scope: VariableScope,
    forward: Sequence[RNNCell],
    backward: Sequence[RNNCell],
    *initial_states: Sequence[RNNState] | None,
) -> tuple[tf.Tensor, RNNState, RNNState]:
    columns = [forward, backward, *(states or [None] * len(forward) for states in initial_states)]
    counts = [len(column) for column in columns]
    if not forward or len(set(counts)) > 1:
        raise ConfigError(f"Each layer needs a cell, and any initial state, for both directions. The counts: {counts}.")
    last_states = []
    with v1.variable_scope(scope or "stack_bidirectional_rnn"):
        for number, arguments in enumerate(zip(*columns, strict=True)):
            with v1.variable_scope(f"cell_{number}"):
                inputs, *states = layer(inputs, *arguments)
            last_states.append(states)
    last_forward, last_backward = zip(*last_states, strict=True)
    return inputs, last_forward, last_backward
