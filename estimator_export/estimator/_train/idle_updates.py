"""Runs the updates of layer state that `train_op` leaves out. Without them a model trains well and predicts badly."""

import collections
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph.building.tensors import nodes_behind, value_of
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import walk
from estimator_export._base.graph.ops import (
    ASSIGNMENTS,
    BRANCHES,
    FUSED_BATCH_NORMS,
    LOOPS,
    SUBTRACTING_ASSIGNMENTS,
    VARIABLE_OPS,
    is_feedable,
)
from estimator_export._base.graph.state import writes
from estimator_export._base.graph.variable_names import STATISTIC
from estimator_export._base.wire.messages import NodeDef

# Of batch normalisation, and of Keras 3's dropout.
_LAYER_STATE = re.compile(rf"(^|/)({STATISTIC}|seed_generator_state)[^/]*(/replica_\d+)?$")
_ASSIGNMENTS = ASSIGNMENTS | SUBTRACTING_ASSIGNMENTS
_STATISTICS = ("Mean", "Sum", *FUSED_BATCH_NORMS, "If")


class IdleUpdatesHook(v1.train.SessionRunHook):
    """Adds the updates to each step, except those of a variable that another hook has just changed. It goes last."""

    def __init__(self, updates: Mapping[tf.Operation, list[tf.Operation]], step_ops: Sequence[tf.Operation]) -> None:
        self._current = {variable.name: _read(variable) for variable in updates}
        self._updated = {}
        for variable, writers in updates.items():
            # Only a seed is read by the step. Other updates stay the ops that another hook may run in the same call.
            ops = [_after(step_ops, op) if _is_seed(variable) and op.type in _ASSIGNMENTS else op for op in writers]
            # A branch runs only what its outputs need.
            results = [tf.identity(output) for op in ops if op.type == "If" for output in op.outputs]
            with tf.control_dependencies([*ops, *results]):
                self._updated[variable.name] = _read(variable)

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._read_all = session.make_callable(self._current)
        self._values = self._read_all()

    def before_run(self, run_context: v1.train.SessionRunContext) -> v1.train.SessionRunArgs:
        before, self._values = self._values, self._read_all()
        idle = [name for name in before if np.array_equal(before[name], self._values[name])]
        return v1.train.SessionRunArgs({name: self._updated[name] for name in idle})

    def after_run(self, run_context: v1.train.SessionRunContext, run_values: v1.train.SessionRunValues) -> None:
        self._values.update(run_values.results)


def idle_update_hooks(step_ops: Sequence[tf.Operation]) -> list[IdleUpdatesHook]:
    """A hook, if a layer that `step_ops` run has updates in the current graph and they run none of them."""
    graph = v1.get_default_graph()
    variables = [op for op in graph.get_operations() if op.type in VARIABLE_OPS]
    state = [variable for variable in variables if _LAYER_STATE.search(variable.name)]
    if not state:
        return []
    running = nodes_behind(op.name for op in step_ops)
    assignments = _assignments(graph)
    idle = {}
    for variable in state:
        if not any(op.name in running for one in assignments[variable.name] for op in one.runners):
            moving = (op for one in assignments[variable.name] if one.moves(variable) for op in one.runners)
            if updates := [op for op in dict.fromkeys(moving) if _follows_the_step(op, variable, running)]:
                idle[variable] = updates
    with tf.name_scope("idle_updates"):
        return [IdleUpdatesHook(idle, step_ops)] if idle else []


class _Assignment(NamedTuple):
    """An assignment to a variable, and the ops that a session can run for it: itself, or what it lies within."""

    frame: Frame
    node: NodeDef
    runners: list[tf.Operation]

    def moves(self, variable: tf.Operation) -> bool:
        """Whether the new value depends on the old one, unlike that of an initialiser or a restore."""
        sources = self.frame.sources(self.node.input[1:2])
        return self.node.op in SUBTRACTING_ASSIGNMENTS or any(node.name == variable.name for _, node in sources)


def _assignments(graph: tf.Graph) -> Mapping[str, list[_Assignment]]:
    """The assignments to each variable of layer state."""
    top = Frame.of(graph.as_graph_def(), is_feedable)  # A hook may feed a switch.

    def onward(op: tf.Operation) -> Iterator[tf.Operation]:
        """What lies in a 1.x branch runs for the op that ends the branch."""
        later = () if _runs_alone(op) else top.scope.followers[op.name]
        return (graph.get_operation_by_name(node.name) for node in later)

    found = collections.defaultdict(list)
    for frame, node, variable in writes(top, top.scope.nodes):
        if node.op in _ASSIGNMENTS and _LAYER_STATE.search(variable.name):
            reached = walk([graph.get_operation_by_name(frame.outermost(node).name)], onward)
            found[variable.name].append(_Assignment(frame, node, list(filter(_runs_alone, reached))))
    return found


def _runs_alone(op: tf.Operation) -> bool:
    """Whether an op lies outside every 1.x branch. A 2.x branch or loop cannot be fetched, but can be waited for."""
    return op.graph.is_fetchable(op) or op.type in BRANCHES | LOOPS


def _follows_the_step(op: tf.Operation, variable: tf.Operation, running: Collection[str]) -> bool:
    """Whether `op` moves the variable on by what the step computes anyway."""
    if _is_seed(variable):
        return variable.name in running
    behind = nodes_behind(tensor.name for tensor in op.inputs)
    statistics = [name for name, node in behind.items() if node.op in _STATISTICS]
    return bool(statistics) and all(name in running for name in statistics)


def _is_seed(variable: tf.Operation) -> bool:
    return "seed_generator_state" in variable.name


def _after(step_ops: Sequence[tf.Operation], assignment: tf.Operation) -> tf.Operation:
    """A copy of an assignment that waits for the step. Otherwise the step could read the next step's seed."""
    with tf.control_dependencies([*step_ops, *assignment.control_inputs]), tf.device(assignment.device):
        return assignment.graph.create_op(
            assignment.type, list(assignment.inputs), attrs=dict(assignment.node_def.attr)
        )


def _read(variable: tf.Operation) -> tf.Tensor:
    """A copy of the value, which a later assignment leaves alone."""
    with tf.device(variable.device):
        return tf.cast(value_of(variable.outputs[0]), tf.float64)
