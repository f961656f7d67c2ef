"""The linear models."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from estimator_export.estimator._canned.assembly import Canned, Part
from estimator_export.estimator._canned.networks import Linear
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.export.writer import AnyPath

_RATE = 0.2


class _Linear(Canned):
    def _linear(self, feature_columns: Any, sparse_combiner: str, optimizer: Any) -> Part:
        network = Linear(feature_columns, sparse_combiner)
        if optimizer is None:
            return self._part(network, "Ftrl", min(_RATE, 1 / math.sqrt(len(network.columns))))
        return self._part(network, optimizer, _RATE)


class LinearClassifier(_Linear):
    """Logistic or softmax regression over dense and categorical columns.

    `sparse_combiner` ("sum", "mean" or "sqrtn") merges the weights of an example's several values in one categorical
    column. The other arguments are `DNNClassifier`'s.
    """

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        n_classes: int = 2,
        weight_column: Any = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)


class LinearRegressor(_Linear):
    """Linear regression on `label_dimension` numbers. The other arguments are `LinearClassifier`'s."""

    def __init__(
        self,
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        label_dimension: int = 1,
        weight_column: Any = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        warm_start_from: Any = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        sparse_combiner: str = "sum",
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)


class LinearEstimator(_Linear):
    """A linear model under any `head`. The other arguments are `LinearClassifier`'s."""

    def __init__(
        self,
        head: Any,
        feature_columns: Iterable[Any],
        model_dir: AnyPath | None = None,
        optimizer: Any = "Ftrl",
        config: RunConfig | None = None,
        sparse_combiner: str = "sum",
        warm_start_from: Any = None,
    ) -> None:
        part = self._linear(feature_columns, sparse_combiner, optimizer)
        self._assemble(head, [part], model_dir, config, warm_start_from)
