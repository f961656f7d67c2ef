"""The DNN models."""

from collections.abc import Iterable, Sequence

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Activation, FeatureColumn, OptimizerLike, WeightColumn
from estimator_export.estimator._canned.assembly import Canned
from estimator_export.estimator._canned.docstrings import with_arguments
from estimator_export.estimator._canned.networks import Deep
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.run_config import RunConfig


@with_arguments
class DNNClassifier(Canned):
    """A feed-forward network that picks one of `n_classes` classes.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [0, 1]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.DNNClassifier([16, 8], columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["probabilities"].shape
        (2,)
    """

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerLike = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)


@with_arguments
class DNNRegressor(Canned):
    """A feed-forward network that predicts `label_dimension` numbers.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.DNNRegressor([16, 8], columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        hidden_units: Iterable[int],
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerLike = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        batch_norm: bool = False,
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)


@with_arguments
class DNNEstimator(Canned):
    """A feed-forward network under any head.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> head = ee.estimator.PoissonRegressionHead()
        >>> model = ee.estimator.DNNEstimator(head, [16, 8], columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        head: Head,
        hidden_units: Iterable[int],
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        optimizer: OptimizerLike = "Adagrad",
        activation_fn: Activation = tf.nn.relu,
        dropout: float | None = None,
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        batch_norm: bool = False,
    ) -> None:
        deep = Deep(feature_columns, hidden_units, activation_fn, dropout, batch_norm)
        self._assemble(head, [self._part(deep, optimizer, self._api.dnn_rate)], model_dir, config, warm_start_from)
