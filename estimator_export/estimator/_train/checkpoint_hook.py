"""Saving checkpoints during training."""

import math
import re
from collections.abc import Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.files import uris
from estimator_export._base.files.writing import write_whole
from estimator_export._base.tensor_types import Listener
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving.checkpoints import latest
from estimator_export.estimator._saving.events import event_writer
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._train.fast_loop import Step, StepHook

_HALF_WRITTEN = re.compile(r"model\.ckpt-[0-9]+_temp/?")


class CheckpointHook(StepHook):
    """Saves when a session starts, at each interval and at the end, and tells the listeners."""

    def __init__(
        self, step: Step, config: RunConfig, scaffold: v1.train.Scaffold, listeners: Sequence[Listener]
    ) -> None:
        super().__init__(step)
        self._folder = config.model_dir
        self._prefix = tf.io.gfile.join(self._folder, "model.ckpt")
        self._with_graph = config.checkpoint_save_graph_def
        self._scaffold = scaffold
        self._listeners = listeners
        self._timer = v1.train.SecondOrStepTimer(config.save_checkpoints_secs, config.save_checkpoints_steps)

    def begin(self) -> None:
        self._events = event_writer(self._folder)
        for name in filter(_HALF_WRITTEN.fullmatch, uris.names(self._folder)):
            tf.io.gfile.rmtree(tf.io.gfile.join(self._folder, name))
        for listener in self._listeners:
            listener.begin()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        meta_graph = self._describe(session.graph)
        if self._with_graph:
            # The same text as `tf.io.write_graph`'s but for the order of attributes, in a tenth of the time.
            write_whole({tf.io.gfile.join(self._folder, "graph.pbtxt"): str(meta_graph.graph_def).encode()})
        self._events.add_graph(session.graph)
        self._events.add_meta_graph(meta_graph)
        step = session.run(self._step.current)
        # TensorFlow overwrites a checkpoint in place, so rewriting the one just restored would put it at risk.
        self._save(session, step, write=not is_saved(self._folder, step))
        self._timer.update_last_triggered_step(step)

    def after_step(self, session: v1.Session, step: int, loss: float) -> bool:
        self._unsaved = True  # The global step need not have moved.
        if not self._timer.should_trigger_for_step(step) or math.isnan(loss):
            return False
        self._timer.update_last_triggered_step(step)
        return self._save(session, step)

    def end(self, session: v1.Session) -> None:
        step = session.run(self._step.current)
        if self._unsaved or step != self._timer.last_triggered_step():
            self._save(session, step)
        for listener in self._listeners:
            listener.end(session, step)
        self._events.flush()

    def _save(self, session: v1.Session, step: int, *, write: bool = True) -> bool:
        """Returns whether a listener asked to stop."""
        self._unsaved = False
        for listener in self._listeners:
            listener.before_save(session, step)
        if write:
            inform("Saving checkpoints for %d into %s.", step, self._prefix)
            self._write_checkpoint(session, step)
        elif self._with_graph:
            self._write_meta_graph(session.graph, f"{self._prefix}-{step}")
        self._events.add_session_log(v1.SessionLog(status=v1.SessionLog.CHECKPOINT, checkpoint_path=self._prefix), step)
        answers = [listener.after_save(session, step) for listener in self._listeners]
        return any(answers)

    def _write_checkpoint(self, session: v1.Session, step: int) -> None:
        saver = self._scaffold.saver
        # Any other saver may name or fill its .meta file in its own way.
        stock = type(saver) is v1.train.Saver and saver.saver_def and saver.saver_def.version == v1.train.SaverDef.V2
        path = saver.save(session, self._prefix, global_step=step, write_meta_graph=self._with_graph and not stock)
        if self._with_graph and stock:
            self._write_meta_graph(session.graph, path)

    def _write_meta_graph(self, graph: tf.Graph, checkpoint: str) -> None:
        if graph.version != self._described_version:  # A hook has unfinalized the graph and added to it.
            self._describe(graph)
        write_whole({f"{checkpoint}.meta": self._meta_file})

    def _describe(self, graph: tf.Graph) -> v1.MetaGraphDef:
        """Gives the meta graph, and keeps its bytes for each checkpoint to come."""
        graph_def = graph.as_graph_def(add_shapes=True)
        meta_graph = v1.train.export_meta_graph(
            graph=graph, graph_def=graph_def, saver_def=self._scaffold.saver.saver_def
        )
        self._meta_file = meta_graph.SerializeToString(deterministic=True) if self._with_graph else b""
        self._described_version = graph.version
        return meta_graph


def is_saved(folder: str, step: int) -> bool:
    """Whether the folder's latest checkpoint is that of `step`."""
    return latest(folder) == tf.io.gfile.join(folder, f"model.ckpt-{step}")
