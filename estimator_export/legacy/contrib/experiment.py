"""tf.contrib.learn's `Experiment`, on the `train_and_evaluate` that is in force."""

import functools
import math
import os
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Hook, Listener
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.arguments import check_callable, check_steps, named_by
from estimator_export.estimator._distribute.task_server import start_server
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._saving.exporters import Exportable, Exporter
from estimator_export.estimator._saving.rejections import Rejections
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.legacy.contrib.export_strategies import ExportStrategy
from estimator_export.legacy.contrib.monitors import ValidationMonitor, replace_monitors_with_hooks

v1 = tf.compat.v1
_Metrics = Mapping[str, float]
_Outcome = tuple[_Metrics | None, list[object] | None]
"""The last metrics, and what each export strategy returned."""
_Strategies = ExportStrategy | Iterable[ExportStrategy] | None
_Predicate = Callable[..., bool] | None


class Experiment:
    """An Estimator with its inputs and limits. Each public method is a schedule that `learn_runner.run` can start.

    A schedule whose last export was rejected raises `ExportError` at its end.

    Args:
        eval_metrics: must be `None`. Metrics belong in the `EstimatorSpec`.
        train_steps: the global step at which training ends.
        train_monitors: hooks and `ValidationMonitor`s for training.
        min_eval_frequency: the least number of steps between evaluations of new checkpoints; 0 for none but the last.
        check_interval_secs: the least time between two such evaluations.
        checkpoint_and_export: evaluates and exports every checkpoint, instead of exporting only the last.
        train_steps_per_iteration: for `continuous_train_and_eval`; by default a tenth of `train_steps`, or 1000.
    """

    def __init__(
        self,
        estimator: Estimator,
        train_input_fn: Callable[..., object],
        eval_input_fn: Callable[..., object],
        eval_metrics: None = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Iterable[Hook] | None = None,
        eval_hooks: Iterable[Hook] | None = None,
        local_eval_frequency: int | None = None,
        eval_delay_secs: float = 120,
        continuous_eval_throttle_secs: float = 60,
        min_eval_frequency: int | None = None,
        delay_workers_by_global_step: bool = False,
        export_strategies: _Strategies | None = None,
        train_steps_per_iteration: int | None = None,
        checkpoint_and_export: bool = False,
        saving_listeners: Iterable[Listener] | None = None,
        check_interval_secs: float | None = 5,
    ) -> None:
        if not hasattr(estimator, "latest_checkpoint"):
            raise ConfigError(f"An Experiment needs a tf.estimator.Estimator, got {type(estimator).__name__}.")
        if eval_metrics is not None:
            raise ConfigError("eval_metrics must be None. Use eval_metric_ops, or tf.estimator.add_metrics.")
        check_steps(train_steps_per_iteration, "train_steps_per_iteration")
        self.estimator = self._estimator = estimator
        self.eval_metrics = None
        self._train_input_fn = train_input_fn
        self._eval_input_fn = eval_input_fn
        self._train_steps = train_steps
        self._eval_steps = eval_steps
        self._train_monitors = list(train_monitors or [])
        self._eval_hooks = list(eval_hooks or [])
        self._local_eval_frequency = local_eval_frequency
        self._eval_delay_secs = eval_delay_secs
        self._continuous_eval_throttle_secs = continuous_eval_throttle_secs
        self._min_eval_frequency = min_eval_frequency
        self._delay_workers_by_global_step = delay_workers_by_global_step
        self._export_strategies = _checked_strategies(export_strategies)
        self._train_steps_per_iteration = train_steps_per_iteration
        self._checkpoint_and_export = checkpoint_and_export
        self._saving_listeners = list(saving_listeners or [])
        self._check_interval_secs = check_interval_secs
        self._rejections = Rejections()

    @property
    def train_steps(self) -> int | None:
        """The global step at which training ends."""
        return self._train_steps

    @property
    def eval_steps(self) -> int | None:
        """How many batches an evaluation reads."""
        return self._eval_steps

    def extend_train_hooks(self, additional_hooks: Iterable[Hook]) -> None:
        """Adds hooks for training."""
        self._train_monitors.extend(additional_hooks)

    def reset_export_strategies(self, new_export_strategies: _Strategies | None = None) -> tuple[ExportStrategy, ...]:
        """Replaces the export strategies, and returns the old ones."""
        old = self._export_strategies
        self._export_strategies = _checked_strategies(new_export_strategies)
        return old

    def train_and_evaluate(self) -> _Outcome:
        """Trains, then exports however training ended. Returns the last metrics, and what each strategy returned."""
        return self._train_and_evaluate(1 if self._min_eval_frequency is None else self._min_eval_frequency)

    def local_run(self) -> _Outcome:
        """`train_and_evaluate`, with `local_eval_frequency` in the place of `min_eval_frequency`."""
        return self._train_and_evaluate(self._local_eval_frequency or 0)

    def train(self, delay_secs: float | None = None) -> Estimator:
        """Trains, and returns the Estimator. By default the workers of a cluster join one by one."""
        config = self.estimator.config
        self._join_cluster()
        waits = []
        if delay_secs is None and self._delay_workers_by_global_step:
            waits.append(v1.train.GlobalStepWaiterHook(int(8000 * math.log(config.task_id + 1))))
        else:
            time.sleep(min(60, 5 * config.task_id) if delay_secs is None else delay_secs)
        return self._train(waits, max_steps=self._train_steps)

    def evaluate(self, delay_secs: float | None = None, name: str | None = None) -> _Metrics:
        """Waits, by default for `eval_delay_secs`, and evaluates the latest checkpoint."""
        self._wait_to_evaluate(delay_secs)
        return self._evaluate(name or "one_pass")

    def run_std_server(self) -> None:
        """Serves this task of the cluster, and never returns."""
        config = self.estimator.config
        if not (config.cluster_spec and config.master):
            raise ConfigError("run_std_server needs a cluster and a task in TF_CONFIG, got none.")
        start_server(config).join()

    def test(self) -> _Metrics:
        """Trains and evaluates for one step each, and exports."""
        self._train(steps=1)
        metrics = self.estimator.evaluate(self._eval_input_fn, steps=1, name="one_pass")
        self._export(metrics)
        self._rejections.raise_if_any()
        return metrics

    def continuous_train_and_eval(self, continuous_eval_predicate_fn: _Predicate = None) -> _Outcome:
        """Trains, evaluates and exports in turns, until `train_steps` is reached or the predicate is false."""
        steps = self._train_steps_per_iteration
        if steps is None:
            steps = max(1, self._train_steps // 10) if self._train_steps else 1000
        metrics = exports = checkpoint = None
        while self._goes_on(continuous_eval_predicate_fn, metrics, checkpoint):
            self._train(steps=steps)
            checkpoint = self.estimator.latest_checkpoint()
            metrics = self._evaluate("one_pass", checkpoint)
            exports = self._export(metrics)
        self._rejections.raise_if_any()
        return metrics, exports

    def continuous_eval(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        evaluate_checkpoint_only_once: bool = True,
        continuous_eval_predicate_fn: _Predicate = None,
        name: str = "continuous",
    ) -> None:
        """Evaluates and exports another process's checkpoints, until `train_steps` or a false predicate."""

        def visit(checkpoint: str) -> _Metrics:
            metrics = self._evaluate(name, checkpoint)
            if metrics["global_step"]:  # The checkpoint of step 0 precedes training.
                self._export(metrics, checkpoint)
            return metrics

        self._wait_to_evaluate(delay_secs)
        self._follow(visit, throttle_delay_secs, continuous_eval_predicate_fn, once=evaluate_checkpoint_only_once)
        self._rejections.raise_if_any()

    def continuous_eval_on_train_data(
        self,
        delay_secs: float | None = None,
        throttle_delay_secs: float | None = None,
        continuous_eval_predicate_fn: _Predicate = None,
        name: str = "continuous_on_train_data",
    ) -> None:
        """`continuous_eval` on the training input, with no export."""

        def visit(checkpoint: str) -> _Metrics:
            return self.estimator.evaluate(self._train_input_fn, self._eval_steps, self._eval_hooks, checkpoint, name)

        self._wait_to_evaluate(delay_secs)
        self._follow(visit, throttle_delay_secs, continuous_eval_predicate_fn, once=True)

    def _train_and_evaluate(self, steps_between: int) -> _Outcome:
        config = self.estimator.config
        name = "intermediate_export" if self._checkpoint_and_export else None
        metrics = exports = None
        # `train_and_evaluate` cannot count steps between evaluations, and it has a cluster's chief evaluate nothing.
        counts_steps = steps_between != 1 and not self._checkpoint_and_export
        if config.is_chief and (counts_steps or config.task_type == TaskType.CHIEF):
            self._join_cluster()
            self._train([self._monitor(steps_between)] if steps_between else [], max_steps=self._train_steps)
        else:
            metrics, exports = v1.estimator.train_and_evaluate(self.estimator, *self._specs(name)) or (None, None)
        if config.is_chief:
            metrics = metrics or self._evaluate(name)
            exports = exports[0] if exports else self._export(metrics)
        self._rejections.raise_if_any()
        return metrics, exports

    def _join_cluster(self) -> None:
        config = self.estimator.config
        if config.cluster_spec and config.master:
            self._server = start_server(config)

    def _monitor(self, every_n_steps: int) -> ValidationMonitor:
        return ValidationMonitor(
            input_fn=self._eval_input_fn,
            eval_steps=self._eval_steps,
            every_n_steps=every_n_steps,
            hooks=self._eval_hooks,
            check_interval_secs=self._check_interval_secs,
        )

    def _specs(self, name: str | None) -> tuple[tuple, tuple]:
        hooks = replace_monitors_with_hooks(self._train_monitors, self.estimator)
        training = v1.estimator.TrainSpec(self._train_input_fn, self._train_steps, hooks, self._saving_listeners)
        evaluation = v1.estimator.EvalSpec(
            self._eval_input_fn,
            self._eval_steps,
            name,
            self._eval_hooks,
            exporters=[_AllStrategies(self._export)] if self._checkpoint_and_export else [],
            start_delay_secs=self._eval_delay_secs or 0,
            throttle_secs=0 if self._checkpoint_and_export else self._check_interval_secs or 0,
        )
        return training, evaluation

    def _train(self, more_hooks: Iterable[Hook] = (), **limit: int | None) -> Estimator:
        hooks = replace_monitors_with_hooks([*self._train_monitors, *more_hooks], self.estimator)
        return self.estimator.train(self._train_input_fn, hooks, saving_listeners=self._saving_listeners, **limit)

    def _evaluate(self, name: str | None, checkpoint: str | None = None) -> _Metrics:
        return self.estimator.evaluate(self._eval_input_fn, self._eval_steps, self._eval_hooks, checkpoint, name)

    def _export(self, metrics: _Metrics, checkpoint: str | None = None) -> list[object]:
        results = []
        for index, strategy in enumerate(self._export_strategies):
            folder = os.fsencode(tf.io.gfile.join(self.estimator.model_dir, "export", strategy.name))
            export = functools.partial(
                strategy.export, self.estimator, folder, checkpoint_path=checkpoint, eval_result=metrics
            )
            results.append(self._rejections.attempt(index, export))
        return results

    def _wait_to_evaluate(self, seconds: float | None) -> None:
        time.sleep((self._eval_delay_secs if seconds is None else seconds) or 0)

    def _follow(
        self, visit: Callable[[str], _Metrics], interval: float | None, predicate: _Predicate, *, once: bool
    ) -> None:
        """Visits the latest checkpoint at each interval. After a turn with none, the predicate is given `{}`."""
        interval = self._continuous_eval_throttle_secs if interval is None else interval
        metrics: _Metrics | None = None
        visited = None
        due = time.monotonic()
        while self._goes_on(predicate, metrics, visited):
            time.sleep(max(0, due - time.monotonic()))
            due = time.monotonic() + interval
            checkpoint = self.estimator.latest_checkpoint()
            metrics = {}
            if checkpoint and not (once and checkpoint == visited):
                metrics, visited = visit(checkpoint), checkpoint

    def _goes_on(self, predicate: _Predicate, metrics: _Metrics | None, checkpoint: str | None) -> bool:
        if predicate is not None:
            check_callable(predicate, "continuous_eval_predicate_fn")
            if not predicate(metrics, **named_by(predicate, checkpoint_path=checkpoint)):
                return False
        return not (metrics and self._train_steps and metrics["global_step"] >= self._train_steps)


class _AllStrategies(Exporter):
    """An experiment's strategies as one exporter, since they choose their own folders and may share a name."""

    def __init__(self, export: Callable[[_Metrics, str], list[object]]) -> None:
        self._export = export

    @property
    def name(self) -> str:
        return "strategies"

    def export(
        self,
        estimator: Exportable,
        export_path: str,
        checkpoint_path: str,
        eval_result: Mapping[str, float],
        is_the_final_export: bool,
    ) -> list[object]:
        return self._export(eval_result, checkpoint_path)


def _checked_strategies(given: Any) -> tuple[ExportStrategy, ...]:
    single = isinstance(given, ExportStrategy) or not isinstance(given, Iterable | None)
    strategies = (given,) if single else tuple(given or ())
    for strategy in strategies:
        if not isinstance(strategy, ExportStrategy):
            raise ConfigError(
                f"export_strategies must be an ExportStrategy or a list of them, got {type(strategy).__name__}. "
                "Wrap a serving_input_fn as make_export_strategy(serving_input_fn)."
            )
    return strategies
