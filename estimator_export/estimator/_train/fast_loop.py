"""The loop that runs the training steps and calls the hooks around each.

A `MonitoredSession` spends longer on working out each step's fetches than a small model spends on the step. So it is
left with one hook, `FastLoop`, which treats the others exactly as the session would, and runs each step through a
callable. The session still deals with the end of input, with errors and with recovery from a lost server.
"""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import RunContext, RunValues
from estimator_export.estimator._train.callables import CallableCache
from estimator_export.estimator._train.step_counter import StepCounter


@dataclasses.dataclass(frozen=True)
class Step:
    """The tensors of one training step.

    Attributes:
        train_op: the step itself.
        loss: its loss.
        current: the global step, to be read between steps.
        reached: the global step once `train_op` has run.
        counter: advances the global step if the model does not.
    """

    train_op: tf.Operation
    loss: tf.Tensor
    current: tf.Tensor
    reached: tf.Tensor
    counter: StepCounter


class StepHook(v1.train.SessionRunHook):
    """A hook that is told the step and the loss without having to fetch them."""

    def __init__(self, step: Step) -> None:
        self._step = step

    def after_step(self, session: v1.Session, step: int, loss: float) -> bool | None:
        """Called in place of `after_run` if `before_run` asked for nothing. Returns true to stop training."""
        raise NotImplementedError


def run(creator: v1.train.SessionCreator, step: Step, hooks: Sequence[v1.train.SessionRunHook]) -> None:
    """Trains until the input ends or a hook asks to stop."""
    with v1.train.MonitoredSession(creator, [FastLoop(step, hooks)]) as session:
        while not session.should_stop():
            session.run([])


class FastLoop(v1.train.SessionRunHook):
    """Passes each call on to `hooks`. After a run of the session, it runs steps until something asks it to stop."""

    def __init__(self, step: Step, hooks: Sequence[v1.train.SessionRunHook]) -> None:
        self._step = step
        self._hooks = hooks

    def begin(self) -> None:
        for hook in self._hooks:
            hook.begin()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._callables = CallableCache(session)
        self._coordinator = coord
        for hook in self._hooks:
            hook.after_create_session(session, coord)
        self._first = session.run(self._step.current)
        self._step_hooks = [hook for hook in self._hooks if _acts_on_steps(hook)]

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        while not self._run_step(run_context.session).stop_requested:
            if self._coordinator.should_stop():  # The session knows whether that is an end or an outage.
                return
        run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        for hook in self._hooks:
            hook.end(session)

    def _run_step(self, session: v1.Session) -> v1.train.SessionRunContext:
        own = [self._step.train_op, self._step.loss]
        context = v1.train.SessionRunContext(v1.train.SessionRunArgs(own), session)
        fetches: dict[object, object] = {"own": own, "step": self._step.reached}
        feeds: dict[object, object] = {}
        options, metadata = v1.RunOptions(), v1.RunMetadata()
        plain = True
        for hook in self._step_hooks:
            request = hook.before_run(context)
            if request is None:
                continue
            if request.fetches is not None:
                fetches[hook] = request.fetches
            if request.feed_dict:
                _add_feeds(feeds, request.feed_dict)
                plain = False
            if request.options:
                _add_options(options, request.options)
                plain = False

        results = self._callables.run(fetches, metadata) if plain else session.run(fetches, feeds, options, metadata)

        step = self._step.counter.after_run(session, self._first, results["step"])
        _, loss = results["own"]
        for hook in self._step_hooks:
            if hook in fetches or not isinstance(hook, StepHook):
                hook.after_run(context, v1.train.SessionRunValues(results.get(hook), options, metadata))
            elif hook.after_step(session, step, loss):
                context.request_stop()
        return context


def _acts_on_steps(hook: v1.train.SessionRunHook) -> bool:
    idle = (v1.train.SessionRunHook.before_run, v1.train.SessionRunHook.after_run)
    own = [method for method in (hook.before_run, hook.after_run) if getattr(method, "__func__", None) not in idle]
    return bool(own) or isinstance(hook, StepHook)


def _add_feeds(feeds: dict[object, object], more: dict[object, object]) -> None:
    if shared := [key for key in more if key in feeds]:
        raise RuntimeError(f"Two hooks feed {shared} in the same step. Feed each tensor from one hook.")
    feeds.update(more)


def _add_options(options: v1.RunOptions, more: v1.RunOptions) -> None:
    """Of the options that a `MonitoredSession` heeds, the higher value wins."""
    for name in (
        "trace_level",
        "timeout_in_ms",
        "inter_op_thread_pool",
        "output_partition_graphs",
        "report_tensor_allocations_upon_oom",
    ):
        setattr(options, name, max(getattr(options, name), getattr(more, name)))
    debug = options.debug_options
    debug.debug_tensor_watch_opts.extend(more.debug_options.debug_tensor_watch_opts)
    debug.reset_disk_byte_usage |= more.debug_options.reset_disk_byte_usage
