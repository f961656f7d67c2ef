"""The DNN models."""

from collections.abc import Iterable, Sequence
from typing import Any

import tensorflow as tf

from estimator_export.estimator._canned.assembly import Canned
from estimator_export.estimator._canned.networks import Deep
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.export.writer import AnyPath


class DNNClassifier(Canned):
    """A feed-forward network that picks one of `n_classes` classes.

    Args:
        hidden_units: the size of each hidden layer.
        feature_columns: dense feature columns.
        model_dir: as for `Estimator`.
        n_classes: how many classes there are.
        weight_column: the name of the feature that weighs each example, or a `numeric_column`.
        label_vocabulary: the classes' names, if labels are strings. Otherwise labels are class numbers.
        optimizer: "Adagrad", "Adam", "Ftrl", "RMSProp" or "SGD"; an optimizer; or a function that returns one.
        activation_fn: the hidden layers' activation.
        dropout: the share of each hidden layer's outputs to drop in training.
        config: as for `Estimator`.
        warm_start_from: as for `Estimator`.
        loss_reduction: how a batch's losses become one number.
        batch_norm: whether each hidden layer ends in batch normalization.
    """

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)


class DNNRegressor(Canned):
    """A feed-forward network that predicts `label_dimension` numbers. The other arguments are `DNNClassifier`'s."""

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)


class DNNEstimator(Canned):
    """A feed-forward network under any `head`. The other arguments are `DNNClassifier`'s."""

    def __init__(
        self,
        head: Any,
        hidden_units: Iterable[int],
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        optimizer: Any = "Adagrad",
        activation_fn: Any = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        batch_norm: bool = False,
    ) -> None:
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)
