"""The hooks that every training run has: its limit, its loss, its speed and its summaries."""

import logging
import math
import time

import rich.progress
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import RunContext, RunValues
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving.events import event_writer
from estimator_export.estimator._train.fast_loop import Step, StepHook

_log = logging.getLogger(__name__)


class EmptyInputHook(StepHook):
    """Refuses a run whose input ends before the first step. It must be the first hook, so that nothing is exported."""

    _has_tried = _has_run = False

    def before_run(self, run_context: v1.train.SessionRunContext) -> None:
        self._has_tried = True

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        self._has_run = True

    def end(self, session: v1.Session) -> None:
        if self._has_tried and not self._has_run:
            raise ConfigError(
                "The training input_fn gave no batch, so nothing was trained. Check that its files exist, and that no "
                "filter or drop_remainder=True leaves out every example."
            )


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
        self._logged_at = 0.0
        self._loss: float | None = None

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._first = session.run(self._step.current)

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        if math.isnan(loss):
            _log.error("The loss is NaN at step %d. Check the inputs for NaN, or lower the learning rate.", step)
            raise v1.train.NanLossDuringTrainingError
        if self._log_every and self._runs % self._log_every == 0:
            self._log_loss(step, loss)
        self._runs += 1
        self._loss = loss
        if self._runs == 100 and step == self._first:
            _log.warning(
                "The global step is still %d after 100 runs of train_op. Step limits and checkpoint intervals wait "
                "for it. If that is not meant, pass global_step=tf.compat.v1.train.get_global_step() to minimize().",
                step,
            )

    def end(self, session: v1.Session) -> None:
        if self._runs:
            inform("Loss for final step: %s.", self._loss)
        else:
            inform("Training made no steps: the last step or the end of the input had been reached.", headline=True)

    def _log_loss(self, step: int, loss: float) -> None:
        """The line is tf.estimator's, which scrapers read. It gives the step that the loss was computed at."""
        now = time.monotonic()
        elapsed = f" ({now - self._logged_at:.3f} sec)" if self._runs else ""
        self._logged_at = now
        inform("loss = %s, step = %d%s", loss, max(step - 1, self._first), elapsed)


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
    """Computes the scaffold's summaries along with the first step, and then every `every` steps.

    Without a folder it writes nothing, and only runs the ops that a chief in lockstep runs.
    """

    def __init__(self, step: Step, folder: str | None, every: int, scaffold: v1.train.Scaffold) -> None:
        super().__init__(step)
        self._folder = folder
        self._every = every
        self._scaffold = scaffold
        self._written_at: int | None = None
        self._due = True

    def begin(self) -> None:
        self._events = event_writer(self._folder) if self._folder else None

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs | None:
        if not self._due:
            return None
        ops = self._scaffold.summary_op
        return v1.train.SessionRunArgs((self._step.reached, [] if ops is None else tf.nest.flatten(ops)))

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        step, summaries = run_values.results
        if self._events:
            if self._written_at is None:
                # TensorBoard drops what an interrupted run wrote past this step.
                self._events.add_session_log(v1.SessionLog(status=v1.SessionLog.START), step)
            for summary in summaries:
                self._events.add_summary(summary, step)
        self._written_at = step
        self.after_step(run_context.session, step, math.nan)

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        self._due = self._written_at is None or step + 1 >= self._written_at + self._every

    def end(self, session: v1.Session) -> None:
        if self._events:
            self._events.flush()
