"""What `tf.estimator` was. `estimator.v1` is what `tf.compat.v1.estimator` was."""

from estimator_export.estimator import experimental, export, shared_names, v1
from estimator_export.estimator.canned.baseline import BaselineClassifier, BaselineEstimator, BaselineRegressor
from estimator_export.estimator.canned.combined import (
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
)
from estimator_export.estimator.canned.dnn import DNNClassifier, DNNEstimator, DNNRegressor
from estimator_export.estimator.canned.linear import LinearClassifier, LinearEstimator, LinearRegressor
from estimator_export.estimator.keras_lib import model_to_estimator_v2 as model_to_estimator
from estimator_export.estimator.refusals import module_getattr as _module_getattr
from estimator_export.estimator.shared_names import *  # noqa: F403

__all__ = [
    "BaselineClassifier",
    "BaselineEstimator",
    "BaselineRegressor",
    "DNNClassifier",
    "DNNEstimator",
    "DNNLinearCombinedClassifier",
    "DNNLinearCombinedEstimator",
    "DNNLinearCombinedRegressor",
    "DNNRegressor",
    "LinearClassifier",
    "LinearEstimator",
    "LinearRegressor",
    "experimental",
    "export",
    "model_to_estimator",
    "v1",
]
__all__ += shared_names.__all__

__getattr__ = _module_getattr(__name__)
