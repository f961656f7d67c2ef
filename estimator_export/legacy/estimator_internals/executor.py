"""`train_and_evaluate` as an object, with a listener that can end it: tf.estimator's `_TrainingExecutor`."""

import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import tensorflow.compat.v1 as v1

from estimator_export import estimator as api
from estimator_export._base.tensor_types import Hook
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import checked_hooks
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._train_and_evaluate import _Evaluator


class EvalStatus:
    """What came of looking for a checkpoint to evaluate."""

    EVALUATED = "evaluated"
    MISSING_CHECKPOINT = "missing checkpoint"
    NO_NEW_CHECKPOINT = "no new checkpoint"


class EvalResult(NamedTuple):
    """An `EvalStatus`, with the metrics and their checkpoint if there was an evaluation."""

    status: str
    metrics: dict[str, Any] | None = None
    checkpoint_path: str | None = None


class ContinuousEvalListener:
    """Is called around each evaluation of a lone process or of an evaluator. A false answer ends the work."""

    def before_eval(self) -> bool:
        """Whether to go on."""
        return True

    def after_eval(self, eval_result: EvalResult) -> bool:
        """Whether to go on. An evaluator also calls it when it finds nothing new."""
        return True


def assert_eval_spec(eval_spec: object) -> None:
    """Refuses what is not an `EvalSpec`."""
    _check_type(eval_spec, api.EvalSpec, "eval_spec")


class TrainingExecutor:
    """Plays this process's part. A subclass may replace the method of a role, or add one for a role of its own."""

    def __init__(
        self,
        estimator: api.Estimator,
        train_spec: api.TrainSpec,
        eval_spec: Any,
        train_hooks: Iterable[Hook] | None = None,
        continuous_eval_listener: ContinuousEvalListener | None = None,
    ) -> None:
        _check_type(estimator, api.Estimator, "estimator")
        _check_type(train_spec, api.TrainSpec, "train_spec")
        if eval_spec is not None:
            assert_eval_spec(eval_spec)
        self._estimator = estimator
        self._train_spec = train_spec
        self._eval_spec = eval_spec
        self._train_hooks = checked_hooks(train_hooks, "train_hooks")
        self._continuous_eval_listener = continuous_eval_listener or ContinuousEvalListener()
        _check_type(self._continuous_eval_listener, ContinuousEvalListener, "continuous_eval_listener")

    @property
    def estimator(self) -> api.Estimator:
        """The Estimator that it trains."""
        return self._estimator

    def run(self) -> tuple | None:
        """Calls the method of the role that `TF_CONFIG` gives. Returns what `train_and_evaluate` does."""
        config = self._estimator.config
        if not config.cluster_spec and config.task_type != TaskType.EVALUATOR:
            return self.run_local()
        getattr(self, f"run_{config.task_type}", self._run_in_cluster)()
        return None

    def run_local(self) -> tuple:
        """Trains, evaluates and exports in this process."""
        evaluator, spec = self._evaluator(), self._train_spec
        self._estimator.train(
            input_fn=spec.input_fn,
            hooks=[*spec.hooks, *self._train_hooks],
            max_steps=spec.max_steps,
            saving_listeners=[*spec.saving_listeners, evaluator],
        )
        evaluator.finish()
        return evaluator.metrics, evaluator.exports

    def run_evaluator(self) -> None:
        """Evaluates new checkpoints until the last, or until the listener has had enough."""
        self._evaluator().follow_checkpoints()

    def run_chief(self) -> None:
        """Trains and saves."""
        self._run_as(TaskType.CHIEF)

    def run_master(self) -> None:
        """Trains, saves, evaluates and exports."""
        assert_eval_spec(self._eval_spec)
        self._run_as(TaskType.MASTER)

    def run_worker(self) -> None:
        """Trains."""
        self._run_as(TaskType.WORKER)

    def run_ps(self) -> None:
        """Serves variables, and never returns."""
        self._run_as(TaskType.PS)

    def _run_as(self, role: str) -> None:
        config = self._estimator.config
        if not config.cluster_spec or config.task_type != role:
            raise ConfigError(f"run_{role} needs a TF_CONFIG with a cluster and the task type {role!r}. Call run().")
        self._run_in_cluster()

    def _run_in_cluster(self) -> None:
        spec = self._train_spec._replace(hooks=(*self._train_spec.hooks, *self._train_hooks))
        unused = api.EvalSpec(spec.input_fn)  # For the roles that only train.
        api.train_and_evaluate(self._estimator, spec, self._eval_spec or unused)

    def _evaluator(self) -> "_ListenedEvaluator":
        assert_eval_spec(self._eval_spec)
        max_steps = self._train_spec.max_steps
        return _ListenedEvaluator(self._estimator, self._eval_spec, max_steps, self._continuous_eval_listener)


class _ListenedEvaluator(_Evaluator):
    def __init__(
        self, estimator: api.Estimator, spec: api.EvalSpec, max_steps: int | None, listener: ContinuousEvalListener
    ) -> None:
        super().__init__(estimator, spec, max_steps)
        self._listener = listener
        self._evaluated: str | None = None

    def after_save(self, session: v1.Session, global_step_value: int) -> Any:
        """A true result ends training. The listener is asked at each save after the first, throttled or not."""
        if self._saves and time.monotonic() < self._due:
            return not self._listener.before_eval()
        super().after_save(session, global_step_value)
        return self._stopped

    def keeps_following(self) -> bool:
        if not super().keeps_following():
            return False
        is_idle = self._estimator.latest_checkpoint() in (None, self._evaluated)
        if is_idle and not self._stopped and time.monotonic() >= self._due:
            status = EvalStatus.NO_NEW_CHECKPOINT if self._evaluated else EvalStatus.MISSING_CHECKPOINT
            self._stopped = not (self._listener.before_eval() and self._listener.after_eval(EvalResult(status)))
            self._due = time.monotonic() + self.spec.throttle_secs
        return not self._stopped

    def _evaluate(self, checkpoint: str) -> None:
        if not self._listener.before_eval():
            self._stopped = True
            return
        super()._evaluate(checkpoint)
        self._evaluated = checkpoint
        if not self._empty:
            self._stopped = not self._listener.after_eval(EvalResult(EvalStatus.EVALUATED, self.metrics, checkpoint))


def should_run_distribute_coordinator(config: api.RunConfig) -> bool:
    """Whether a strategy spans the cluster, so that `train_and_evaluate` must start the tasks."""
    return bool(config.cluster_spec and config.train_distribute)


def train_and_evaluate(
    estimator: api.Estimator, train_spec: api.TrainSpec, eval_spec: api.EvalSpec, executor_cls: type[TrainingExecutor]
) -> tuple | None:
    """`estimator_training.train_and_evaluate`: plays this task's part with an executor of the given class."""
    return executor_cls(estimator, train_spec, eval_spec).run()


def _check_type(value: object, kind: type, role: str) -> None:
    if not isinstance(value, kind):
        raise ConfigTypeError(f"{role} must be of type {kind.__name__}, got {type(value).__name__}.")
