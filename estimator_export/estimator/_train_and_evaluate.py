"""`train_and_evaluate`: what a process does on its own, and in each role of a cluster."""

import functools
import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.files import handshake
from estimator_export._base.tensor_types import Listener
from estimator_export.errors import ConfigError, ConfigTypeError, ModelError
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._distribute.task_server import start_server
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._modes.evaluation import EmptyEvaluationError
from estimator_export.estimator._saving.checkpoints import checkpoint_of, global_step_of, saved_global_step
from estimator_export.estimator._saving.exporters import FinalExporter, LatestExporter, exported_step
from estimator_export.estimator._saving.last_evaluation import LastEvaluation
from estimator_export.estimator._saving.rejections import Rejections
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._specs.run_specs import EvalSpec, TrainSpec
from estimator_export.estimator._specs.strategy_kinds import spans_machines
from estimator_export.export.writer import timestamped_versions

_log = logging.getLogger(__name__)
_POLL_SECS = 0.5


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Trains, and evaluates and exports as checkpoints appear. In a cluster, plays the part that `TF_CONFIG` gives.

    Args:
        estimator: the Estimator. Its `RunConfig` says how often a checkpoint is saved.
        train_spec: a `TrainSpec`.
        eval_spec: an `EvalSpec`.

    Returns:
        The last evaluation's metrics and a list of what each exporter returned then; `(None, None)` if an
        earlier run had reached `max_steps` and finished; `None` in a cluster.

    Raises:
        ExportError: An exporter's last export was rejected. Training has run to its end, and keeps its checkpoints.
        ConfigError: The last evaluation read no batch. Training has run to its end then too.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0])).repeat()
        >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
        >>> exporter = ee.estimator.FinalExporter("final", ee.build_serving_input_fn({"km": ee.Tensor()}))
        >>> metrics, exports = ee.estimator.train_and_evaluate(
        ...     model,
        ...     ee.estimator.TrainSpec(input_fn, max_steps=10),
        ...     ee.estimator.EvalSpec(input_fn, steps=1, exporters=exporter),
        ... )
        >>> int(metrics["global_step"]), exports
        (10, [b'model/export/final/...'])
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
        evaluator.finish()
        return evaluator.metrics, evaluator.exports
    else:
        _play_part(estimator, config, train_spec, evaluator)
    return None


def _play_part(estimator: Estimator, config: RunConfig, spec: TrainSpec, evaluator: "_Evaluator") -> None:
    roles = [TaskType.CHIEF, TaskType.MASTER, TaskType.WORKER, TaskType.PS, TaskType.EVALUATOR]
    if config.task_type not in roles:
        raise ConfigError(f"TF_CONFIG: the task's type must be one of {roles}, got {config.task_type!r}.")
    by_strategy = spans_machines(config.train_distribute) and config.task_type != TaskType.PS
    server = start_server(config) if config.master and not by_strategy else None  # Else `train` starts it.
    if server and config.task_type == TaskType.PS:
        server.join()
    elif config.task_type == TaskType.WORKER and not config.is_chief:
        if not by_strategy:
            # Workers join one by one, since many stale gradients at the very start can make a model diverge.
            cap = config.experimental_max_worker_delay_secs
            time.sleep(min(60 if cap is None else cap, 5 * (config.task_id + 1)))
        _train(estimator, spec, [])
    elif config.task_type == TaskType.MASTER:
        _train(estimator, spec, [*spec.saving_listeners, evaluator])
        evaluator.finish()
    elif handshake.has_no_evaluator():
        first_step = saved_global_step(estimator.model_dir)
        _train(estimator, spec, spec.saving_listeners)
        last_step = saved_global_step(estimator.model_dir)
        if last_step > first_step:
            evaluator.evaluate_saved(last_step)
        evaluator.finish()
    else:
        _train(estimator, spec, spec.saving_listeners)
        expected = handshake.from_environment() or TaskType.EVALUATOR in config.cluster_spec.jobs
        if not (expected or tf.io.gfile.exists(estimator.eval_dir(evaluator.spec.name))):
            _log.warning(
                "Nothing has been evaluated or exported: in a cluster with a chief, that is the evaluator's job. "
                "Start one (--evaluator-count 1)%s.",
                "" if by_strategy else ", or call the chief's job 'master'",
            )


def _train(estimator: Estimator, spec: TrainSpec, listeners: Sequence[Listener]) -> None:
    estimator.train(input_fn=spec.input_fn, hooks=spec.hooks, max_steps=spec.max_steps, saving_listeners=listeners)


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int] | None]:
    """What changes when a local file is replaced. A path in a bucket is no local file, so it costs no request."""
    stamps: list[tuple[int, int] | None] = []
    for path in paths:
        try:
            status = path.stat()
            stamps.append((status.st_ino, status.st_mtime_ns))
        except OSError:
            stamps.append(None)
    return stamps


def _sleep(until: float, signs: Sequence[Path], before: list[tuple[int, int] | None]) -> None:
    """Sleeps until a time, or until one of some local files is no longer as before."""
    time.sleep(_POLL_SECS)
    while time.monotonic() < until and _stamps(signs) == before:
        time.sleep(_POLL_SECS)


class _Evaluator(v1.train.CheckpointSaverListener):
    """Evaluates and exports checkpoints: as a listener inside training, or by watching the model folder."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self.spec = spec
        self.metrics: dict[str, Any] | None = None
        self.exports: list[Any] | None = None
        self._estimator = estimator
        self._max_steps = max_steps
        self._due = -math.inf
        self._saves = 0
        self._stopped = False  # For a subclass, to end the work early.
        self._last_step: int | None = None
        self._last_evaluation = LastEvaluation(estimator.model_dir, spec.name)
        self._latest: tuple[str, dict[str, Any]] | None = (
            None  # The checkpoint that was last evaluated, and its result.
        )
        self._empty: EmptyEvaluationError | None = None
        self._rejections = Rejections()

    def before_save(self, session: v1.Session, global_step_value: int) -> None:
        if self._is_final(global_step_value):
            self._last_evaluation.record(global_step_value, [])

    def after_save(self, session: v1.Session, global_step_value: int) -> None:
        self._saves += 1
        if self._saves > 1 and time.monotonic() >= self._due:  # The first precedes training.
            self.evaluate_saved(global_step_value)

    def end(self, session: v1.Session, global_step_value: int) -> None:
        if global_step_value != self._last_step:
            self.evaluate_saved(global_step_value)

    def follow_checkpoints(self) -> None:
        """Evaluates each new checkpoint, within the throttle, until it has evaluated the last."""
        launcher = handshake.from_environment()
        if launcher:
            launcher.evaluator_started.touch()
        self._due, seen = time.monotonic() + self.spec.start_delay_secs, None
        signs = [Path(self._estimator.model_dir, "checkpoint"), *([launcher.training_ended] if launcher else [])]
        over = False
        while self.keeps_following():
            before = _stamps(signs)
            over = launcher is not None and launcher.training_ended.exists()
            checkpoint = self._estimator.latest_checkpoint()
            if checkpoint and checkpoint != seen:
                seen = checkpoint if self._evaluate_if_due(checkpoint, over) else seen
            if over or self._stopped or self._has_evaluated_the_last():
                break
            now = time.monotonic()
            _sleep(self._due if self._due > now else now + self.spec.throttle_secs, signs, before)
        self._conclude(training_has_ended=over)

    def keeps_following(self) -> bool:
        """Whether the last checkpoint is still to come."""
        return not self._has_evaluated_the_last()

    def finish(self) -> None:
        """After training, does what a run that was killed in its last evaluation left undone."""
        if self._last_step is None and self._last_evaluation.is_unfinished():
            inform("Finishing the last evaluation and its exports, which an earlier run did not.", headline=True)
            self.evaluate_saved(saved_global_step(self._estimator.model_dir))
        self._conclude(training_has_ended=True)

    def _conclude(self, *, training_has_ended: bool) -> None:
        """Makes the final exports if training ended before `max_steps`, and raises if the job has left work undone."""
        if not self._latest:
            for exporter in self.spec.exporters:
                if isinstance(exporter, FinalExporter | LatestExporter):
                    self._warn_if_behind(exporter, timestamped_versions(self._folder_of(exporter)))
        elif training_has_ended and not self._has_evaluated_the_last():
            checkpoint, result = self._latest
            if result["global_step"] == saved_global_step(self._estimator.model_dir):
                for index, exporter in enumerate(self.spec.exporters):
                    if self.exports and isinstance(exporter, FinalExporter):
                        self.exports[index] = self._give_turn(exporter, checkpoint, result, is_final=True)
        self._rejections.raise_if_any()
        if self._empty:
            raise self._empty

    def _warn_if_behind(self, exporter: Any, versions: Sequence[str]) -> None:
        """Where `train` alone, or tf.estimator, took the last steps, nothing shows that an export is still meant."""
        saved = saved_global_step(self._estimator.model_dir)
        exported = exported_step(versions[-1]) if versions else 0
        if exported is not None and exported < saved:
            _log.warning(
                "Exporter %r has not exported the latest checkpoint, of step %d: %s. To export it, call "
                "estimator.export_saved_model(%r, serving_input_fn).",
                exporter.name,
                saved,
                f"its newest version is of step {exported}" if versions else "it has no version",
                self._folder_of(exporter),
            )

    def evaluate_saved(self, step: int) -> None:
        """Evaluates and exports the checkpoint of a step."""
        self._last_step = step
        checkpoint = checkpoint_of(self._estimator.model_dir, step)
        if not checkpoint:
            raise ModelError(
                f"Step {step} was saved, but {self._estimator.model_dir} has no checkpoint to evaluate of that step. "
                "A CheckpointSaverHook of your own must write to model_dir, and no other run may."
            )
        self._evaluate(checkpoint)

    def _evaluate(self, checkpoint: str) -> None:
        spec = self.spec
        self._due = time.monotonic() + spec.throttle_secs
        try:
            self.metrics = result = self._estimator.evaluate(
                input_fn=spec.input_fn, steps=spec.steps, hooks=spec.hooks, checkpoint_path=checkpoint, name=spec.name
            )
            self._empty = None
        except EmptyEvaluationError as error:
            _log.error("%s Training goes on.", error)
            result, self._empty = {"global_step": global_step_of(checkpoint)}, error
        self.exports = self._export(checkpoint, result)
        self._latest = checkpoint, result

    def _export(self, checkpoint: str, result: dict[str, Any]) -> list[Any]:
        """What each exporter returns, or `None` for one that has no turn or whose export is rejected."""
        step = result["global_step"]
        is_final = self._is_final(step)
        done = self._last_evaluation.exporters_done(step)
        precedes_training = step == 0 and self._last_step is None  # An evaluator task also finds that checkpoint.
        exports: list[Any] = []
        for exporter in self.spec.exporters:
            lacks_metrics = self._empty and type(exporter) not in (LatestExporter, FinalExporter)
            if exporter.name in done or lacks_metrics or precedes_training:
                exports.append(None)
                continue
            exports.append(self._give_turn(exporter, checkpoint, result, is_final=is_final))
            if is_final and exporter.name not in self._rejections:
                done.append(exporter.name)
                self._last_evaluation.record(step, done)
        if is_final and (self._empty or len(done) < len(exports)):
            self._last_evaluation.record(step, done)  # A rerun has nothing to train, and tries the rest again.
        else:
            self._last_evaluation.finish()
        return exports

    def _give_turn(self, exporter: Any, checkpoint: str, result: dict[str, object], *, is_final: bool) -> Any:
        export = functools.partial(
            exporter.export,
            estimator=self._estimator,
            export_path=self._folder_of(exporter),
            checkpoint_path=checkpoint,
            eval_result=result,
            is_the_final_export=is_final,
        )
        return self._rejections.attempt(exporter.name, export)

    def _evaluate_if_due(self, checkpoint: str, is_last: bool) -> bool:
        try:
            if not (is_last or time.monotonic() >= self._due or self._is_final(global_step_of(checkpoint))):
                return False
            self._evaluate(checkpoint)
        except (tf.errors.NotFoundError, ValueError):
            if tf.io.gfile.exists(f"{checkpoint}.index"):
                raise
            _log.warning("%s was deleted while in use, so it is skipped. Raise keep_checkpoint_max.", checkpoint)
        return True

    def _has_evaluated_the_last(self) -> bool:
        return self._latest is not None and self._is_final(self._latest[1]["global_step"])

    def _is_final(self, step: int) -> bool:
        return self._max_steps is not None and bool(step >= self._max_steps)

    def _folder_of(self, exporter: Any) -> str:
        return tf.io.gfile.join(self._estimator.model_dir, "export", exporter.name)
