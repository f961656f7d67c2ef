"""Runs the updates of layer state that `train_op` leaves out. Without them a model trains well and predicts badly."""

import collections
import functools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph.building.tensors import nodes_behind, value_of
from estimator_export._base.graph.graph import Graph, walk
from estimator_export._base.graph.ops import (
    ASSIGNMENTS,
    FUSED_BATCH_NORMS,
    SUBTRACTING_ASSIGNMENTS,
    SWITCHES,
    VARIABLE_OPS,
)

# Of batch normalisation, and of Keras 3's dropout.
_LAYER_STATE = re.compile(r"(^|/)(moving_(mean|var|stddev)|renorm_|seed_generator_state)[^/]*(/replica_\d+)?$")
_ASSIGNMENTS = ASSIGNMENTS | SUBTRACTING_ASSIGNMENTS
_MERGES = ("Merge", "RefMerge")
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
    running = nodes_behind(op.name for op in step_ops) if state else {}
    whole_graph = functools.cache(lambda: Graph(graph.as_graph_def()))
    idle = collections.defaultdict(list)
    for variable in state:
        writers = list(_writers(variable.outputs[0], whole_graph))
        if not any(op.name in running for op in writers):
            for op in writers:
                if _follows_the_step(op, variable, running):
                    idle[variable].append(op)
    with tf.name_scope("idle_updates"):
        return [IdleUpdatesHook(idle, step_ops)] if idle else []


def _writers(handle: tf.Tensor, whole_graph: Callable[[], Graph]) -> Iterator[tf.Operation]:
    """The ops that assign to a variable. For an assignment in a branch of `tf.cond`, the op that ends the branch."""
    for op in handle.consumers():
        if op.type in _ASSIGNMENTS and op.inputs[0] is handle:
            yield op
        elif op.type in SWITCHES:
            for inner in (*_writers(op.outputs[0], whole_graph), *_writers(op.outputs[1], whole_graph)):
                yield from _ends_of_branch(inner)
        elif op.type == "If":
            branches = whole_graph().callees(op.node_def)
            if any(node.op in _ASSIGNMENTS for branch in branches for node in branch.nodes.values()):
                yield op


def _ends_of_branch(start: tf.Operation) -> list[tf.Operation]:
    def followers(op: tf.Operation) -> list[tf.Operation]:
        if op.type in _MERGES:
            return []
        readers = [reader for output in op.outputs for reader in output.consumers()]
        return readers + [later for later in op.graph.get_operations() if op in later.control_inputs]

    return [op for op in walk([start], followers) if op.type in _MERGES]


def _follows_the_step(op: tf.Operation, variable: tf.Operation, running: Collection[str]) -> bool:
    """Whether `op` moves the variable on by what the step computes anyway, unlike an initialiser or a restore."""
    behind = nodes_behind(tensor.name for tensor in op.inputs if tensor.op is not variable)
    if op.type in ASSIGNMENTS and variable.name not in behind:
        return False
    if _is_seed(variable):
        return variable.name in running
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
