"""The heads of `tf.contrib.estimator` and of the 1.x canned models: the same heads behind the 1.x interface.

That interface has `create_loss`, reports `tf.compat.v1.metrics`, and runs the graph's `UPDATE_OPS` with each step.
"""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import WeightColumn
from estimator_export.estimator._heads import regression, steps
from estimator_export.estimator._heads.multi import Group
from estimator_export.estimator._heads.v1.interface import _Head, _Single
from estimator_export.estimator._heads.v1.multi import _Multi
from estimator_export.estimator._heads.v1.single import (
    _BinaryLogisticHeadWithSigmoidCrossEntropyLoss,
    _MultiClassHeadWithSoftmaxCrossEntropyLoss,
    _MultiLabel,
    _MultiLabelHead,
    _RegressionHeadWithMeanSquaredErrorLoss,
)

_SUM = tf.compat.v1.losses.Reduction.SUM
_MEAN = tf.compat.v1.losses.Reduction.SUM_OVER_BATCH_SIZE


def _checked(head: _Single) -> _Single:
    """The head, if its settings can work. As in tf.estimator, the functions check them and the classes do not."""
    steps.reduction_of(head.loss_reduction)
    head._stock()
    return head


def multi_class_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> _Single:
    """The 1.x form of `MultiClassHead`."""
    settings = (n_classes, weight_column, label_vocabulary, loss_reduction, loss_fn, name)
    return _checked(_MultiClassHeadWithSoftmaxCrossEntropyLoss(*settings))


def binary_classification_head(
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    name: str | None = None,
) -> _Single:
    """The 1.x form of `BinaryClassHead`."""
    settings = (weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, name)
    return _checked(_BinaryLogisticHeadWithSigmoidCrossEntropyLoss(*settings))


def multi_label_head(
    n_classes: int,
    weight_column: WeightColumn = None,
    thresholds: Iterable[float] | None = None,
    label_vocabulary: Sequence[str] | None = None,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    classes_for_class_based_metrics: Iterable[int | str] | None = None,
    name: str | None = None,
) -> _Single:
    """The 1.x form of `MultiLabelHead`, which has no `classes` among its predictions."""
    chosen = classes_for_class_based_metrics
    head = _MultiLabel(n_classes, weight_column, thresholds, label_vocabulary, loss_reduction, loss_fn, chosen, name)
    return _MultiLabelHead(head)


def regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    loss_fn: Callable[..., tf.Tensor] | None = None,
    inverse_link_fn: Callable[[tf.Tensor], tf.Tensor] | None = None,
    name: str | None = None,
) -> _Single:
    """The 1.x form of `RegressionHead`."""
    settings = (label_dimension, weight_column, loss_reduction, loss_fn, inverse_link_fn, name)
    return _checked(_RegressionHeadWithMeanSquaredErrorLoss(*settings))


def poisson_regression_head(
    weight_column: WeightColumn = None,
    label_dimension: int = 1,
    loss_reduction: str = _MEAN,
    compute_full_loss: bool = True,
    name: str | None = None,
) -> _Single:
    """The 1.x form of `PoissonRegressionHead`."""
    head = regression.PoissonRegressionHead(label_dimension, weight_column, loss_reduction, compute_full_loss, name)
    return regression_head(weight_column, label_dimension, loss_reduction, head._example_losses, tf.exp, name)


def logistic_regression_head(
    weight_column: WeightColumn = None, loss_reduction: str = _MEAN, name: str | None = None
) -> _Single:
    """The 1.x form of `LogisticRegressionHead`."""
    head = regression.LogisticRegressionHead(weight_column, loss_reduction, name)
    return regression_head(weight_column, 1, loss_reduction, head._example_losses, tf.sigmoid, name)


def multi_head(heads: Sequence[_Head], head_weights: Sequence[float] | None = None) -> _Head:
    """The 1.x form of `MultiHead`."""
    return _Multi(Group(heads, head_weights))


def _summing(head_fn: Callable[..., _Single]) -> Callable[..., _Single]:
    """`head_fn` with `SUM` as its default reduction."""
    signature = inspect.signature(head_fn)

    @functools.wraps(head_fn)
    def summing(*args: object, **kwargs: object) -> _Single:
        return head_fn(**{"loss_reduction": _SUM, **signature.bind(*args, **kwargs).arguments})

    parameters = dict(signature.parameters)
    parameters["loss_reduction"] = parameters["loss_reduction"].replace(default=_SUM)
    summing.__signature__ = signature.replace(parameters=list(parameters.values()))  # type: ignore[attr-defined]
    return summing


# Programs import these from tf.estimator's private `canned.head`.
_multi_class_head_with_softmax_cross_entropy_loss = _summing(multi_class_head)
_binary_logistic_head_with_sigmoid_cross_entropy_loss = _summing(binary_classification_head)
_regression_head = _summing(regression_head)


def _binary_logistic_or_multi_class_head(
    n_classes: int, weight_column: WeightColumn, label_vocabulary: Sequence[str] | None, loss_reduction: str
) -> _Single:
    if n_classes == 2:
        return binary_classification_head(weight_column, None, label_vocabulary, loss_reduction)
    return multi_class_head(n_classes, weight_column, label_vocabulary, loss_reduction)
