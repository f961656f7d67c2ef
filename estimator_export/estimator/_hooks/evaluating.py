"""Training hooks that evaluate without a checkpoint, and that wait for one."""

import dataclasses
import time
from collections.abc import Callable, Iterable

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, RunContext, RunValues
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common import arguments, overrides
from estimator_export.estimator._modes import evaluation, untrained
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving.checkpoints import saved_global_step


class InMemoryEvaluatorHook(v1.train.SessionRunHook):
    """Evaluates the weights being trained: at the start, every `every_n_iter` steps and at the end.

    The results go to the same event files as those of `Estimator.evaluate`. It works on one machine only.

    Args:
        estimator: the Estimator whose evaluation graph is run.
        input_fn: the evaluation's input.
        steps: how many batches each evaluation reads. By default, all.
        hooks: `SessionRunHook`s for the evaluations.
        name: keeps these results apart, in `eval_<name>`.
        every_n_iter: training steps between evaluations.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> hook = ee.estimator.experimental.InMemoryEvaluatorHook(model, input_fn, every_n_iter=50)
        >>> tf.io.gfile.listdir(model.train(input_fn, hooks=[hook]).eval_dir())
        ['events.out.tfevents...']
    """

    def __init__(
        self,
        estimator: EstimatorLike,
        input_fn: Callable[..., object],
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        name: str | None = None,
        every_n_iter: int = 100,
    ) -> None:
        if every_n_iter is None or every_n_iter <= 0:
            raise ConfigError(f"every_n_iter must be above 0, got {every_n_iter}.")
        if estimator.config.num_ps_replicas or estimator.config.num_worker_replicas > 1:
            raise ConfigError("InMemoryEvaluatorHook works on one machine. In a cluster, use an evaluator task.")
        arguments.check_steps(steps, "steps")
        overrides.refuse_uncalled(estimator, "evaluate")
        self._estimator = estimator
        self._input_fn = input_fn
        self._steps = steps
        self._hooks = arguments.checked_hooks(hooks)
        self._folder = estimator.eval_dir(name)
        self._every_n_iter = every_n_iter

    def begin(self) -> None:
        self._iterations = 0
        with _graphs.seeded_graph(self._estimator) as self._graph:
            built = evaluation.build(self._estimator, self._input_fn, self._hooks)
            if built.scaffold.saver or built.scaffold.init_fn:
                raise _unsupported("a Scaffold that has its own saver or init_fn")
            weights = untrained.Weights([built.update_op.name])
            self._needed = {variable.name for variable in [*weights.random, *weights.constant]}
            variables = {variable.name: variable for variable in v1.global_variables()}
            self._feeds = {name: v1.placeholder(variable.dtype.base_dtype) for name, variable in variables.items()}
            self._loads = {name: variables[name].assign(feed).op for name, feed in self._feeds.items()}
            scaffold = v1.train.Scaffold(init_fn=self._load, copy_from_scaffold=built.scaffold)
            self._evaluation = dataclasses.replace(built, scaffold=scaffold)

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        if session.graph.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS):
            raise _unsupported("saved state other than variables, such as a mutable table")
        trained = session.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)
        self._sources = {variable.name: variable for variable in trained if variable.name in self._feeds}
        if missing := sorted(self._needed - self._sources.keys()):
            raise ConfigError(
                f"InMemoryEvaluatorHook would use untrained weights: training has no variables {show_names(missing)}. "
                "model_fn must create the same variables, under the same names, in both modes."
            )
        self._evaluate(session)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        self._iterations += 1
        if self._iterations % self._every_n_iter == 0:
            self._evaluate(run_context.session)

    def end(self, session: v1.Session) -> None:
        self._evaluate(session)

    def _evaluate(self, training_session: v1.Session) -> None:
        self._values = training_session.run(self._sources)
        with self._graph.as_default():
            evaluation.run(self._estimator, self._evaluation, self._steps, None, self._folder)

    def _load(self, scaffold: v1.train.Scaffold, session: v1.Session) -> None:
        values, self._values = self._values, {}
        session.run([self._loads[name] for name in values], {self._feeds[name]: values[name] for name in values})


def _unsupported(what: str) -> ConfigError:
    return ConfigError(f"InMemoryEvaluatorHook cannot evaluate a model with {what}. Use train_and_evaluate.")


def make_stop_at_checkpoint_step_hook(
    estimator: EstimatorLike, last_step: int, wait_after_file_check_secs: float = 30
) -> v1.train.SessionRunHook:
    """A hook that stops the chief at `last_step`, and each worker once the chief has saved that step.

    Args:
        estimator: the Estimator that is trained.
        last_step: the global step to stop at.
        wait_after_file_check_secs: how long a worker waits between looks for that checkpoint.

    Returns:
        A hook for `Estimator.train` or `TrainSpec`.

    Examples:
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> hook = ee.estimator.experimental.make_stop_at_checkpoint_step_hook(model, last_step=5)
        >>> model.train(lambda: ({"km": [1.0]}, [3.0]), hooks=[hook]).latest_checkpoint()
        'model/model.ckpt-5'
    """
    if last_step is None:
        raise ConfigError("last_step must be a number of steps, got None.")
    if estimator.config.is_chief:
        return v1.train.StopAtStepHook(last_step=last_step)
    return _StopOnceSaved(estimator.model_dir, last_step, wait_after_file_check_secs)


class _StopOnceSaved(v1.train.SessionRunHook):
    def __init__(self, model_dir: str, last_step: int, wait_secs: float) -> None:
        self._model_dir = model_dir
        self._last_step = last_step
        self._wait_secs = wait_secs

    def begin(self) -> None:
        self._step = v1.train.get_global_step()

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._step)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if run_values.results + 1 < self._last_step:
            return
        if saved_global_step(self._model_dir) >= self._last_step:
            run_context.request_stop()
        else:
            time.sleep(self._wait_secs)
