"""What a `model_fn` returns."""

import collections
from collections.abc import Mapping, Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, KerasLayer, Tensors
from estimator_export._base.tf_private import ExportOutput, PredictOutput
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import checked_hooks

MetricOps = dict[str, tuple[tf.Tensor, tf.Operation]]
"""Each metric's value, and the op that updates it."""


class ModeKeys:
    """The values of a `model_fn`'s `mode`.

    Examples:
        >>> ee.estimator.ModeKeys.TRAIN, ee.estimator.ModeKeys.EVAL, ee.estimator.ModeKeys.PREDICT
        ('train', 'eval', 'infer')
    """

    TRAIN = "train"
    EVAL = "eval"
    PREDICT = "infer"


_REQUIRED = {ModeKeys.TRAIN: ["train_op", "loss"], ModeKeys.EVAL: ["loss"], ModeKeys.PREDICT: ["predictions"]}


class EstimatorSpec(
    collections.namedtuple(
        "EstimatorSpec",
        "mode predictions loss train_op eval_metric_ops export_outputs training_chief_hooks training_hooks scaffold "
        "evaluation_hooks prediction_hooks",
    )
):
    """The ops of one model in one mode.

    Args:
        mode: the `mode` that the `model_fn` was given.
        predictions: a tensor or a dict of tensors. Needed to predict.
        loss: a tensor with one element. Needed to train and to evaluate.
        train_op: one training step, which also advances the global step. Needed to train.
        eval_metric_ops: `{name: (value, update_op)}`; a Keras 2 metric that has been updated may stand for the pair.
        export_outputs: `{signature name: ExportOutput}`. By default, the predictions become `serving_default`.
        training_chief_hooks: hooks for training, on the chief alone.
        training_hooks: hooks for training, on every worker.
        scaffold: a `tf.compat.v1.train.Scaffold`. Its saver also governs restoring and export.
        evaluation_hooks: hooks for evaluation.
        prediction_hooks: hooks for prediction.

    Examples:
        >>> def model_fn(features, mode):  # It only predicts. `Estimator` shows one that trains.
        ...     return ee.estimator.EstimatorSpec(mode, predictions={"fare": 2 * features["km"]})
        >>> model = ee.estimator.Estimator(model_fn, model_dir="model")
        >>> float(next(model.predict(lambda: tf.data.Dataset.from_tensors({"km": [1.5]})))["fare"])
        3.0
    """

    def __new__(
        cls,
        mode: str,
        predictions: Tensors | None = None,
        loss: tf.Tensor | None = None,
        train_op: tf.Operation | None = None,
        eval_metric_ops: Mapping[str, tuple | KerasLayer] | None = None,
        export_outputs: dict[str, ExportOutput] | None = None,
        training_chief_hooks: Sequence[Hook] | None = None,
        training_hooks: Sequence[Hook] | None = None,
        scaffold: tf.compat.v1.train.Scaffold | None = None,
        evaluation_hooks: Sequence[Hook] | None = None,
        prediction_hooks: Sequence[Hook] | None = None,
    ) -> "EstimatorSpec":
        given = {"train_op": train_op, "loss": loss, "predictions": predictions}
        for name in _REQUIRED.get(mode, []):
            if given[name] is None:
                raise ConfigError(f"EstimatorSpec needs {name} when mode is {mode!r}, got None.")
        if train_op is not None:
            _check_element(train_op, "train_op", allow_op=True)
        if scaffold and not isinstance(scaffold, v1.train.Scaffold):
            raise ConfigTypeError(f"EstimatorSpec.scaffold must be a Scaffold, got {type(scaffold).__name__}.")
        predictions = _predictions(predictions)
        return super().__new__(
            cls,
            mode=mode,
            predictions=predictions,
            loss=None if loss is None else _scalar_loss(loss),
            train_op=train_op.op if isinstance(train_op, tf.Variable) else train_op,
            eval_metric_ops=_metric_pairs({} if eval_metric_ops is None else eval_metric_ops),
            export_outputs=_with_default(export_outputs, predictions) if mode == ModeKeys.PREDICT else export_outputs,
            training_chief_hooks=checked_hooks(training_chief_hooks, "training_chief_hooks"),
            training_hooks=checked_hooks(training_hooks, "training_hooks"),
            scaffold=scaffold or v1.train.Scaffold(),
            evaluation_hooks=checked_hooks(evaluation_hooks, "evaluation_hooks"),
            prediction_hooks=checked_hooks(prediction_hooks, "prediction_hooks"),
        )

    def _replace(self, **changes: object) -> "EstimatorSpec":
        """A checked copy with some fields changed."""
        if changes.get("mode", self.mode) != self.mode:
            raise ConfigError(f"An EstimatorSpec for mode {self.mode!r} cannot become one for {changes['mode']!r}.")
        return EstimatorSpec(**{**self._asdict(), **changes})


def _check_element(value: object, location: str, *, allow_op: bool = False) -> None:
    if not (isinstance(value, tf.Tensor | tf.Variable) or (allow_op and isinstance(value, tf.Operation))):
        expected = "an op or a tensor" if allow_op else "a dense tensor"
        raise ConfigTypeError(f"EstimatorSpec.{location} must be {expected}, got {type(value).__name__}.")
    if not tf.executing_eagerly() and getattr(value, "graph", None) is not v1.get_default_graph():
        raise ConfigError(
            f"EstimatorSpec.{location} does not belong to the current graph. Each call of model_fn gets a new graph, "
            "so create every tensor, layer and metric inside it."
        )


def _scalar_loss(loss: tf.Tensor) -> tf.Tensor:
    _check_element(loss, "loss")
    if loss.shape.num_elements() not in (None, 1):
        raise ConfigError(f"EstimatorSpec.loss must be a scalar, got shape {loss.shape}. Reduce it over the batch.")
    return loss if loss.shape.is_compatible_with([]) else tf.reshape(loss, [])


def _predictions(predictions: Tensors | None) -> Tensors:
    if predictions is None:
        return {}
    if not isinstance(predictions, dict):
        _check_element(predictions, "predictions")
        return predictions
    for name, tensor in predictions.items():
        _check_element(tensor, f"predictions[{name!r}]")
    return dict(predictions)


def _metric_pairs(metrics: object) -> MetricOps:
    if not isinstance(metrics, dict):
        raise ConfigTypeError(f"EstimatorSpec.eval_metric_ops must be a dict, got {type(metrics).__name__}.")
    pairs = {}
    for name, metric in metrics.items():
        location = f"eval_metric_ops[{name!r}]"
        pair = _keras_pair(metric, location) if hasattr(metric, "update_state") else metric
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise ConfigTypeError(
                f"EstimatorSpec.{location} must be a (value, update_op) pair, got {type(metric).__name__}. "
                "tf.compat.v1.metrics.mean(tensor) makes one."
            )
        for element in tf.nest.flatten(pair, expand_composites=True):
            _check_element(element, location, allow_op=True)
        pairs[name] = pair
    return pairs


def _keras_pair(metric: KerasLayer, location: str) -> tuple[tf.Tensor, tf.Operation]:
    if not hasattr(metric, "updates"):
        raise ConfigTypeError(
            f"EstimatorSpec.{location} is a Keras 3 metric, which cannot be updated in a graph. Use tf_keras.metrics "
            "or tf.compat.v1.metrics, or start the program with `estimator-export run`, which switches Keras 2 on."
        )
    if not metric.updates:
        raise ConfigError(f"EstimatorSpec.{location} has been given no data. Call its update_state() in model_fn.")
    # The updates of a metric's own inner metrics lie in a function, which its outer update calls.
    return metric_pair(metric, [update for update in metric.updates if update.graph is metric.updates[0].graph])


def metric_pair(metric: KerasLayer, updates: list[tf.Operation]) -> tuple[tf.Tensor, tf.Operation]:
    """A Keras 2 metric as `(value, update_op)`, with its variables reset before each evaluation."""
    for key in (v1.GraphKeys.LOCAL_VARIABLES, v1.GraphKeys.METRIC_VARIABLES):
        known = {id(variable) for variable in v1.get_collection(key)}
        for variable in metric.variables:
            if id(variable) not in known:
                v1.add_to_collection(key, variable)
    return metric.result(), tf.group(updates)


def _with_default(outputs: dict[str, ExportOutput] | None, predictions: Tensors) -> dict[str, ExportOutput]:
    if outputs is None:
        return {DEFAULT_SIGNATURE: PredictOutput(predictions)}
    if not isinstance(outputs, dict):
        raise ConfigTypeError(f"EstimatorSpec.export_outputs must be a dict, got {type(outputs).__name__}.")
    for name, output in outputs.items():
        if not isinstance(output, ExportOutput):
            raise ConfigTypeError(
                f"EstimatorSpec.export_outputs[{name!r}] must be an ExportOutput, got {type(output).__name__}. "
                "Wrap tensors in estimator.export.PredictOutput."
            )
    if DEFAULT_SIGNATURE in outputs or not outputs:
        return dict(outputs)
    if len(outputs) > 1:
        raise ConfigError(
            f"EstimatorSpec.export_outputs has several signatures, {list(outputs)}, and no default. "
            f"Give one of them under the key {DEFAULT_SIGNATURE!r} too."
        )
    return {**outputs, DEFAULT_SIGNATURE: next(iter(outputs.values()))}
