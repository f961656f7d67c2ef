"""What `tf.compat.v1.estimator` was."""

from estimator_export.estimator import shared_names
from estimator_export.estimator.canned.v1 import (
    BaselineClassifier,
    BaselineEstimator,
    BaselineRegressor,
    DNNClassifier,
    DNNEstimator,
    DNNLinearCombinedClassifier,
    DNNLinearCombinedEstimator,
    DNNLinearCombinedRegressor,
    DNNRegressor,
    LinearClassifier,
    LinearEstimator,
    LinearRegressor,
)
from estimator_export.estimator.keras_lib import model_to_estimator_v1 as model_to_estimator
from estimator_export.estimator.refusals import module_getattr as _module_getattr
from estimator_export.estimator.shared_names import *  # noqa: F403
from estimator_export.estimator.v1 import experimental, export, inputs, tpu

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
    "inputs",
    "model_to_estimator",
    "tpu",
]
__all__ += shared_names.__all__

__getattr__ = _module_getattr(__name__)
