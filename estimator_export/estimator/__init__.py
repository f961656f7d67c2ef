"""What `tf.estimator` was. `estimator.v1` is what `tf.compat.v1.estimator` was."""

from estimator_export.estimator import experimental, export, v1
from estimator_export.estimator._canned.baseline import BaselineClassifier, BaselineEstimator, BaselineRegressor
from estimator_export.estimator._canned.combined import (
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
)
from estimator_export.estimator._canned.dnn import DNNClassifier, DNNEstimator, DNNRegressor
from estimator_export.estimator._canned.linear import LinearClassifier, LinearEstimator, LinearRegressor
from estimator_export.estimator._keras.model_to_estimator import model_to_estimator_v2 as model_to_estimator
from estimator_export.estimator._namespaces import released_paths as _released_paths
from estimator_export.estimator._namespaces import shared_names as _shared_names
from estimator_export.estimator._namespaces.refusals import module_getattr as _module_getattr
from estimator_export.estimator._namespaces.shared_names import *  # noqa: F403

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
__all__ += _shared_names.__all__

__getattr__ = _module_getattr(__name__)
_released_paths.register()
