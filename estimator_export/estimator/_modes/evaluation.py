"""`Estimator.evaluate`."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, RunContext, RunValues
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._distribute import strategies
from estimator_export.estimator._modes import untrained
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import events
from estimator_export.estimator._specs.estimator_spec import ModeKeys


class EmptyEvaluationError(ConfigError):
    """An evaluation read no batch, so it has no result."""


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """An evaluation graph, ready to run.

    Attributes:
        scaffold: how to initialise or restore it.
        hooks: the input's hooks and the caller's.
        model_hooks: the model's hooks, which run after the step limit's and so can tell the last step.
        update_op: adds one batch to every metric, and counts it.
        values: the metrics, `loss` and `global_step`.
    """

    scaffold: v1.train.Scaffold
    hooks: list[Any]
    model_hooks: Sequence[Any]
    update_op: tf.Operation
    values: dict[str, Any]


def evaluate(
    estimator: EstimatorLike,
    input_fn: Callable[..., object],
    steps: int | None,
    hooks: Sequence[Hook],
    checkpoint_path: str | None,
    folder: str,
    *,
    named: bool,
) -> dict[str, Any]:
    """Evaluates one checkpoint, which the caller may have `named`, and writes the result as events in `folder`."""
    config = estimator._config
    strategy = strategies.for_evaluation(config)
    replicas = strategy.num_replicas_in_sync if strategy else 1
    context = tf.distribute.InputContext(num_replicas_in_sync=replicas) if config.eval_distribute else None
    # One device reads every replica's batches. Replicas would lose the batches of a last step that they cannot all
    # take, and hooks and hand-written metrics would see only the first replica's examples.
    with _graphs.seeded_graph(estimator) as graph:
        with graph.device(strategy.extended.worker_devices[0] if strategy else None):
            evaluation = build(estimator, input_fn, hooks, context)
        if not named:
            scaffold, checks = untrained.guard(estimator, evaluation.scaffold, [evaluation.update_op], checkpoint_path)
            model_hooks = [*evaluation.model_hooks, *checks]
            evaluation = dataclasses.replace(evaluation, scaffold=scaffold, model_hooks=model_hooks)
        return run(estimator, evaluation, steps and steps * replicas, checkpoint_path, folder)


def build(
    estimator: EstimatorLike,
    input_fn: Callable[..., Any],
    hooks: Sequence[Hook] = (),
    context: tf.distribute.InputContext | None = None,
) -> Evaluation:
    """Builds the evaluation in the current graph."""
    global_step = estimator._create_and_assert_global_step(v1.get_default_graph())
    if context:
        batches = estimator._call_input_fn(input_fn, ModeKeys.EVAL, context)
    else:  # An override may take no context.
        batches = estimator._call_input_fn(input_fn, ModeKeys.EVAL)
    features, labels, input_hooks = _graphs.read_input(batches)
    spec = estimator._call_model_fn(features, labels, ModeKeys.EVAL, estimator.config)
    for name in ("loss", "global_step"):
        if name in spec.eval_metric_ops:
            raise ConfigError(f"eval_metric_ops cannot hold {name!r}, which evaluate() adds itself. Rename it.")
    spec = spec._replace(eval_metric_ops={**spec.eval_metric_ops, "loss": v1.metrics.mean(spec.loss)})
    metrics = dict(sorted(spec.eval_metric_ops.items()))
    count = _count_batch()

    scaffold = spec.scaffold
    if scaffold.local_init_op is not None:  # The model's own cannot know of the variables that the loss just added.
        both = tf.group(scaffold.local_init_op, v1.train.Scaffold.default_local_init_op())
        scaffold = v1.train.Scaffold(local_init_op=both, copy_from_scaffold=scaffold)
    return Evaluation(
        scaffold=scaffold,
        hooks=[*input_hooks, *hooks],
        model_hooks=spec.evaluation_hooks,
        update_op=tf.group([update for _, update in metrics.values()], count),
        values={**{name: value for name, (value, _) in metrics.items()}, "global_step": global_step},
    )


def run(
    estimator: EstimatorLike, evaluation: Evaluation, steps: int | None, checkpoint_path: str | None, folder: str
) -> dict[str, Any]:
    """Runs an evaluation of the current graph for `steps` batches, or to the end of its input."""
    config = estimator._config
    session_config = strategies.session_config(config.session_config, strategies.for_evaluation(config))
    creator = v1.train.ChiefSessionCreator(
        evaluation.scaffold, config.evaluation_master, session_config, None, checkpoint_path
    )
    final = v1.train.FinalOpsHook(evaluation.values)
    limit = _BatchLimit(steps)
    inform("Starting evaluation at %s", time.strftime("%Y-%m-%dT%H:%M:%S"))
    with v1.train.MonitoredSession(creator, [*evaluation.hooks, limit, *evaluation.model_hooks, final]) as session:
        while not session.should_stop():
            session.run(evaluation.update_op)
    inform("Finished evaluation at %s", time.strftime("%Y-%m-%d-%H:%M:%S"))
    if not limit.batches:
        raise EmptyEvaluationError(
            "The evaluation's input_fn gave no batch, so there are no metrics. Check that its files exist, and that "
            "no filter or drop_remainder=True leaves out every example."
        )
    metrics = final.final_ops_values
    shown = ", ".join(f"{name} = {value!s}" for name, value in sorted(metrics.items()) if not isinstance(value, bytes))
    inform("Saving dict for global step %d: %s", metrics["global_step"], shown, headline=True)
    events.write_metrics(folder, metrics, checkpoint_path)
    return metrics


def _count_batch() -> tf.Tensor:
    """The op that advances the graph's `EVAL_STEP`, which hooks and metrics may read."""
    keys = v1.GraphKeys
    if not v1.get_collection(keys.EVAL_STEP):
        collections = [keys.LOCAL_VARIABLES, keys.EVAL_STEP]
        v1.get_variable("eval_step", [], tf.int64, v1.zeros_initializer(), trainable=False, collections=collections)
    return v1.get_collection(keys.EVAL_STEP)[0].assign_add(1)


class _BatchLimit(v1.train.SessionRunHook):
    """Counts the batches, and stops after `steps` of them. Its log lines are tf.estimator's."""

    def __init__(self, steps: int | None) -> None:
        self.batches = 0
        self._steps = steps

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        self.batches += 1
        if self._steps is None:
            return
        done = self.batches >= self._steps
        if done or self.batches % max(self._steps // 10, 1) == 0:
            inform("Evaluation [%d/%s]", self.batches, self._steps)
        if done:
            run_context.request_stop()
