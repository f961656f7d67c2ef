"""`Estimator.evaluate`."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._distribute import strategies
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import events
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """An evaluation graph, ready to run.

    Attributes:
        scaffold: how to initialise or restore it.
        hooks: the input's hooks, the caller's and the model's.
        update_op: adds one batch to every metric.
        values: the metrics, `loss` and `global_step`.
    """

    scaffold: v1.train.Scaffold
    hooks: list[Any]
    update_op: tf.Operation
    values: dict[str, Any]


def evaluate(
    estimator: EstimatorLike,
    input_fn: Callable[..., Any],
    steps: int | None,
    hooks: Sequence[Any],
    checkpoint_path: str | None,
    folder: str,
) -> dict[str, Any]:
    """Evaluates one checkpoint and writes the result to the event file in `folder`."""
    strategy = estimator._config.eval_distribute
    with _graphs.seeded_graph(estimator), strategy.scope() if strategy else contextlib.nullcontext():
        evaluation = build(estimator, input_fn, hooks, strategy)
        if not checkpoint_path:
            _graphs.start_without_checkpoint(estimator, "evaluate()")
        return run(estimator, evaluation, steps, checkpoint_path, folder)


def build(
    estimator: EstimatorLike, input_fn: Callable[..., Any], hooks: Sequence[Any] = (), strategy: Any = None
) -> Evaluation:
    """Builds the evaluation in the current graph, and within the scope of `strategy` if there is one."""
    global_step = estimator._create_and_assert_global_step(v1.get_default_graph())

    def with_mean_loss(features: Any, labels: Any) -> EstimatorSpec:
        spec = estimator._call_model_fn(features, labels, ModeKeys.EVAL, estimator.config)
        for name in ("loss", "global_step"):
            if name in spec.eval_metric_ops:
                raise ConfigError(f"eval_metric_ops cannot hold {name!r}, which evaluate() adds itself. Rename it.")
        return spec._replace(eval_metric_ops={**spec.eval_metric_ops, "loss": v1.metrics.mean(spec.loss)})

    if strategy:
        iterator, input_hooks = strategies.read_input(estimator, strategy, input_fn, ModeKeys.EVAL)
        spec = strategies.replicate(strategy, iterator, with_mean_loss)
    else:
        features, labels, input_hooks = _graphs.read_input(estimator._call_input_fn(input_fn, ModeKeys.EVAL))
        spec = with_mean_loss(features, labels)
    metrics = dict(sorted(spec.eval_metric_ops.items()))

    scaffold = spec.scaffold
    if scaffold.local_init_op is not None:  # The model's own cannot know of the variables that the loss just added.
        both = tf.group(scaffold.local_init_op, v1.train.Scaffold.default_local_init_op())
        scaffold = v1.train.Scaffold(local_init_op=both, copy_from_scaffold=scaffold)
    return Evaluation(
        scaffold=scaffold,
        hooks=[*input_hooks, *hooks, *spec.evaluation_hooks],
        update_op=tf.group([update for _, update in metrics.values()]),
        values={**{name: value for name, (value, _) in metrics.items()}, "global_step": global_step},
    )


def run(
    estimator: EstimatorLike, evaluation: Evaluation, steps: int | None, checkpoint_path: str | None, folder: str
) -> dict[str, Any]:
    """Runs an evaluation of the current graph for `steps` batches, or to the end of its input."""
    config = estimator._config
    session_config = strategies.session_config(config.session_config, config.eval_distribute)
    creator = v1.train.ChiefSessionCreator(
        evaluation.scaffold, config.evaluation_master, session_config, None, checkpoint_path
    )
    final = v1.train.FinalOpsHook(evaluation.values)
    batches = 0
    with v1.train.MonitoredSession(creator, [*evaluation.hooks, final]) as session:
        while not session.should_stop() and (steps is None or batches < steps):
            session.run(evaluation.update_op)
            batches += 1
    if not batches:
        _log.warning("input_fn gave no batch to evaluate, so the metrics are only their starting values.")
    replicas = config.eval_distribute.num_replicas_in_sync if config.eval_distribute else 1
    if replicas > 1 and batches != steps:  # The step that meets the end of the input is abandoned midway.
        _log.warning(
            "Unless input_fn's number of batches is a multiple of the %d replicas, the metrics may lack the last "
            "ones. Leave out eval_distribute to count every example.",
            replicas,
        )
    metrics = final.final_ops_values
    shown = ", ".join(f"{name} = {value!s}" for name, value in sorted(metrics.items()) if not isinstance(value, bytes))
    inform("Evaluated global step %d: %s", metrics["global_step"], shown, headline=True)
    events.write_metrics(folder, metrics, checkpoint_path)
    return metrics
