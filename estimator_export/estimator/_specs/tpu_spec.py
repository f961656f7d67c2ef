"""What a `TPUEstimator`'s `model_fn` returns."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, RunContext, Tensors
from estimator_export._base.tf_private import ExportOutput
from estimator_export._base.tf_private import training as tf_training
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.arguments import check_callable, checked_hooks
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec

_Call = tuple[Callable[..., object], Sequence[tf.Tensor] | dict[str, tf.Tensor]]


class TPUEstimatorSpec(
    collections.namedtuple(
        "TPUEstimatorSpec",
        "mode predictions loss train_op eval_metrics export_outputs scaffold_fn host_call training_hooks "
        "evaluation_hooks prediction_hooks",
    )
):
    """An `EstimatorSpec` with three parts given as functions.

    Args:
        mode: as for `EstimatorSpec`, like `predictions`, `loss`, `train_op`, `export_outputs`, `training_hooks`,
            `evaluation_hooks` and `prediction_hooks`.
        eval_metrics: `(fn, tensors)`, where `fn` takes the list or dict of tensors and returns `eval_metric_ops`.
        scaffold_fn: returns the `Scaffold`.
        host_call: `(fn, tensors)`, where `fn` returns ops to run at every step, such as summaries.

    Examples:
        >>> def metric_fn(errors):
        ...     return {"mean_error": tf.compat.v1.metrics.mean(errors)}
        >>> with tf.Graph().as_default():
        ...     errors = tf.constant([1.0, 3.0])
        ...     loss = tf.reduce_sum(errors)
        ...     spec = ee.estimator.v1.tpu.TPUEstimatorSpec("eval", loss=loss, eval_metrics=(metric_fn, [errors]))
        ...     print(list(spec.as_estimator_spec().eval_metric_ops))
        ['mean_error']
    """

    def __new__(
        cls,
        mode: str,
        predictions: Tensors | None = None,
        loss: tf.Tensor | None = None,
        train_op: tf.Operation | None = None,
        eval_metrics: _Call | None = None,
        export_outputs: dict[str, ExportOutput] | None = None,
        scaffold_fn: Callable[..., object] | None = None,
        host_call: _Call | None = None,
        training_hooks: Sequence[Hook] | None = None,
        evaluation_hooks: Sequence[Hook] | None = None,
        prediction_hooks: Sequence[Hook] | None = None,
    ) -> "TPUEstimatorSpec":
        _check_call(eval_metrics, "eval_metrics")
        _check_call(host_call, "host_call")
        training_hooks = checked_hooks(training_hooks, "training_hooks")
        evaluation_hooks = checked_hooks(evaluation_hooks, "evaluation_hooks")
        prediction_hooks = checked_hooks(prediction_hooks, "prediction_hooks")
        given = locals()
        return super().__new__(cls, *(given[name] for name in cls._fields))

    def as_estimator_spec(self) -> EstimatorSpec:
        """Calls the functions, in the current graph."""
        metrics = _call(*self.eval_metrics) if self.eval_metrics else None
        host = [_HostCall(_call(*self.host_call))] if self.host_call else []
        return EstimatorSpec(
            self.mode,
            self.predictions,
            self.loss,
            self.train_op,
            metrics,
            self.export_outputs,
            scaffold=self.scaffold_fn() if self.scaffold_fn else None,
            training_hooks=[*self.training_hooks, *host],
            evaluation_hooks=[*self.evaluation_hooks, *host],
            prediction_hooks=[*self.prediction_hooks, *host],
        )


def _check_call(call: object, name: str) -> None:
    if call is None:
        return
    if not (isinstance(call, list | tuple) and len(call) == 2 and isinstance(call[1], list | tuple | dict)):
        raise ConfigError(f"TPUEstimatorSpec.{name} must be a pair: a function, and a list or dict of its tensors.")
    check_callable(call[0], f"TPUEstimatorSpec.{name}[0]")


def _call(fn: Callable[..., object], tensors: dict[str, tf.Tensor] | list[tf.Tensor | tf.Variable]) -> Any:
    return fn(**tensors) if isinstance(tensors, dict) else fn(*tensors)


class _HostCall(v1.train.SessionRunHook):
    """Runs ops at every step, and opens and flushes the summary writers that they use."""

    def __init__(self, ops: tf.Tensor) -> None:
        self._ops = ops

    def begin(self) -> None:
        self._open = tf_training.summary_writer_initializers()
        self._flush = [tf.raw_ops.FlushSummaryWriter(writer=op.inputs[0]) for op in self._open]

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._open)

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs:
        return v1.train.SessionRunArgs(self._ops)

    def end(self, session: v1.Session) -> None:
        session.run(self._flush)
