"""The `Head` interface, and all that the built-in heads share."""

import abc
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, KerasLayer, Optimizer, TensorLike, Tensors, WeightColumn
from estimator_export._base.tf_private import ExportOutput, PredictOutput
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._heads import checks, steps
from estimator_export.estimator._heads.keys import MetricKeys
from estimator_export.estimator._heads.metrics import Metric
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec

v1 = tf.compat.v1
TensorDict = dict[Any, tf.Tensor]
TrainOpFn = Callable[[tf.Tensor], tf.Operation]

# A subclass that was written for tf.estimator finds each metric's key in an attribute such as `_loss_mean_key`.
_KEY_ATTRIBUTES = {
    "accuracy": MetricKeys.ACCURACY,
    "accuracy_baseline": MetricKeys.ACCURACY_BASELINE,
    "auc": MetricKeys.AUC,
    "auc_pr": MetricKeys.AUC_PR,
    "label_mean": MetricKeys.LABEL_MEAN,
    "loss_mean": MetricKeys.LOSS_MEAN,
    "loss_regularization": MetricKeys.LOSS_REGULARIZATION,
    "precision": MetricKeys.PRECISION,
    "prediction_mean": MetricKeys.PREDICTION_MEAN,
    "recall": MetricKeys.RECALL,
}


class Head(abc.ABC):
    """The top of a model: turns logits into predictions, a loss, metrics and signatures.

    A subclass implements the abstract members and `create_estimator_spec`.

    Examples:
        >>> head = ee.estimator.RegressionHead()  # One of the heads that come with the package.
        >>> def model_fn(features, labels, mode):
        ...     rate = tf.compat.v1.get_variable("rate", initializer=2.0)
        ...     optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.1)
        ...     return head.create_estimator_spec(features, mode, rate * features["km"], labels, optimizer, [rate])
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [[1.5]]}, [[3.0]]))
        >>> model = ee.estimator.Estimator(model_fn, model_dir="model").train(input_fn)
        >>> next(model.predict(input_fn))
        {'predictions': array([3.], dtype=float32)}
    """

    @property
    @abc.abstractmethod
    def name(self) -> str | None:
        """The suffix of this head's metrics and summaries."""

    @property
    @abc.abstractmethod
    def logits_dimension(self) -> int:
        """How many logits the model must give this head for each example."""

    @property
    @abc.abstractmethod
    def loss_reduction(self) -> str:
        """How the examples' losses become one number."""

    @abc.abstractmethod
    def loss(
        self,
        labels: tf.Tensor,
        logits: tf.Tensor,
        features: Tensors | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        """The scalar to minimise: the weighted, reduced loss plus the regularization losses."""

    @abc.abstractmethod
    def predictions(self, logits: tf.Tensor, keys: Collection[str] | None = None) -> TensorDict:
        """The predictions named in `keys`; by default, all."""

    @abc.abstractmethod
    def metrics(self, regularization_losses: Sequence[tf.Tensor] | None = None) -> dict[str, KerasLayer]:
        """New Keras 2 metrics, by key."""

    @abc.abstractmethod
    def update_metrics(
        self,
        eval_metrics: dict[str, KerasLayer],
        features: Mapping[str, Feature],
        logits: tf.Tensor,
        labels: tf.Tensor,
        mode: str | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> dict[str, KerasLayer]:
        """Adds a batch to what `metrics` gave, and returns it."""

    def create_estimator_spec(
        self,
        features: Mapping[str, Feature],
        mode: str,
        logits: tf.Tensor,
        labels: tf.Tensor | None = None,
        optimizer: object = None,
        trainable_variables: list[tf.Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[tf.Operation] | None = None,
        regularization_losses: list[tf.Tensor] | None = None,
    ) -> EstimatorSpec:
        """What a `model_fn` returns for these logits.

        Args:
            features: the features, which hold the weight column.
            mode: the `model_fn`'s mode.
            logits: a tensor of shape `[batch, ..., logits_dimension]`.
            labels: the labels, except when predicting.
            optimizer: a `tf_keras.optimizers.legacy` optimizer whose `iterations` is the global step, or a 1.x one.
            trainable_variables: the variables that `optimizer` changes.
            train_op_fn: in place of `optimizer`, a function from the loss to the training step.
            update_ops: ops to run with each step, such as those of batch normalization.
            regularization_losses: scalars to add to the loss.
        """
        spec = self._create_tpu_estimator_spec(
            features=features,
            mode=mode,
            logits=logits,
            labels=labels,
            optimizer=optimizer,
            trainable_variables=trainable_variables,
            train_op_fn=train_op_fn,
            update_ops=update_ops,
            regularization_losses=regularization_losses,
        )
        return spec.as_estimator_spec()

    def _create_tpu_estimator_spec(self, *args: Any, **kwargs: Any) -> TPUEstimatorSpec:
        """What a head written for tf.estimator may implement instead. It returns a `TPUEstimatorSpec`."""
        raise NotImplementedError(f"{type(self).__name__} must implement create_estimator_spec.")

    def _summary_key(self, key: str) -> str:
        return f"{key}/{self.name}" if self.name else key


class SpecBuilder(Head):
    """Builds the spec from the public methods, so that a subclass's overrides of them take effect."""

    @abc.abstractmethod
    def _signatures(
        self, logits: tf.Tensor, predictions: TensorDict, features: Mapping[str, Feature]
    ) -> dict[str, ExportOutput]: ...

    def _create_tpu_estimator_spec(
        self,
        features: Tensors,
        mode: str,
        logits: Tensors,
        labels: Tensors | None = None,
        optimizer: Optimizer | None = None,
        trainable_variables: Sequence[tf.Variable] | None = None,
        train_op_fn: TrainOpFn | None = None,
        update_ops: Sequence[tf.Operation] | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> TPUEstimatorSpec:
        check_mode(mode)
        with v1.name_scope(self.name, "head"):
            predictions = self.predictions(logits)
            if mode == ModeKeys.PREDICT:
                signatures = self._signatures(logits, predictions, features)
                return TPUEstimatorSpec(mode, predictions, export_outputs=signatures)
            loss = self.loss(labels, logits, features, mode, regularization_losses)
            if mode == ModeKeys.EVAL:
                metrics = self.metrics(regularization_losses=regularization_losses)
                metrics = self.update_metrics(
                    metrics, features, logits, labels, regularization_losses=regularization_losses
                )
                return TPUEstimatorSpec(mode, predictions, loss, eval_metrics=(lambda: metrics, {}))
            self._before_training(features, logits, labels)
        # Checkpoints hold the optimizer's state under this scope.
        with v1.name_scope(""), v1.name_scope("training"):
            step = steps.train_op(loss, self.loss_reduction, optimizer, trainable_variables, train_op_fn, update_ops)
        summarize(self._summaries(loss_summaries(loss, regularization_losses)))
        return TPUEstimatorSpec(mode, predictions, loss, step)

    def _before_training(self, features: Mapping[str, Feature], logits: tf.Tensor, labels: tf.Tensor) -> None:
        pass

    def _summaries(self, scalars: TensorDict) -> TensorDict:
        return {self._summary_key(key): value for key, value in scalars.items()}


class LossSpec(NamedTuple):
    """A loss, before regularization, and its ingredients."""

    training_loss: tf.Tensor
    unreduced_loss: tf.Tensor
    weights: TensorLike
    processed_labels: tf.Tensor


class SingleHead(SpecBuilder):
    """A head with one objective. A subclass describes its labels, loss, predictions, metrics and signatures."""

    # Subclasses that were written for tf.estimator override `_processed_labels`, `_unweighted_loss_and_weights` and
    # `_create_tpu_estimator_spec`, so those keep their names and arguments.
    _loss_width = 1

    def __init__(
        self,
        width: int,
        weight_column: WeightColumn,
        loss_reduction: str,
        loss_fn: Callable[..., tf.Tensor] | None,
        name: str | None,
    ) -> None:
        steps.reduction_of(loss_reduction)
        if loss_fn:
            checks.validate_loss_fn_args(loss_fn)
        if not (weight_column is None or isinstance(weight_column, str) or hasattr(weight_column, "get_dense_tensor")):
            raise ConfigTypeError(
                f"weight_column must be a feature's name or a numeric_column, got {type(weight_column).__name__}."
            )
        self._width = self._logits_dimension = width
        self._weight_column = weight_column
        self._loss_reduction = loss_reduction
        self._loss_fn = loss_fn
        self._name = name
        for attribute, key in _KEY_ATTRIBUTES.items():
            setattr(self, f"_{attribute}_key", f"{key}/{name}" if name else key)

    @abc.abstractmethod
    def _processed_labels(self, logits: tf.Tensor, labels: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor: ...

    @abc.abstractmethod
    def _predict(self, logits: tf.Tensor) -> TensorDict: ...

    @abc.abstractmethod
    def _own_metrics(self) -> dict[str, Metric]: ...

    @abc.abstractmethod
    def _typed_signatures(self, predictions: TensorDict) -> dict[str, ExportOutput]:
        """The classify and regress signatures, the default one first."""

    @property
    def name(self) -> str | None:
        return self._name

    @property
    def logits_dimension(self) -> int:
        return self._width

    @property
    def loss_reduction(self) -> str:
        return self._loss_reduction

    def loss(
        self,
        labels: Tensors | None,
        logits: tf.Tensor,
        features: Tensors | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        with tf.name_scope("losses"):
            return regularized(self._loss_spec(features, logits, labels).training_loss, regularization_losses)

    def predictions(self, logits: tf.Tensor, keys: Collection[str] | None = None) -> TensorDict:
        with tf.name_scope("predictions"):
            found = self._predict(checks.checked_logits(logits, self._width))
        checks.check_prediction_keys(keys or (), found)
        return {key: found[key] for key in keys or found}

    def metrics(self, regularization_losses: Sequence[tf.Tensor] | None = None) -> dict[str, KerasLayer]:
        with tf.name_scope("metrics"):
            return {key: metric.as_keras(key) for key, metric in self._metric_table(regularization_losses).items()}

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: dict[str, KerasLayer],
        features: Mapping[str, Feature],
        logits: tf.Tensor,
        labels: tf.Tensor,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> dict[str, KerasLayer]:
        with tf.name_scope("losses"):
            parts = self._loss_spec(features, logits, labels)
        observed = self._observed(self.predictions(logits), parts, regularization_losses)
        for key, metric in self._metric_table(regularization_losses).items():
            metric.update(eval_metrics[key], observed)
        return eval_metrics

    def _loss_spec(self, features: Tensors | None, logits: tf.Tensor, labels: tf.Tensor | None) -> LossSpec:
        logits = checks.checked_logits(logits, self._width)
        labels = self._processed_labels(logits, labels)
        losses, weights = self._unweighted_loss_and_weights(logits, labels, features)
        reduction = steps.reduction_of(self._loss_reduction)
        loss = v1.losses.compute_weighted_loss(losses, weights, loss_collection=None, reduction=reduction)
        return LossSpec(loss, losses, weights, labels)

    def _unweighted_loss_and_weights(
        self, logits: tf.Tensor, labels: tf.Tensor, features: Tensors | None
    ) -> tuple[tf.Tensor, tf.Tensor | float]:
        if self._loss_fn:
            losses = checks.call_loss_fn(self._loss_fn, labels, logits, features, self._loss_width)
        else:
            losses = self._example_losses(labels, logits)
        return losses, checks.example_weights(features, self._weight_column, logits, [1, self._loss_width])

    def _metric_table(self, penalties: Sequence[tf.Tensor] | None) -> dict[str, Metric]:
        table = {MetricKeys.LOSS_MEAN: Metric("mean", "losses"), **self._own_metrics()}
        if penalties:
            table[MetricKeys.LOSS_REGULARIZATION] = Metric("mean", "penalty", weighted=False)
        return {self._summary_key(key): metric for key, metric in table.items()}

    def _observed(self, predictions: TensorDict, parts: LossSpec, penalties: Sequence[tf.Tensor] | None) -> TensorDict:
        """Every tensor that a `Metric` can name."""
        return {
            **predictions,
            "labels": parts.processed_labels,
            "losses": parts.unreduced_loss,
            "weights": parts.weights,
            "penalty": tf.add_n(penalties) if penalties else None,
        }

    def _signatures(
        self, logits: tf.Tensor, predictions: TensorDict, features: Mapping[str, Feature]
    ) -> dict[str, ExportOutput]:
        typed = self._typed_signatures(predictions)
        return {DEFAULT_SIGNATURE: next(iter(typed.values())), **typed, "predict": PredictOutput(predictions)}


def check_mode(mode: object) -> None:
    """Refuses what is not one of the three modes."""
    modes = [ModeKeys.TRAIN, ModeKeys.EVAL, ModeKeys.PREDICT]
    if mode not in modes:
        raise ConfigError(f"mode must be one of ModeKeys, {modes}, got {mode!r}.")


def regularized(loss: tf.Tensor, penalties: Sequence[tf.Tensor] | None) -> tf.Tensor:
    """`loss` plus the regularization losses, if any."""
    return loss + tf.add_n(penalties) if penalties else loss


def loss_summaries(loss: tf.Tensor, penalties: Sequence[tf.Tensor] | None) -> TensorDict:
    """What every head shows in TensorBoard."""
    scalars = {MetricKeys.LOSS: loss}
    if penalties:
        scalars[MetricKeys.LOSS_REGULARIZATION] = tf.add_n(penalties)
    return scalars


def summarize(scalars: Mapping[str, tf.Tensor]) -> None:
    """Adds summaries under exactly these tags."""
    with v1.name_scope(""):
        for tag, value in scalars.items():
            v1.summary.scalar(tag, value)
