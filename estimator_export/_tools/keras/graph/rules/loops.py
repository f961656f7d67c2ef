"""A loop over the steps of a sequence, read alike from TensorFlow 1's nodes and from TensorFlow 2's one op."""

import dataclasses
import re
from collections.abc import Iterable

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Scope, walk
from estimator_export._base.wire.messages import NodeDef
from estimator_export._tools.keras.graph.contents import Contents


@dataclasses.dataclass(frozen=True)
class State:
    """Floats that each step hands to the next. `finals` name the tensor that leaves the loop, if the graph has it."""

    initial: tf.Tensor
    finals: tuple[str, ...]
    is_read: bool


@dataclasses.dataclass(frozen=True)
class Loop:
    """A loop's parts.

    Attributes:
        op: The op that stands for it.
        body: The nodes of one step, which lie in `scope`.
        sequences: The tensors of which each step reads a slice. Their first axis is time.
        invariants: The other tensors that the steps read.
    """

    op: tf.Operation
    scope: Scope
    body: list[NodeDef]
    sequences: list[tf.Tensor]
    invariants: list[tf.Tensor]
    states: list[State]


def ending_in(contents: Contents, tensor: tf.Tensor) -> Loop | None:
    """The loop that a tensor leaves."""
    op = contents.made_by(tensor, "Exit", *ops.LOOPS)
    if op is None:
        return None
    return _of_nodes(contents, op.inputs[0].op.inputs[1].op) if op.type == "Exit" else _of_functions(contents, op)


def _of_nodes(contents: Contents, condition: tf.Operation) -> Loop:
    switches = sorted((op for op in condition.outputs[0].consumers() if op.type == "Switch"), key=_number)
    merges = [switch.inputs[0].op for switch in switches]
    inside = list(walk(merges, lambda op: [] if op.type in ops.ENTERS else [one.op for one in op.inputs]))
    states = []
    for switch, merge in zip(switches, merges, strict=True):
        initial = merge.inputs[0].op.inputs[0]
        if initial.dtype.is_floating and initial.shape.rank != 0:  # An array's flow is a float too.
            finals = tuple(op.outputs[0].name for op in switch.outputs[0].consumers())
            is_read = any(op.outputs[0].consumers() for op in switch.outputs[1].consumers())
            states.append(State(initial, finals, is_read))
    given = [op.inputs[0] for op in inside if op.type in ops.ENTERS and op.get_attr("is_constant")]
    body = [op.node_def for op in inside]
    return Loop(condition, contents.flat.scope, body, *_apart(contents, given), states)


def _of_functions(contents: Contents, op: tf.Operation) -> Loop:
    graph = contents.flat.graph
    step = next(graph.callees(op.node_def))
    states, given = [], []
    for initial, final, argument in zip(op.inputs, op.outputs, step.arguments, strict=True):
        if step.hands_on(final.value_index):
            uses = graph.uses(argument, lambda node, _: node.op == "Identity", step)
            given += [initial] if any(node.op != "Identity" for _, node, _ in uses) else []
        elif initial.dtype.is_floating:
            states.append(State(initial, (final.name,), argument in step.readers))
    return Loop(op, step, graph.run_by(op.name), *_apart(contents, given), states)


def _apart(contents: Contents, given: Iterable[tf.Tensor]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
    """The sequences and the invariants among what a loop is given."""
    sequences, invariants = [], []
    for tensor in {one.name: one for one in map(contents.source, given)}.values():
        if listing := contents.made_by(tensor, *ops.LIST_MAKERS):
            sequences.append(listing.inputs[ops.LIST_MAKERS[listing.type]])
        elif tensor.op.type != "TensorArrayV3":
            invariants.append(tensor)
    return sequences, invariants


def _number(op: tf.Operation) -> int:
    """A loop's variables are numbered in their order."""
    match = re.search(r"_(\d+)$", op.name)
    return int(match[1]) if match else 0
