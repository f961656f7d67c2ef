"""tf.contrib.rnn's block and fused cells, with the variable names of their checkpoints.

A fused cell takes a whole sequence, time first: a `[time, batch, features]` tensor, or a list with one tensor a step.
"""

import abc
from collections.abc import Callable

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base import keras_private
from estimator_export._base.tensor_types import Reuse, RNNCell, RNNState, TensorLike, VariableScope
from estimator_export.errors import ConfigError

_unconverted = tf.autograph.experimental.do_not_convert  # Keras would spend a second on rewriting each `call`.


class _BlockLSTM:
    """The variables and the op that both LSTMs share. TensorFlow has no gradient left for its one-step op."""

    add_weight: Callable[..., tf.Variable]

    def _configure(self, num_units: int, forget_bias: float, cell_clip: float | None, use_peephole: bool) -> None:
        self._units = num_units
        self._forget = forget_bias
        self._clip = -1 if cell_clip is None else cell_clip
        self._has_peepholes = use_peephole

    def build(self, input_shape: tf.TensorShape) -> None:
        width = tf.TensorShape(input_shape).as_list()[-1]
        if width is None:
            raise ConfigError(f"{type(self).__name__} needs inputs whose last size is known, got shape {input_shape}.")
        self._kernel = self.add_weight("kernel", [width + self._units, 4 * self._units])
        self._bias = self.add_weight("bias", [4 * self._units], initializer=v1.zeros_initializer())
        gates = "ifo" if self._has_peepholes else ""
        self._peepholes = [self.add_weight(f"w_{gate}_diag", [self._units]) for gate in gates]
        self.built = True

    def _run(self, inputs: tf.Tensor, state: RNNState, steps: TensorLike) -> tuple[tf.Tensor, tf.Tensor]:
        """The memory and the output after each of the first `steps` steps."""
        if len(state) != 2:
            raise ConfigError(f"An LSTM's state must be a pair (c, h), got {len(state)} items.")
        input_gate, forget_gate, output_gate = self._peepholes or [tf.zeros([self._units], inputs.dtype)] * 3
        result = tf.raw_ops.BlockLSTM(
            seq_len_max=tf.cast(steps, tf.int64),
            x=inputs,
            cs_prev=state[0],
            h_prev=state[1],
            w=self._kernel,
            wci=input_gate,
            wcf=forget_gate,
            wco=output_gate,
            b=self._bias,
            forget_bias=self._forget,
            cell_clip=self._clip,
            use_peephole=self._has_peepholes,
        )
        return result.cs, result.h


class LSTMBlockCell(_BlockLSTM, v1.nn.rnn_cell.LSTMCell):
    """An LSTM cell whose step is one op."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: tf.DType | None = None,
        reuse: Reuse = None,
        name: str = "lstm_cell",
    ) -> None:
        super().__init__(num_units, reuse=reuse, name=name, dtype=dtype)
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    @_unconverted
    def call(self, inputs: tf.Tensor, state: RNNState) -> tuple[tf.Tensor, RNNState]:
        memory, output = (tf.squeeze(one_step, 0) for one_step in self._run(inputs[None], state, 1))
        return output, v1.nn.rnn_cell.LSTMStateTuple(memory, output)


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """The cell that opens, on any device, a checkpoint of cuDNN's LSTM."""

    def __init__(self, num_units: int, reuse: Reuse = None) -> None:
        super().__init__(num_units, forget_bias=0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class LSTMBlockFusedCell(_BlockLSTM, v1.layers.Layer):
    """An LSTM whose whole sequence is one op. Its outputs are 0 past each row's `sequence_length`."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Reuse = None,
        dtype: tf.DType | None = None,
        name: str = "lstm_fused_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, **keras_private.reuse_argument(reuse))
        self._configure(num_units, forget_bias, cell_clip, use_peephole)

    @property
    def num_units(self) -> int:
        """The width of the output."""
        return self._units

    def __call__(self, inputs: TensorLike, *args: object, **kwargs: object) -> tuple[tf.Tensor, RNNState]:
        if not isinstance(inputs, list):
            return super().__call__(inputs, *args, **kwargs)
        outputs, state = super().__call__(tf.stack(inputs), *args, **kwargs)
        return tf.unstack(outputs), state

    @_unconverted
    def call(
        self,
        inputs: tf.Tensor,
        initial_state: RNNState | None = None,
        dtype: tf.DType | None = None,
        sequence_length: TensorLike | None = None,
    ) -> tuple[tf.Tensor, RNNState]:
        inputs.shape.assert_has_rank(3)
        steps, rows = tf.shape(inputs)[0], tf.shape(inputs)[1]
        if initial_state is None:
            initial_state = [tf.zeros([rows, self._units], dtype or inputs.dtype)] * 2
        if sequence_length is None:
            memories, outputs = self._run(inputs, initial_state, steps)
            return outputs, v1.nn.rnn_cell.LSTMStateTuple(memories[-1], outputs[-1])

        lengths = tf.cast(sequence_length, tf.int32)
        fits = v1.assert_less_equal(lengths, steps, message="An LSTM's sequence_length is longer than its inputs.")
        is_length = v1.assert_non_negative(lengths, message="An LSTM's sequence_length is negative.")
        with tf.control_dependencies([fits, is_length]):  # On TensorFlow 2.15, the op would end the process.
            memories, outputs = self._run(inputs, initial_state, tf.reduce_max(lengths))
        present = tf.transpose(tf.sequence_mask(lengths, steps, outputs.dtype))
        outputs *= present[:, :, None]
        ends = tf.stack([lengths, tf.range(rows)], axis=1)
        memory = tf.gather_nd(tf.concat([[initial_state[0]], memories], axis=0), ends)
        output = tf.gather_nd(tf.concat([[initial_state[1]], outputs], axis=0), ends)
        return outputs, v1.nn.rnn_cell.LSTMStateTuple(memory, output)


class GRUBlockCellV2(v1.nn.rnn_cell.GRUCell):
    """A `GRUCell`, whose size may also be given as `cell_size`."""

    def __init__(
        self, num_units: int | None = None, cell_size: int | None = None, reuse: Reuse = None, name: str = "gru_cell"
    ) -> None:
        if (num_units is None) == (cell_size is None):
            raise ConfigError(f"A GRU block cell takes num_units or cell_size, got {num_units} and {cell_size}.")
        super().__init__(num_units or cell_size, reuse=reuse, name=name)

    @_unconverted
    def call(self, inputs: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return super().call(inputs, state)


_OLDER_GRU_NAMES = {"gates/kernel": "w_ru", "gates/bias": "b_ru", "candidate/kernel": "w_c", "candidate/bias": "b_c"}


class GRUBlockCell(GRUBlockCellV2):
    """The same, with older names for its variables."""

    def add_weight(self, name: str, *args: object, **kwargs: object) -> tf.Variable:
        return super().add_weight(_OLDER_GRU_NAMES.get(name, name), *args, **kwargs)


class FusedRNNCell(abc.ABC):
    """The base of what runs over a whole sequence."""

    @abc.abstractmethod
    def __call__(
        self,
        inputs: TensorLike,
        initial_state: RNNState | None = None,
        dtype: tf.DType | None = None,
        sequence_length: TensorLike | None = None,
        scope: VariableScope = None,
    ) -> tuple[tf.Tensor, RNNState]:
        """Returns the outputs, in the form of the inputs, and the last state."""


class FusedRNNCellAdaptor(FusedRNNCell):
    """An ordinary cell as a fused one."""

    def __init__(self, cell: RNNCell, use_dynamic_rnn: bool = False) -> None:
        self._cell = cell
        self._dynamic = use_dynamic_rnn

    def __call__(
        self,
        inputs: TensorLike,
        initial_state: RNNState | None = None,
        dtype: tf.DType | None = None,
        sequence_length: TensorLike | None = None,
        scope: VariableScope = None,
    ) -> tuple[tf.Tensor, RNNState]:
        options = {"initial_state": initial_state, "dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        as_list = isinstance(inputs, list)
        if self._dynamic:
            stacked = tf.stack(inputs) if as_list else inputs
            outputs, state = v1.nn.dynamic_rnn(self._cell, stacked, time_major=True, **options)
            return tf.unstack(outputs) if as_list else outputs, state
        outputs, state = v1.nn.static_rnn(self._cell, inputs if as_list else tf.unstack(inputs), **options)
        return outputs if as_list else tf.stack(outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    """A fused cell that reads each row from its end. The outputs are in the inputs' order."""

    def __init__(self, cell: FusedRNNCell) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: TensorLike,
        initial_state: RNNState | None = None,
        dtype: tf.DType | None = None,
        sequence_length: TensorLike | None = None,
        scope: VariableScope = None,
    ) -> tuple[tf.Tensor, RNNState]:
        backwards = _reversed(inputs, sequence_length)
        outputs, state = self._cell(
            backwards, initial_state=initial_state, dtype=dtype, sequence_length=sequence_length, scope=scope
        )
        return _reversed(outputs, sequence_length), state


def _reversed(sequence: tf.Tensor | list[tf.Tensor], lengths: TensorLike) -> tf.Tensor:
    if isinstance(sequence, list):
        if lengths is not None:
            raise ConfigError(
                "TimeReversedFusedRNN got a list of steps with sequence_length, for which TensorFlow 1.15 read the "
                "padding first. Pass tf.stack(inputs). For a checkpoint that was trained so, call the inner cell on "
                "inputs[::-1], and reverse its outputs."
            )
        return sequence[::-1]
    if lengths is None:
        return tf.reverse(sequence, [0])
    return tf.reverse_sequence(sequence, lengths, seq_axis=0, batch_axis=1)
