"""The linear models."""

import math
from collections.abc import Iterable, Sequence

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import FeatureColumn, OptimizerLike, WeightColumn
from estimator_export.estimator._canned.assembly import Canned, Part
from estimator_export.estimator._canned.docstrings import with_arguments
from estimator_export.estimator._canned.networks import Linear
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.run_config import RunConfig

_RATE = 0.2


class _Linear(Canned):
    def _linear(self, feature_columns: Iterable[FeatureColumn], sparse_combiner: str, optimizer: OptimizerLike) -> Part:
        network = Linear(feature_columns, sparse_combiner)
        if optimizer is None:
            return self._part(network, "Ftrl", min(_RATE, 1 / math.sqrt(len(network.columns))))
        return self._part(network, optimizer, _RATE)


@with_arguments
class LinearClassifier(_Linear):
    """Logistic or softmax regression over dense and categorical columns.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [0, 1]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.LinearClassifier(columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["probabilities"].shape
        (2,)
    """

    def __init__(
        self,
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)


@with_arguments
class LinearRegressor(_Linear):
    """Linear regression over dense and categorical columns.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> model = ee.estimator.LinearRegressor(columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: WarmStart | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)


@with_arguments
class LinearEstimator(_Linear):
    """A linear model under any head.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> head = ee.estimator.PoissonRegressionHead()
        >>> model = ee.estimator.LinearEstimator(head, columns, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        head: Head,
        feature_columns: Iterable[FeatureColumn],
        model_dir: PathLike | None = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: WarmStart | None = None,
    ) -> None:
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)
