"""LSTM, GRU and plain recurrent cells, stacked or alone: the 1.x cells in a loop, Keras's layers, and the fused op.

A cell is known by its variables and by the ops of a step. The comparison with the original shows what else it did.
"""

import collections
import dataclasses
import re
from collections.abc import Collection
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import node_name
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, Value
from estimator_export._tools.keras.graph.contents import Weight
from estimator_export._tools.keras.graph.rules import loops
from estimator_export._tools.keras.graph.rules.loops import Loop
from estimator_export._tools.keras.keras3 import Symbolic
from estimator_export._tools.keras.weights.layouts import in_keras_order

_KINDS = {4: keras.layers.LSTM, 3: keras.layers.GRU, 1: keras.layers.SimpleRNN}
_ACTIVATIONS = ("Tanh", "Relu", "Relu6", "Elu", "Selu", "Softsign", "Softplus", "LSTMBlockCell")
_CLIPS = {"Minimum", "ClipByValue"}
_CELL_WEIGHT = re.compile(r".*(kernel|bias|biases|weights|[wb]_(ru|c))(_\d+)?")
_SWAP = (1, 0, 2)
_STEEPER = 1.2
"""Keras 2's hard sigmoid has the slope 1/5, and Keras 3's has 1/6."""
_NO_CELL = "it is a loop, and not one of LSTM, GRU or plain recurrent cells over one sequence"
_NO_OPTION = "Keras's LSTM has no peepholes, projection or clipping"


@dataclasses.dataclass(frozen=True)
class _Cell:
    """One recurrent layer. With `memory_first`, the graph lists an LSTM's two states the other way round."""

    kind: type
    config: dict[str, Any]
    weights: list[Weight]
    values: list[np.ndarray]
    memory_first: bool = False

    @property
    def state_count(self) -> int:
        return 2 if self.kind is keras.layers.LSTM else 1

    def __call__(
        self, builder: Builder, x: Symbolic, states: list[Symbolic] | None, mask: Symbolic | None, zeroes: bool
    ) -> tuple[Symbolic, list[Symbolic]]:
        """Each step's output and the last states, for a batch-major sequence."""
        order = -1 if self.memory_first else 1
        nodes = [node for weight in self.weights for node in weight.nodes]
        config = {**self.config, "return_sequences": True, "return_state": True, "zero_output_for_mask": zeroes}
        arguments = {"initial_state": states[::order]} if states else {}
        if mask is not None:
            arguments["mask"] = mask
        x = builder.dropped(x, (dropout for node in nodes for dropout in builder.training.before.get(node, ())))
        outputs, *finals = builder.call(self.kind, config, self.weights, self.values, x, **arguments)
        if mask is not None:  # Keras would hand the mask on to later layers, and to the loss.
            outputs = keras.ops.multiply(outputs, 1.0)
        outputs = builder.dropped(
            outputs, (dropout for node in nodes for dropout in builder.training.after.get(node, ()))
        )
        return outputs, finals[::order]


def _from_loop(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op = tensor.op
    loop = loops.ending_in(
        builder.contents, op.inputs[ops.LIST_STACKS[op.type]] if op.type in ops.LIST_STACKS else tensor
    )
    if loop is None:
        return None
    sequences = [one for one in loop.sequences if one.dtype.is_floating]
    masks = [one for one in loop.sequences if one.dtype == tf.bool]
    lengths = [one for one in loop.invariants if one.dtype.is_integer and one.shape.rank == 1]
    if len(sequences) != 1 or len(loop.sequences) > 1 + len(masks) or len(masks + lengths) > 1:
        raise Unsupported(_NO_CELL, loop.op)
    cells = _cells(builder, loop)
    # Under a mask, Keras also carries the last output along, to repeat it.
    extra, states = loop.states[: len(masks)], loop.states[len(masks) :]
    if not cells or len(states) != sum(cell.state_count for cell in cells):
        raise Unsupported(_NO_CELL, loop.op)
    initials = [state.initial for state in states]
    initials = [] if all(_is_zero(builder, one) for one in initials) else initials
    zeroes = bool(lengths) or any(not state.is_read for state in extra)

    def run(x: Symbolic, *others: Symbolic) -> dict[str, Symbolic]:
        x, mask = builder.transposed(x, _SWAP), None
        if masks:
            mask = keras.ops.transpose(others[0][..., 0] if len(others[0].shape) == 3 else others[0])
        elif lengths:
            mask = _before(sizes.shape_of(x)[1], builder.symbolic(others[0], lengths[0].dtype))
        given = [builder.symbolic(value, sequences[0].dtype) for value in others[len(masks + lengths) :]]
        finals: list[Symbolic] = []
        for cell in cells:
            x, last = cell(builder, x, given[len(finals) : len(finals) + cell.state_count], mask, zeroes)
            finals += last
        results = {name: final for state, final in zip(states, finals, strict=True) for name in state.finals}
        return {**results, "outputs": builder.transposed(x, _SWAP)}

    def build(*values: Value) -> Symbolic:
        if loop.op not in builder.shared:
            builder.shared[loop.op] = run(*values)
        if (result := builder.shared[loop.op].get("outputs" if op.type in ops.LIST_STACKS else tensor.name)) is None:
            raise Unsupported("it is neither the output nor the state of a recurrent cell")
        return result

    return Step([*sequences, *masks, *lengths, *initials], build)


def _before(steps: sizes.Size, lengths: Symbolic) -> Symbolic:
    """For each row, which steps lie before its length."""
    return keras.ops.less(sizes.along(sizes.positions(steps), 1, 2), keras.ops.reshape(lengths, (-1, 1)))


def _is_zero(builder: Builder, tensor: tf.Tensor) -> bool:
    contents = builder.contents
    if (value := contents.constant(tensor)) is not None:
        return not value.any()
    return bool(contents.made_by(tensor, "Fill", "ZerosLike")) and contents.frame.is_zeros(contents.source(tensor).name)


def _cells(builder: Builder, loop: Loop) -> list[_Cell]:
    """The cells of a loop, from the first to the last."""
    contents = builder.contents
    scopes: dict[str, dict[str, Weight]] = collections.defaultdict(dict)
    for tensor in loop.invariants:
        splitting = contents.made_by(tensor, "Unpack")  # Keras's GRU has its two biases in one variable.
        weight = contents.weight(splitting.inputs[0] if splitting else tensor)
        if weight and (not weight.is_constant or _CELL_WEIGHT.fullmatch(weight.name)):
            scopes[re.sub(r"/(gates|candidate)$", "", weight.scope)][weight.name] = weight
    kinds = collections.Counter(node.op for node in loop.body)
    has_gates = bool(kinds["Sigmoid"] or kinds["LSTMBlockCell"])
    clips = [node for node in loop.body if node.op in _CLIPS and tf.as_dtype(node.attr["T"].type).is_floating]
    fused = [node for node in loop.body if node.op == "LSTMBlockCell"]
    if (clips and has_gates) or any(node.attr["cell_clip"].f > 0 or node.attr["use_peephole"].b for node in fused):
        raise Unsupported(_NO_OPTION, loop.op)
    used = next((kind for kind in _ACTIVATIONS if kinds[kind]), None)
    activation = "tanh" if used == "LSTMBlockCell" else used and used.lower()
    forget_bias = fused[0].attr["forget_bias"].f if fused else _forget_bias(loop)
    cells = []
    for scope in sorted(scopes, key=lambda name: [int(number) for number in re.findall(r"\d+", name)]):
        weights = sorted(scopes[scope].values(), key=lambda weight: (-weight.stored.shape[-1], -weight.stored.ndim))
        is_keras = any("recurrent_kernel" in weight.name for weight in weights)
        cell = _keras_cell(weights, has_gates) if is_keras else _old_cell(loop, weights, forget_bias)
        is_plain = cell.kind is keras.layers.SimpleRNN
        cell.config["activation"] = activation or ("sigmoid" if is_plain and has_gates else None)
        cells.append(cell)
    return cells


def _forget_bias(loop: Loop) -> float:
    """The constant that a 1.x LSTM adds before its forget gate."""
    nodes = loop.scope.nodes
    for gate in (node for node in loop.body if node.op == "Sigmoid" and node.name in nodes):
        adding = nodes.get(node_name(gate.input[0]))
        for term in adding.input[:2] if adding and adding.op in ops.ADDS else ():
            if (value := loop.scope.constant(term)) is not None and value.size == 1:
                return value.item()
    return 0.0


def _old_cell(loop: Loop, weights: list[Weight], forget_bias: float) -> _Cell:
    """A 1.x cell has one matrix for its input and its state. A GRU has a second, for its candidate."""
    kernels, biases = ([one.stored for one in weights if one.stored.ndim == rank] for rank in (2, 1))
    if len(kernels) != len(biases) or len(kernels) > 2 or len(kernels + biases) != len(weights):
        is_lstm = any("lstm" in weight.name for weight in weights)
        raise Unsupported(_NO_OPTION if is_lstm else _NO_CELL, loop.op)
    if len({len(kernel) for kernel in kernels}) != 1:
        raise Unsupported(_NO_CELL, loop.op)
    kernel, bias = np.concatenate(kernels, axis=1), np.concatenate(biases)
    widths = [state.initial.shape[-1] for state in loop.states if state.initial.shape.rank]
    is_lstm = len(kernels) == 1 and ("lstm" in weights[0].name.lower() or len(bias) not in widths)
    if is_lstm and len(bias) % 4:
        raise Unsupported(_NO_CELL, loop.op)
    gates = 4 if is_lstm else 2 * len(kernels) - 1
    return _from_one_matrix(weights, kernel, bias, gates, forget_bias)


def _from_one_matrix(
    weights: list[Weight], kernel: np.ndarray, bias: np.ndarray, gates: int, forget_bias: float | None
) -> _Cell:
    """With no `forget_bias`, the gates are in Keras's order already."""
    units = len(bias) // gates
    if forget_bias is not None:
        kernel, bias = in_keras_order(kernel, units), in_keras_order(bias, units)
        if gates == 4:
            bias[units : 2 * units] += forget_bias
    config = {"units": units, "reset_after": False} if gates == 3 else {"units": units}
    return _Cell(_KINDS[gates], config, weights, [kernel[:-units], kernel[-units:], bias], memory_first=True)


def _keras_cell(weights: list[Weight], has_sigmoid: bool) -> _Cell:
    roles = {re.sub(r".*/|_\d+$", "", weight.name): weight for weight in weights}
    listed = [roles[role] for role in ("kernel", "recurrent_kernel", "bias") if role in roles]
    shape = roles["recurrent_kernel"].stored.shape
    if len(listed) != len(weights) or len(shape) != 2 or shape[1] // shape[0] not in _KINDS:
        raise Unsupported(_NO_CELL)
    units, gates = shape[0], shape[1] // shape[0]
    config: dict[str, Any] = {"units": units, "use_bias": "bias" in roles}
    values = [weight.stored for weight in listed]
    if gates == 3:
        config["reset_after"] = values[-1].shape == (2, 3 * units) and "bias" in roles
    if gates > 1 and not has_sigmoid:
        config["recurrent_activation"] = "hard_sigmoid"
        is_candidate = np.arange(gates * units) // units == 2
        values = [value * np.where(is_candidate, 1, _STEEPER).astype(value.dtype) for value in values]
    return _Cell(_KINDS[gates], config, listed, values)


def _fused(builder: Builder, tensor: tf.Tensor) -> Step | None:
    """`LSTMBlockFusedCell`, which runs all the steps in one op."""
    op = tensor.op
    limit, x, *initials = op.inputs[:4]
    kernel, bias = builder.weight(op.inputs[4]), builder.weight(op.inputs[8])
    if op.get_attr("use_peephole") or op.get_attr("cell_clip") > 0:
        raise Unsupported(_NO_OPTION)
    if tensor is not op.outputs[-1]:
        raise Unsupported("Keras's LSTM gives the outputs of all its steps, but not their memories")
    if not kernel or not bias:
        return None
    forget_bias = op.get_attr("forget_bias") if op.type == "BlockLSTM" else None
    cell = _from_one_matrix([kernel, bias], kernel.value, bias.value, 4, forget_bias)
    initials = [] if all(_is_zero(builder, one) for one in initials) else initials

    def build(steps: Value, sequence: Symbolic, *states: Value) -> Symbolic:
        sequence = builder.transposed(sequence, _SWAP)
        outputs, _ = cell(builder, sequence, [builder.symbolic(state, x.dtype) for state in states], None, False)
        is_run = _before(sizes.shape_of(sequence)[1], builder.symbolic(steps, limit.dtype))  # Later steps give zeros.
        outputs = keras.ops.multiply(outputs, keras.ops.expand_dims(keras.ops.cast(is_run, outputs.dtype), -1))
        return builder.transposed(outputs, _SWAP)

    return Step([limit, x, *initials], build)


RULES: list[tuple[Collection[str], Rule]] = [
    ((*ops.LIST_STACKS, "Exit", *ops.LOOPS), _from_loop),
    (("BlockLSTM", "BlockLSTMV2"), _fused),
]
