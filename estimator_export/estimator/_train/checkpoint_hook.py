"""Saving checkpoints during training."""

import math
import re
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving.events import event_writer
from estimator_export.estimator._train.fast_loop import Step, StepHook

_HALF_WRITTEN = re.compile(r"model\.ckpt-[0-9]+_temp/?")


class CheckpointHook(StepHook):
    """Saves when a session starts, at each interval and at the end, and tells the listeners."""

    def __init__(self, step: Step, config: Any, scaffold: v1.train.Scaffold, listeners: Sequence[Any]) -> None:
        super().__init__(step)
        self._folder = config.model_dir
        self._prefix = tf.io.gfile.join(self._folder, "model.ckpt")
        self._with_graph = config.checkpoint_save_graph_def
        self._scaffold = scaffold
        self._listeners = listeners
        self._timer = v1.train.SecondOrStepTimer(config.save_checkpoints_secs, config.save_checkpoints_steps)

    def begin(self) -> None:
        self._events = event_writer(self._folder)
        for name in filter(_HALF_WRITTEN.fullmatch, tf.io.gfile.listdir(self._folder)):
            tf.io.gfile.rmtree(tf.io.gfile.join(self._folder, name))
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        graph_def = session.graph.as_graph_def(add_shapes=True)
        if self._with_graph:
            tf.io.write_graph(graph_def, self._folder, "graph.pbtxt")
        self._events.add_graph(session.graph)
        self._events.add_meta_graph(
            v1.train.export_meta_graph(graph_def=graph_def, saver_def=self._scaffold.saver.saver_def)
        )
        step = session.run(self._step.current)
        # TensorFlow overwrites a checkpoint in place, so rewriting the one just restored would put it at risk.
        restored = tf.train.latest_checkpoint(self._folder) == f"{self._prefix}-{step}"
        self._save(session, step, write=not restored)
        self._timer.update_last_triggered_step(step)

    def after_step(self, session: v1.Session, step: int, loss: float) -> bool:
        if not self._timer.should_trigger_for_step(step) or math.isnan(loss):
            return False
        self._timer.update_last_triggered_step(step)
        return self._save(session, step)

    def end(self, session: v1.Session) -> None:
        step = session.run(self._step.current)
        if step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)
        self._events.flush()

    def _save(self, session: v1.Session, step: int, *, write: bool = True) -> bool:
        """Returns whether a listener asked to stop."""
        for listener in self._listeners:
            listener.before_save(session, step)
        if write:
            inform("Saving checkpoints for %d into %s.", step, self._prefix)
            self._scaffold.saver.save(session, self._prefix, global_step=step, write_meta_graph=self._with_graph)
        elif self._with_graph:
            self._scaffold.saver.export_meta_graph(f"{self._prefix}-{step}.meta")
        self._events.add_session_log(v1.SessionLog(status=v1.SessionLog.CHECKPOINT, checkpoint_path=self._prefix), step)
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)
