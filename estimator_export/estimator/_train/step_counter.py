"""Counting the steps of a model that does not count them. Checkpoints and limits go by the global step."""

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph import state
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.ops import RESTORES
from estimator_export.estimator._common.reporting import inform


class StepCounter:
    """Advances the global step after each run of `train_op`, if nothing else can.

    A step that stands still proves nothing: a model that accumulates gradients advances it only now and then.
    """

    def __init__(self, train_op: tf.Operation | tf.Tensor, *, has_hooks: bool) -> None:
        self._variable = v1.train.get_global_step()
        self._train_op = train_op
        self._has_hooks = has_hooks
        self._counts: bool | None = None
        with tf.name_scope("step_counter"), tf.device(self._variable.device):
            self._advance = tf.group(self._variable.assign_add(1))
            with tf.control_dependencies([self._advance]):
                self._advanced = self._variable.read_value()

    def after_run(self, session: v1.Session, first: int, step: int) -> int:
        """The global step, given its values at the start of the session and after this run."""
        if self._counts is None:
            self._counts = step == first and not self._has_writer(session.graph)
            if self._counts:
                inform("train_op does not advance the global step, so each run of it is counted as one step.")
        return session.run(self._advanced) if self._counts else step

    def _has_writer(self, graph: tf.Graph) -> bool:
        top = Frame.of(graph.as_graph_def())
        initializers = top.scope.upstream([self._variable.initializer.name])
        targets = list(top.scope.nodes) if self._has_hooks else [self._train_op.name]  # A hook may run any op.
        for frame, node, resource in state.writes(top, targets):
            if frame is top and (node.name in initializers or node.name.startswith("step_counter/")):
                continue
            is_restore = frame.origin(node.input[-1].lstrip("^"))[1].op in RESTORES
            if not is_restore and resource.name == self._variable.op.name:
                return True
        return False
