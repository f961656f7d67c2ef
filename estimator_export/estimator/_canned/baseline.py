"""The baseline models, which ignore the features."""

from collections.abc import Sequence

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import OptimizerLike, WeightColumn
from estimator_export.estimator._canned.assembly import Canned
from estimator_export.estimator._canned.docstrings import with_arguments
from estimator_export.estimator._canned.networks import Constant
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE
from estimator_export.estimator._specs.run_config import RunConfig

_RATE = 0.3


@with_arguments
class BaselineClassifier(Canned):
    """Learns how common each class is: the score for a real model to beat.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [0, 1]))
        >>> model = ee.estimator.BaselineClassifier(model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["probabilities"].shape
        (2,)
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        n_classes: int = 2,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = self._classifier_head(n_classes, weight_column, label_vocabulary, loss_reduction)
        self._assemble(head, [self._part(Constant(weight_column), optimizer, _RATE)], model_dir, config, own_step=True)


@with_arguments
class BaselineRegressor(Canned):
    """Learns the labels' mean: the score for a real model to beat.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> model = ee.estimator.BaselineRegressor(model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        model_dir: PathLike | None = None,
        label_dimension: int = 1,
        weight_column: WeightColumn = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
    ) -> None:
        head = self._regressor_head(label_dimension, weight_column, loss_reduction)
        self._assemble(head, [self._part(Constant(weight_column), optimizer, _RATE)], model_dir, config, own_step=True)


@with_arguments
class BaselineEstimator(Canned):
    """Learns one set of logits for any head, whatever the features.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> head = ee.estimator.PoissonRegressionHead()
        >>> model = ee.estimator.BaselineEstimator(head, model_dir="model")
        >>> next(model.train(input_fn).predict(input_fn))["predictions"].shape
        (1,)
    """

    def __init__(
        self,
        head: Head,
        model_dir: PathLike | None = None,
        optimizer: OptimizerLike = "Ftrl",
        config: RunConfig | None = None,
    ) -> None:
        self._assemble(head, [self._part(Constant(), optimizer, _RATE)], model_dir, config, own_step=True)
