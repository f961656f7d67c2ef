"""tf.contrib.learn's `ValidationMonitor`, as a hook."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, RunContext, RunValues, TensorLike
from estimator_export.errors import ConfigError
from estimator_export.estimator._estimator import Estimator


class ValidationMonitor(v1.train.SessionRunHook):
    """Looks for a new checkpoint every `every_n_steps` steps, and evaluates it.

    With `early_stopping_rounds`, it ends training when the best value of the metric is that many steps old.
    `best_step`, `best_value`, `best_metrics` and `early_stopped` tell what it saw.
    """

    def __init__(
        self,
        x: TensorLike | None = None,
        y: None = None,
        input_fn: Callable[..., object] | None = None,
        batch_size: int | None = None,
        eval_steps: int | None = None,
        every_n_steps: int = 100,
        metrics: None = None,
        hooks: Iterable[Hook] | None = None,
        early_stopping_rounds: int | None = None,
        early_stopping_metric: str = "loss",
        early_stopping_metric_minimize: bool = True,
        name: str | None = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        if input_fn is None or any(value is not None for value in (x, y, batch_size, metrics)):
            raise ConfigError(
                "ValidationMonitor takes an input_fn, and no x, y, batch_size or metrics. "
                "Use tf.estimator.inputs.numpy_input_fn for arrays, and eval_metric_ops for metrics."
            )
        self._evaluation = {"input_fn": input_fn, "steps": eval_steps, "hooks": hooks, "name": name}
        self._every_n_steps = every_n_steps
        self._interval = check_interval_secs or 0
        self._patience = early_stopping_rounds
        self._metric = early_stopping_metric
        self._sign = 1 if early_stopping_metric_minimize else -1
        self._estimator: Any = None
        self._next_step = every_n_steps
        self._next_time = -math.inf
        self._evaluated: str | None = None
        self.best_step: Any = None
        self.best_value: float | None = None
        self.best_metrics: dict[str, float] | None = None
        self.early_stopped = False

    def set_estimator(self, estimator: Estimator) -> None:
        """Names the Estimator to evaluate."""
        self._estimator = estimator

    def begin(self) -> None:
        if self._estimator is None:
            raise ConfigError(
                "The ValidationMonitor has no Estimator. Give it to an Experiment, or train with "
                "hooks=replace_monitors_with_hooks([monitor], estimator)."
            )
        self._step = v1.train.get_global_step()

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        step = run_context.session.run(self._step)
        if step < self._next_step:
            return
        self._next_step = step + self._every_n_steps
        if time.monotonic() < self._next_time:
            return
        self._next_time = time.monotonic() + self._interval
        checkpoint = self._estimator.latest_checkpoint()
        if checkpoint is None or checkpoint == self._evaluated:
            return
        self._evaluated = checkpoint
        metrics = self._estimator.evaluate(**self._evaluation)
        if self._patience is not None:
            self._keep_if_best(step, metrics)
            if step - self.best_step >= self._patience:
                self.early_stopped = True
                run_context.request_stop()

    def _keep_if_best(self, step: int, metrics: dict[str, float]) -> None:
        if self._metric not in metrics:
            raise ConfigError(f"early_stopping_metric must be one of {sorted(metrics)}, got {self._metric!r}.")
        value = metrics[self._metric]
        best = self.best_value
        if best is None or self._sign * value < self._sign * best or (math.isnan(best) and not math.isnan(value)):
            self.best_step, self.best_value, self.best_metrics = step, value, metrics


def replace_monitors_with_hooks(monitors_or_hooks: Iterable[object] | None, estimator: Estimator) -> list[Hook]:
    """The hooks for `estimator.train`. Monitors are hooks already, and only need to be told the Estimator."""
    hooks = list(monitors_or_hooks or [])
    for hook in hooks:
        if isinstance(hook, ValidationMonitor):
            hook.set_estimator(estimator)
    return hooks
