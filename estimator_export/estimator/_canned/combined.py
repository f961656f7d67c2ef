"""The wide-and-deep models: a linear model and a DNN whose logits are added."""

import math
from collections.abc import Iterable, Sequence

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Activation, FeatureColumn, OptimizerLike, TensorLike, WeightColumn
from estimator_export.errors import ConfigError
from estimator_export.estimator._canned.assembly import Canned, Part
from estimator_export.estimator._canned.docstrings import with_arguments
from estimator_export.estimator._canned.networks import Deep, Linear
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.run_config import RunConfig

_DNN_RATE = 0.001
_LINEAR_RATE = 0.005


class _DNNLinearCombined(Canned):
    def _deep(
        self,
        columns: Iterable[FeatureColumn] | None,
        optimizer: OptimizerLike,
        sizes: Iterable[int] | None,
        activation: Activation,
        dropout: TensorLike | None,
        norm: bool,
    ) -> list[Part]:
        if not columns:
            return []
        if sizes is None or not (sizes := list(sizes)):
            raise ConfigError("dnn_feature_columns need dnn_hidden_units, such as [64, 32], got none.")
        network = Deep(columns, sizes, activation, dropout, norm, role="dnn_")
        return [self._part(network, optimizer, _DNN_RATE, "dnn_optimizer")]

    def _wide(self, columns: Iterable[FeatureColumn] | None, optimizer: OptimizerLike, combiner: str) -> list[Part]:
        if not columns:
            return []
        network = Linear(columns, combiner, role="linear_")
        rate = min(_LINEAR_RATE, 1 / math.sqrt(len(network.columns)))
        return [self._part(network, optimizer, rate, "linear_optimizer")]


@with_arguments
class DNNLinearCombinedClassifier(_DNNLinearCombined):
    """A wide-and-deep classifier. Each half has its own columns and optimizer, and either may be left out.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [0, 1]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.DNNLinearCombinedClassifier(
        ...     model_dir="model", linear_feature_columns=columns, dnn_feature_columns=columns, dnn_hidden_units=[8]
        ... )
        >>> next(model.train(input_fn).predict(input_fn))["probabilities"].shape
        (2,)
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        linear_feature_columns: Iterable[FeatureColumn] | None = None,
        linear_optimizer: OptimizerLike = "Ftrl",
        dnn_feature_columns: Iterable[FeatureColumn] | None = None,
        dnn_optimizer: OptimizerLike = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        layers = (dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm)
        deep = self._deep(dnn_feature_columns, dnn_optimizer, *layers)
        wide = self._wide(linear_feature_columns, linear_optimizer, linear_sparse_combiner)
        self._assemble(head, deep + wide, model_dir, config, warm_start_from, own_step=True)


@with_arguments
class DNNLinearCombinedRegressor(_DNNLinearCombined):
    """Wide-and-deep regression. Each half has its own columns and optimizer, and either may be left out.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.DNNLinearCombinedRegressor(
        ...     model_dir="model", linear_feature_columns=columns, dnn_feature_columns=columns, dnn_hidden_units=[8]
        ... )
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        linear_feature_columns: Iterable[FeatureColumn] | None = None,
        linear_optimizer: OptimizerLike = "Ftrl",
        dnn_feature_columns: Iterable[FeatureColumn] | None = None,
        dnn_optimizer: OptimizerLike = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        layers = (dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm)
        deep = self._deep(dnn_feature_columns, dnn_optimizer, *layers)
        wide = self._wide(linear_feature_columns, linear_optimizer, linear_sparse_combiner)
        self._assemble(head, deep + wide, model_dir, config, warm_start_from, own_step=True)


@with_arguments
class DNNLinearCombinedEstimator(_DNNLinearCombined):
    """Wide and deep under any head. Each half has its own columns and optimizer, and either may be left out.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> head = ee.estimator.PoissonRegressionHead()
        >>> model = ee.estimator.DNNLinearCombinedEstimator(
        ...     head, "model", linear_feature_columns=columns, dnn_feature_columns=columns, dnn_hidden_units=[8]
        ... )
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        head: Head,
        model_dir: PathLike | None = None,
        linear_feature_columns: Iterable[FeatureColumn] | None = None,
        linear_optimizer: OptimizerLike = "Ftrl",
        dnn_feature_columns: Iterable[FeatureColumn] | None = None,
        dnn_optimizer: OptimizerLike = "Adagrad",
        dnn_hidden_units: Iterable[int] | None = None,
        dnn_activation_fn: Activation = tf.nn.relu,
        dnn_dropout: float | None = None,
        config: RunConfig | None = None,
        batch_norm: bool = False,
        linear_sparse_combiner: str = "sum",
    ) -> None:
        layers = (dnn_hidden_units, dnn_activation_fn, dnn_dropout, batch_norm)
        deep = self._deep(dnn_feature_columns, dnn_optimizer, *layers)
        wide = self._wide(linear_feature_columns, linear_optimizer, linear_sparse_combiner)
        self._assemble(head, deep + wide, model_dir, config, own_step=True)
