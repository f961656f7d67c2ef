"""The functions of `base_head`, from which libraries make heads of their own."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, Optimizer, TensorLike, Tensors, WeightColumn
from estimator_export.errors import ConfigTypeError
from estimator_export.estimator import BinaryClassHead, Head, MultiClassHead
from estimator_export.estimator._common import keras_support
from estimator_export.estimator._heads import base, checks, steps
from estimator_export.estimator.export import ClassificationOutput

DEFAULT_SERVING_KEY = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY
CLASSIFY_SERVING_KEY = "classification"
REGRESS_SERVING_KEY = "regression"
PREDICT_SERVING_KEY = "predict"

call_loss_fn = checks.call_loss_fn
check_prediction_keys = checks.check_prediction_keys
validate_loss_fn_args = checks.validate_loss_fn_args


def binary_or_multi_class_head(
    n_classes: int, weight_column: WeightColumn, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> Head:
    """The head that a canned classifier would choose."""
    if n_classes == 2:
        return BinaryClassHead(weight_column, None, label_vocabulary, loss_reduction)
    return MultiClassHead(n_classes, weight_column, label_vocabulary, loss_reduction)


def check_logits_final_dim(logits: TensorLike, expected_logits_dimension: int) -> tf.Tensor:
    """The logits as floats, if they have that width."""
    return checks.checked_logits(logits, expected_logits_dimension)


def check_dense_labels_match_logits_and_reshape(
    labels: TensorLike, logits: TensorLike, expected_labels_dimension: int
) -> tf.Tensor:
    """The labels with a row for each row of logits, if they have that width."""
    return checks.dense_labels(labels, tf.convert_to_tensor(logits), expected_labels_dimension, "")


def check_label_range(labels: TensorLike, n_classes: int, message: str | None = None) -> tf.Tensor:
    """The labels, if each is from 0 to `n_classes - 1`."""
    return checks.in_range(tf.convert_to_tensor(labels), n_classes - 1, f" {message}" if message else "")


def get_weights_and_check_match_logits(
    features: Tensors, weight_column: WeightColumn, logits: TensorLike, allow_per_logit_weights: bool = False
) -> tf.Tensor:
    """The examples' weights, shaped to multiply their losses."""
    logits = tf.convert_to_tensor(logits)
    widths = [1, logits.shape.as_list()[-1]] if allow_per_logit_weights else [1]
    return checks.example_weights(features, weight_column, logits, widths)


def validate_loss_reduction(loss_reduction: str) -> None:
    """Refuses a reduction that does not give one number."""
    steps.reduction_of(loss_reduction)


def validate_n_classes(n_classes: int | tf.Tensor) -> int | tf.Tensor:
    """The number of classes, unless it is known to be below 3."""
    return n_classes if tf.is_tensor(n_classes) else checks.count(n_classes, "n_classes", 3)


def validate_trainable_variables(trainable_variables: Sequence[tf.Variable] | None = None) -> None:
    """Refuses what is not a list."""
    _check_list(trainable_variables, "trainable_variables")


def validate_update_ops(update_ops: Sequence[tf.Operation] | None = None) -> None:
    """Refuses what is neither a list nor `None`."""
    if update_ops is not None:
        _check_list(update_ops, "update_ops")


def validate_v2_optimizer(optimizer: Optimizer) -> None:
    """Refuses what is not a Keras optimizer that works in a graph."""
    if not keras_support.is_graph_optimizer(optimizer):
        raise ConfigTypeError(f"optimizer must be from tf_keras.optimizers.legacy, got {type(optimizer).__name__}.")


def all_class_ids(logits: TensorLike, n_classes: int) -> tf.Tensor:
    """Every class's number, once for each example."""
    return tf.repeat([tf.range(n_classes)], tf.shape(logits)[0], axis=0)


def all_classes(logits: TensorLike, n_classes: int, label_vocabulary: Sequence[str] | None = None) -> tf.Tensor:
    """Every class's name, once for each example."""
    names = tf.constant(list(label_vocabulary)) if label_vocabulary else tf.strings.as_string(tf.range(n_classes))
    return tf.repeat([names], tf.shape(logits)[0], axis=0)


def classification_output(
    scores: TensorLike, n_classes: int, label_vocabulary: Sequence[str] | None = None
) -> ClassificationOutput:
    """The classify signature for these scores."""
    return ClassificationOutput(scores, all_classes(scores, n_classes, label_vocabulary))


def update_metric_with_broadcast_weights(eval_metric: KerasLayer, values: TensorLike, weights: TensorLike) -> None:
    """Adds values to a Keras mean, each with the weight of its row."""
    values = tf.cast(values, tf.float32)
    spread = None if weights is None else tf.broadcast_to(tf.cast(weights, tf.float32), tf.shape(values))
    eval_metric.update_state(values, sample_weight=spread)


def create_eval_metrics_tuple(
    fn: Callable[..., object], kwargs: dict[str, object]
) -> tuple[Callable[..., object], dict[str, tf.Tensor]]:
    """A call as `TPUEstimatorSpec.eval_metrics` takes it: a function of tensors alone, and those tensors."""
    tensors = {name: value for name, value in kwargs.items() if tf.is_tensor(value)}
    return (lambda **given: fn(**{**kwargs, **given})), tensors


def create_estimator_spec_train_op(
    head_name: str | None,
    optimizer: Optimizer | None = None,
    trainable_variables: Sequence[tf.Variable] | None = None,
    train_op_fn: Callable[..., object] | None = None,
    update_ops: Sequence[tf.Operation] | None = None,
    regularized_training_loss: TensorLike | None = None,
    loss_reduction: str = steps.SUM_OVER_BATCH_SIZE,
) -> tf.Operation:
    """The training step, in the scope under which checkpoints hold the optimizer's state."""
    with tf.compat.v1.name_scope(""), tf.compat.v1.name_scope("training"):
        loss = regularized_training_loss
        return steps.train_op(loss, loss_reduction, optimizer, trainable_variables, train_op_fn, update_ops)


def create_estimator_spec_summary(
    regularized_training_loss: TensorLike,
    regularization_losses: Sequence[tf.Tensor] | None = None,
    summary_key_fn: Callable[[str], str] | None = None,
) -> None:
    """Adds the summaries of the losses."""
    scalars = base.loss_summaries(regularized_training_loss, regularization_losses)
    tag = summary_key_fn or str
    base.summarize({tag(key): value for key, value in scalars.items()})


def _check_list(value: object, role: str) -> None:
    if not isinstance(value, list | tuple):
        raise ConfigTypeError(f"{role} must be a list, got {type(value).__name__}.")
