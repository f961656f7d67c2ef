"""The housekeeping of a training run, and the loop that keeps it cheap.

A `MonitoredSession` spends longer on its hooks than a small model spends on a step. Our own hooks are therefore
`StepHook`s, which need only the step and the loss. When a run has no other hooks, `FastLoop` runs the steps directly
and calls them itself. With a user's hook present, every step goes through the session and all its hooks.
"""

import contextlib
import dataclasses
import logging
import math
import re
import time
from collections.abc import Sequence
from typing import Any

import rich.progress
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving.events import event_writer

_log = logging.getLogger(__name__)
_NODE = re.compile(r"\{\{node ([^\s}]+)\}\}")


@dataclasses.dataclass(frozen=True)
class Step:
    """The tensors of one training step.

    Attributes:
        train_op: the step itself.
        loss: its loss.
        current: the global step, to be read between steps.
        reached: the global step once `train_op` has run.
    """

    train_op: Any
    loss: tf.Tensor
    current: tf.Tensor
    reached: tf.Tensor


class StepHook(v1.train.SessionRunHook):
    """A hook that looks only at the step and the loss."""

    #: True while the next step must go through `before_run` and `after_run`.
    needs_hooks = False

    def __init__(self, step: Step) -> None:
        self._step = step
        self._request = v1.train.SessionRunArgs((step.reached, step.loss))

    def after_step(self, session: v1.Session, step: int, loss: float) -> bool | None:
        """Called after each step. Returns true to stop training."""
        raise NotImplementedError

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        return self._request

    def after_run(self, run_context: Any, run_values: Any) -> None:
        if self.after_step(run_context.session, *run_values.results):
            run_context.request_stop()


class FastLoop(v1.train.SessionRunHook):
    """The last hook of a run whose hooks are all `StepHook`s: it runs further steps until one needs the hooks again.

    Being a hook, it leaves the end of input, errors and recovery from a lost server to the `MonitoredSession`.
    """

    def __init__(self, step: Step, hooks: Sequence[StepHook]) -> None:
        self._step = step
        self._hooks = hooks

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._run = session.make_callable([self._step.reached, self._step.loss, self._step.train_op])
        self._coordinator = coord

    def after_run(self, run_context: Any, run_values: Any) -> None:
        session, stop = run_context.session, run_context.stop_requested
        needs_hooks = any(hook.needs_hooks for hook in self._hooks)
        while not (stop or needs_hooks or self._coordinator.should_stop()):
            try:
                step, loss, _ = self._run()
            except tf.errors.OpError as error:
                raise _with_origin(error, session.graph) from None
            for hook in self._hooks:
                stop = hook.after_step(session, step, loss) or stop
                needs_hooks = needs_hooks or hook.needs_hooks
        if stop:
            run_context.request_stop()


def _with_origin(error: tf.errors.OpError, graph: tf.Graph) -> tf.errors.OpError:
    """The error with its op, whose stack trace it then shows. `Session.run` adds that, and a callable does not."""
    for name in _NODE.findall(error.message):
        with contextlib.suppress(KeyError):  # A node inside a function.
            op = graph.get_operation_by_name(name)
            return type(error)(op.node_def, op, error.message)
    return error


class StepLimitHook(StepHook):
    """Stops after `steps` more steps or at `max_steps`, and moves the progress bar towards that."""

    def __init__(
        self, step: Step, steps: int | None, max_steps: int | None, bar: rich.progress.Progress | None
    ) -> None:
        super().__init__(step)
        self._steps = steps
        self._last = max_steps
        self._bar = bar
        self._next_redraw = 0.0

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        first = session.run(self._step.current)
        if self._last is None and self._steps is not None:
            self._last = first + self._steps
        if self._last is not None and first >= self._last:  # A worker that joins when the others have finished.
            coord.request_stop()
        if self._bar and not self._bar.task_ids:
            self._bar.add_task("", total=self._last, completed=int(first))

    def after_step(self, session: v1.Session, step: int, loss: float) -> bool:
        done = self._last is not None and step >= self._last
        if self._bar and (done or time.monotonic() >= self._next_redraw):
            self._next_redraw = time.monotonic() + 0.1
            self._bar.update(self._bar.task_ids[0], completed=int(step), description=f"loss {loss:.4g}")
        return done

    def end(self, session: v1.Session) -> None:
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=int(session.run(self._step.current)))


class LossHook(StepHook):
    """Raises on a NaN loss, logs the loss every `log_every` steps, and warns of a run that gets nowhere."""

    def __init__(self, step: Step, log_every: int | None) -> None:
        super().__init__(step)
        self._log_every = log_every
        self._runs = 0
        self._loss: float | None = None

    def after_create_session(self, session: v1.Session, coord: Any) -> None:
        self._first = session.run(self._step.current)

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        if math.isnan(loss):
            _log.error("The loss is NaN at step %d. Check the inputs for NaN, or lower the learning rate.", step)
            raise v1.train.NanLossDuringTrainingError
        if self._log_every and self._runs % self._log_every == 0:
            inform("loss = %s, step = %d", loss, step)
        self._runs += 1
        self._loss = loss
        if self._runs == 100:
            self._warn_if_stuck(step)

    def end(self, session: v1.Session) -> None:
        if self._runs:
            inform("Loss for final step: %s.", self._loss)
        else:
            _log.warning("Training made no steps: input_fn gave no batch, or the last step had been reached.")
        if 0 < self._runs < 100:
            self._warn_if_stuck(session.run(self._step.current))

    def _warn_if_stuck(self, step: int) -> None:
        if step == self._first:
            _log.warning(
                "The global step is still %d after %d runs of train_op, so no step limit is reached and nothing is "
                "saved. Pass global_step=tf.compat.v1.train.get_global_step() to minimize(), or set a Keras "
                "optimizer's iterations to it.",
                step,
                self._runs,
            )


class SpeedHook(StepHook):
    """Records `global_step/sec`."""

    def __init__(self, step: Step, folder: str, every: int) -> None:
        super().__init__(step)
        self._folder = folder
        self._timer = v1.train.SecondOrStepTimer(every_steps=every)

    def begin(self) -> None:
        self._events = event_writer(self._folder)
        self._tag = f"{v1.train.get_global_step().op.name}/sec"

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        if self._timer.should_trigger_for_step(step):
            seconds, steps = self._timer.update_last_triggered_step(step)
            if seconds:
                value = v1.Summary.Value(tag=self._tag, simple_value=steps / seconds)
                self._events.add_summary(v1.Summary(value=[value]), step)
                inform("%s: %g", self._tag, steps / seconds)

    def end(self, session: v1.Session) -> None:
        self._events.flush()


class SummaryHook(StepHook):
    """Computes the scaffold's summaries along with the first step, and then every `every` steps."""

    needs_hooks = True

    def __init__(self, step: Step, folder: str, every: int, scaffold: v1.train.Scaffold) -> None:
        super().__init__(step)
        self._folder = folder
        self._every = every
        self._scaffold = scaffold
        self._written_at: int | None = None

    def begin(self) -> None:
        self._events = event_writer(self._folder)

    def before_run(self, run_context: Any) -> v1.train.SessionRunArgs:
        ops = self._scaffold.summary_op if self.needs_hooks else None
        return v1.train.SessionRunArgs((self._step.reached, [] if ops is None else tf.nest.flatten(ops)))

    def after_run(self, run_context: Any, run_values: Any) -> None:
        step, summaries = run_values.results
        if self._written_at is None:
            # TensorBoard drops what an interrupted run wrote past this step.
            self._events.add_session_log(v1.SessionLog(status=v1.SessionLog.START), step)
        if self.needs_hooks:
            self._written_at = step
        for summary in summaries:
            self._events.add_summary(summary, step)
        self.after_step(run_context.session, step, math.nan)

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        self.needs_hooks = self._written_at is None or step + 1 >= self._written_at + self._every

    def end(self, session: v1.Session) -> None:
        self._events.flush()
