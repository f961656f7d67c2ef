"""Hooks that stop training on what the evaluations so far have found."""

import math
import operator
import os
from collections.abc import Callable, Iterator

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.files import uris
from estimator_export._base.tensor_types import RunContext, RunValues
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import MissingKeyError, check_callable
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._distribute import strategies
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import checkpoints, events
from estimator_export.estimator._specs.run_config import RunConfig

_SIGNAL = "signal_early_stopping/STOP"
_Comparison = Callable[[float, float], bool]


def make_early_stopping_hook(
    estimator: EstimatorLike,
    should_stop_fn: Callable[[], bool],
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """A training hook that stops the chief, and through it every worker, once `should_stop_fn()` is true.

    Args:
        estimator: the Estimator that is trained.
        should_stop_fn: called on the chief, after the first step and then at each interval.
        run_every_secs: the interval in seconds. Pass `None` to give it in steps.
        run_every_steps: the interval in steps.

    Returns:
        A hook for `Estimator.train` or `TrainSpec`.

    Examples:
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> hook = ee.estimator.experimental.make_early_stopping_hook(model, should_stop_fn=lambda: True)
        >>> model.train(lambda: ({"km": [1.0]}, [3.0]), hooks=[hook], max_steps=1000).latest_checkpoint()
        'model/model.ckpt-1'
    """
    if not hasattr(estimator, "eval_dir"):
        raise ConfigTypeError(f"estimator must be an Estimator, got {type(estimator).__name__}.")
    check_callable(should_stop_fn, "should_stop_fn")
    if (run_every_secs is None) == (run_every_steps is None):
        raise ConfigError(
            f"Early stopping needs one interval, got run_every_secs={run_every_secs} and "
            f"run_every_steps={run_every_steps}. With run_every_steps, pass run_every_secs=None."
        )
    config, timer = estimator.config, v1.train.SecondOrStepTimer(run_every_secs, run_every_steps)
    if config.is_chief:
        return _Decider(config, should_stop_fn, timer)
    if strategies.in_lockstep(config):  # It stops with the chief in any case, but needs the same variables.
        return _Decider(config, lambda: False, timer)
    return _Follower(config)


def stop_if_higher_hook(
    estimator: EstimatorLike,
    metric_name: str,
    threshold: float,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Stops training once an evaluation has a metric above a threshold.

    Args:
        estimator: the Estimator that is trained.
        metric_name: a key of what `evaluate` returns.
        threshold: the value to exceed.
        eval_dir: the folder of the evaluations. By default, that of the ones without a name.
        min_steps: evaluations before this step do not count.
        run_every_secs: how often to look, as for `make_early_stopping_hook`, like `run_every_steps`.

    Returns:
        A hook for `TrainSpec`. It reads the evaluations that `train_and_evaluate` records, and runs none itself.

    Examples:
        >>> model = ee.estimator.BaselineClassifier(model_dir="model")
        >>> hook = ee.estimator.experimental.stop_if_higher_hook(model, "accuracy", threshold=0.95)
        >>> train_spec = ee.estimator.TrainSpec(lambda: ({"km": [1.0]}, [1]), max_steps=10_000, hooks=[hook])
    """
    history = _History(estimator, metric_name, eval_dir, min_steps)
    return make_early_stopping_hook(
        estimator, lambda: history.crossed(operator.gt, threshold), run_every_secs, run_every_steps
    )


def stop_if_lower_hook(
    estimator: EstimatorLike,
    metric_name: str,
    threshold: float,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Stops training once an evaluation has a metric below a threshold.

    Args:
        estimator: the Estimator that is trained.
        metric_name: a key of what `evaluate` returns.
        threshold: the value to fall below.
        eval_dir: the folder of the evaluations. By default, that of the ones without a name.
        min_steps: evaluations before this step do not count.
        run_every_secs: how often to look, as for `make_early_stopping_hook`, like `run_every_steps`.

    Returns:
        A hook for `TrainSpec`. It reads the evaluations that `train_and_evaluate` records, and runs none itself.

    Examples:
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> hook = ee.estimator.experimental.stop_if_lower_hook(model, "loss", threshold=0.01)
        >>> train_spec = ee.estimator.TrainSpec(lambda: ({"km": [1.0]}, [3.0]), max_steps=10_000, hooks=[hook])
    """
    history = _History(estimator, metric_name, eval_dir, min_steps)
    return make_early_stopping_hook(
        estimator, lambda: history.crossed(operator.lt, threshold), run_every_secs, run_every_steps
    )


def stop_if_no_increase_hook(
    estimator: EstimatorLike,
    metric_name: str,
    max_steps_without_increase: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Stops training once a metric has stopped rising.

    Args:
        estimator: the Estimator that is trained.
        metric_name: a key of what `evaluate` returns.
        max_steps_without_increase: how many steps after the highest value an evaluation ends training.
        eval_dir: the folder of the evaluations. By default, that of the ones without a name.
        min_steps: evaluations before this step do not count.
        run_every_secs: how often to look, as for `make_early_stopping_hook`, like `run_every_steps`.

    Returns:
        A hook for `TrainSpec`. It reads the evaluations that `train_and_evaluate` records, and runs none itself.

    Examples:
        >>> model = ee.estimator.BaselineClassifier(model_dir="model")
        >>> hook = ee.estimator.experimental.stop_if_no_increase_hook(model, "accuracy", max_steps_without_increase=500)
        >>> train_spec = ee.estimator.TrainSpec(lambda: ({"km": [1.0]}, [1]), max_steps=10_000, hooks=[hook])
    """
    history = _History(estimator, metric_name, eval_dir, min_steps)
    return make_early_stopping_hook(
        estimator, lambda: history.stalled(operator.gt, max_steps_without_increase), run_every_secs, run_every_steps
    )


def stop_if_no_decrease_hook(
    estimator: EstimatorLike,
    metric_name: str,
    max_steps_without_decrease: int,
    eval_dir: str | None = None,
    min_steps: int = 0,
    run_every_secs: float | None = 60,
    run_every_steps: int | None = None,
) -> v1.train.SessionRunHook:
    """Stops training once a metric has stopped falling.

    Args:
        estimator: the Estimator that is trained.
        metric_name: a key of what `evaluate` returns.
        max_steps_without_decrease: how many steps after the lowest value an evaluation ends training.
        eval_dir: the folder of the evaluations. By default, that of the ones without a name.
        min_steps: evaluations before this step do not count.
        run_every_secs: how often to look, as for `make_early_stopping_hook`, like `run_every_steps`.

    Returns:
        A hook for `TrainSpec`. It reads the evaluations that `train_and_evaluate` records, and runs none itself.

    Examples:
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> hook = ee.estimator.experimental.stop_if_no_decrease_hook(model, "loss", max_steps_without_decrease=500)
        >>> train_spec = ee.estimator.TrainSpec(lambda: ({"km": [1.0]}, [3.0]), max_steps=10_000, hooks=[hook])
    """
    history = _History(estimator, metric_name, eval_dir, min_steps)
    return make_early_stopping_hook(
        estimator, lambda: history.stalled(operator.lt, max_steps_without_decrease), run_every_secs, run_every_steps
    )


def read_eval_metrics(eval_dir: str) -> dict[int, dict[str, float]]:
    """The scalar metrics recorded in a folder, as `{global step: {name: value}}` in the order of steps."""
    return events.read_metrics(events.files_in(os.fsdecode(eval_dir)))


class _History:
    """One metric over the recorded evaluations, read afresh each time."""

    def __init__(self, estimator: EstimatorLike, metric: str, folder: str | None, min_steps: int) -> None:
        self._estimator = estimator
        self._metric = metric
        self._folder = folder
        self._min_steps = min_steps
        self._named_at_first: dict[str, list[int]] | None = None

    def crossed(self, beyond: _Comparison, threshold: float) -> bool:
        for step, value in self._values():
            if beyond(value, threshold):
                inform("At step %d, %s was %g, past the threshold %g.", step, self._metric, value, threshold)
                return True
        return False

    def stalled(self, better: _Comparison, patience: int) -> bool:
        best: tuple[int, float] | None = None
        for step, value in self._values():
            if best is None or better(value, best[1]) or (math.isnan(best[1]) and not math.isnan(value)):
                best = step, value
            if step - best[0] >= patience:
                inform("At step %d, %s had not improved since step %d.", step, self._metric, best[0])
                return True
        return False

    def _values(self) -> Iterator[tuple[int, float]]:
        folder = self._folder or self._estimator.eval_dir()
        evaluations = read_eval_metrics(folder)
        if not evaluations and not self._folder:
            self._refuse_named_evaluations(folder)
        for step, metrics in evaluations.items():
            if step < self._min_steps:
                continue
            if self._metric not in metrics:
                raise MissingKeyError(
                    f"Early stopping watches {self._metric!r}, but the evaluation of step {step} in {folder} has "
                    f"only {sorted(metrics)}."
                )
            yield step, metrics[self._metric]

    def _refuse_named_evaluations(self, watched: str) -> None:
        """Refuses to go on watching an empty folder while this run's evaluations go to another."""
        model_dir = self._estimator.model_dir
        names = [name for name in uris.names(model_dir) if name.startswith("eval_")]
        steps = {name: list(read_eval_metrics(tf.io.gfile.join(model_dir, name))) for name in names}
        if self._named_at_first is None:
            self._named_at_first = steps
        for name in steps:
            if steps[name] != self._named_at_first.get(name, []):
                raise ConfigError(
                    f"Early stopping watches {watched}, which has no evaluations, while this run's go to {name}. Give "
                    f"the hook eval_dir=estimator.eval_dir({name.removeprefix('eval_')!r}), or eval_dir="
                    "estimator.eval_dir() to wait for those without a name."
                )


def _signal(config: RunConfig) -> tf.Variable:
    """The variable through which the chief stops the workers, with the name and type of tf.estimator's checkpoints."""
    with v1.variable_scope("", reuse=v1.AUTO_REUSE):
        dtype = tf.int32 if config.train_distribute else tf.bool
        return v1.get_variable(_SIGNAL, [], dtype, v1.zeros_initializer(), trainable=False)


class _Decider(v1.train.SessionRunHook):
    def __init__(self, config: RunConfig, should_stop: Callable[[], bool], timer: v1.train.SecondOrStepTimer) -> None:
        self._config = config
        self._should_stop = should_stop
        self._timer = timer

    def begin(self) -> None:
        self._step = v1.train.get_global_step()
        self._error: ConfigError | None = None
        self._clear = self._set = tf.no_op()
        checkpoint = checkpoints.latest(self._config.model_dir)
        if self._config.num_worker_replicas > 1 and not strategies.in_lockstep(self._config):
            signal = _signal(self._config)
            self._clear, self._set = signal.initializer, signal.assign(tf.ones([], signal.dtype))
        elif not checkpoint or tf.train.load_checkpoint(checkpoint).has_tensor(_SIGNAL):
            _signal(self._config)  # Nobody reads it here, but the real hook cannot resume without it.

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator | None) -> None:
        session.run(self._clear)  # An earlier run's signal comes back with its checkpoint.

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._step)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._timer.should_trigger_for_step(run_values.results):
            self._timer.update_last_triggered_step(run_values.results)
            try:
                stops = self._should_stop()
            except ConfigError as error:  # It is raised at the end, once what was trained has been saved.
                stops, self._error = True, error
            if stops:
                inform("Stopping early, at step %d.", run_context.session.run(self._step), headline=True)
                run_context.session.run(self._set)
                run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        if self._error:
            raise self._error


class _Follower(v1.train.SessionRunHook):
    def __init__(self, config: RunConfig) -> None:
        self._config = config

    def begin(self) -> None:
        self._signal = _signal(self._config)

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._signal)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if run_values.results:
            inform("Stopping early, as the chief has.")
            run_context.request_stop()
