"""`train_and_evaluate`: what a process does on its own, and in each role of a cluster."""

import logging
import time
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError, ConfigTypeError, ModelError
from estimator_export.estimator.checkpoints import saved_global_step
from estimator_export.estimator.cluster import TaskType
from estimator_export.estimator.core import Estimator
from estimator_export.estimator.exporters import FinalExporter
from estimator_export.estimator.run_config import RunConfig
from estimator_export.estimator.run_specs import EvalSpec, TrainSpec
from estimator_export.export.writer import timestamped_versions

v1 = tf.compat.v1
_log = logging.getLogger(__name__)
_POLL_SECS = 1.0


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Trains, and evaluates and exports as checkpoints appear. In a cluster, plays the part that `TF_CONFIG` gives.

    Returns:
        The last evaluation's metrics and a list of what each exporter returned then; `(None, None)` if `max_steps`
        had already been reached; `None` in a cluster.
    """
    if not hasattr(estimator, "latest_checkpoint"):
        raise ConfigTypeError(f"estimator must be an Estimator, got {type(estimator).__name__}.")
    for name, spec, kind in (("train_spec", train_spec, TrainSpec), ("eval_spec", eval_spec, EvalSpec)):
        if getattr(spec, "_fields", None) != kind._fields:
            raise ConfigTypeError(f"{name} must be a {kind.__name__}, got {type(spec).__name__}.")

    config = estimator.config
    evaluator = _Evaluator(estimator, eval_spec, train_spec.max_steps)
    if config.task_type == TaskType.EVALUATOR:
        if config.task_id > 0:
            raise ConfigError(f"TF_CONFIG: a cluster has one evaluator, with index 0, got index {config.task_id}.")
        evaluator.follow_checkpoints()
    elif not config.cluster_spec:
        _train(estimator, train_spec, [*train_spec.saving_listeners, evaluator])
        evaluator.warn_if_unfinished()
        return evaluator.metrics, evaluator.exports
    else:
        _play_part(estimator, config, train_spec, evaluator)
    return None


def _play_part(estimator: Estimator, config: RunConfig, spec: TrainSpec, evaluator: "_Evaluator") -> None:
    roles = [TaskType.CHIEF, TaskType.MASTER, TaskType.WORKER, TaskType.PS, TaskType.EVALUATOR]
    if config.task_type not in roles:
        raise ConfigError(f"TF_CONFIG: the task's type must be one of {roles}, got {config.task_type!r}.")
    server = _start_server(config) if config.master else None
    if server and config.task_type == TaskType.PS:
        server.join()
    elif config.task_type == TaskType.WORKER:
        # Workers join one by one, since many stale gradients at the very start can make a model diverge.
        cap = config.experimental_max_worker_delay_secs
        time.sleep(min(60 if cap is None else cap, 5 * (config.task_id + 1)))
        _train(estimator, spec, [])
    elif config.task_type == TaskType.MASTER:
        _train(estimator, spec, [*spec.saving_listeners, evaluator])
        evaluator.warn_if_unfinished()
    else:
        if evaluator.spec.exporters and TaskType.EVALUATOR not in config.cluster_spec.jobs:
            _log.warning("A chief does not evaluate or export. Unless an evaluator task is running, nothing will.")
        _train(estimator, spec, spec.saving_listeners)


def _start_server(config: RunConfig) -> tf.distribute.Server:
    server_config = v1.ConfigProto(gpu_options=config.session_config.gpu_options)
    return tf.distribute.Server(config.cluster_spec, config.task_type, config.task_id, config.protocol, server_config)


def _train(estimator: Estimator, spec: TrainSpec, listeners: Sequence[Any]) -> None:
    estimator.train(input_fn=spec.input_fn, hooks=spec.hooks, max_steps=spec.max_steps, saving_listeners=listeners)


class _Evaluator(v1.train.CheckpointSaverListener):
    """Evaluates and exports checkpoints: as a listener inside training, or by watching the model folder."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.spec = spec
        self.metrics: dict[str, Any] | None = None
        self.exports: list[Any] | None = None
        self._estimator = estimator
        self._max_steps = max_steps
        self._timer = v1.train.SecondOrStepTimer(every_secs=spec.throttle_secs)
        self._saves = 0

    def after_save(self, session: v1.Session, global_step_value: int) -> None:
        self._saves += 1
        if self._saves > 1 and self._timer.should_trigger_for_step(global_step_value):  # The first precedes training.
            self._evaluate_saved(global_step_value)

    def end(self, session: v1.Session, global_step_value: int) -> None:
        if global_step_value != self._timer.last_triggered_step():
            self._evaluate_saved(global_step_value)

    def follow_checkpoints(self) -> None:
        """Evaluates each new checkpoint, within the throttle, until one has reached `max_steps`."""
        due, seen = time.monotonic() + self.spec.start_delay_secs, None
        while not (self.metrics and self._is_final(self.metrics["global_step"])):
            checkpoint = self._estimator.latest_checkpoint()
            try:
                if checkpoint and checkpoint != seen and (time.monotonic() >= due or self._training_is_over()):
                    started = time.monotonic()
                    self._evaluate(checkpoint)
                    due, seen = started + self.spec.throttle_secs, checkpoint
                    continue
            except (tf.errors.NotFoundError, ValueError):
                if tf.io.gfile.exists(f"{checkpoint}.index"):
                    raise
                _log.warning("%s was deleted while in use, so it is skipped. Raise keep_checkpoint_max.", checkpoint)
            time.sleep(_POLL_SECS)

    def warn_if_unfinished(self) -> None:
        """Says so if training has ended and a `FinalExporter` has had no turn."""
        if self.metrics and self._is_final(self.metrics["global_step"]):
            return
        for exporter in self.spec.exporters:
            if not isinstance(exporter, FinalExporter):
                continue
            if self.metrics:
                step = self.metrics["global_step"]
                why = f"training ended at step {step}, and it fires only at max_steps, which is {self._max_steps}"
            elif timestamped_versions(self._folder_of(exporter)):
                continue
            else:
                why = f"max_steps ({self._max_steps}) had been reached before this run"
            _log.warning(
                "FinalExporter %r never fired: %s. Use a LatestExporter, or call export_saved_model().",
                exporter.name,
                why,
            )

    def _evaluate_saved(self, step: int) -> None:
        self._timer.update_last_triggered_step(step)
        checkpoint = self._estimator.latest_checkpoint()
        if not checkpoint:
            raise ModelError(
                f"Step {step} was saved, but {self._estimator.model_dir} has no checkpoint to evaluate. "
                "A CheckpointSaverHook of your own must write to model_dir."
            )
        self._evaluate(checkpoint)

    def _evaluate(self, checkpoint: str) -> None:
        spec = self.spec
        metrics = self._estimator.evaluate(
            input_fn=spec.input_fn, steps=spec.steps, hooks=spec.hooks, checkpoint_path=checkpoint, name=spec.name
        )
        self.exports = [
            exporter.export(
                estimator=self._estimator,
                export_path=self._folder_of(exporter),
                checkpoint_path=checkpoint,
                eval_result=metrics,
                is_the_final_export=self._is_final(metrics["global_step"]),
            )
            for exporter in spec.exporters
        ]
        self.metrics = metrics

    def _training_is_over(self) -> bool:
        return self._is_final(saved_global_step(self._estimator.model_dir))

    def _is_final(self, step: int) -> bool:
        return self._max_steps is not None and bool(step >= self._max_steps)

    def _folder_of(self, exporter: Any) -> str:
        return tf.io.gfile.join(self._estimator.model_dir, "export", exporter.name)
