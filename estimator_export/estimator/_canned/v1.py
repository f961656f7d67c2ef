"""The 1.x canned models: the 2.x classes with the other `ApiVersion`, a summed loss, and a partitioner argument."""

import inspect
from typing import Any

import tensorflow as tf

from estimator_export.estimator._canned import api_versions, baseline, combined, dnn, docstrings, linear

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
]


def _in_1x(base: Any, partitioner: str | None = None, *, after: str = "") -> Any:
    """A subclass with the 1.x `ApiVersion` and signature, which has the argument `partitioner` after the one named."""
    parameters = []
    for name, parameter in inspect.signature(base.__init__).parameters.items():
        summed = parameter.replace(default=tf.compat.v1.losses.Reduction.SUM)
        parameters.append(summed if name == "loss_reduction" else parameter)
        if partitioner and name == after:
            parameters.append(inspect.Parameter(partitioner, parameter.kind, default=None))
    signature = inspect.Signature(parameters)

    def __init__(self: Any, *args: object, **kwargs: object) -> None:
        try:
            given = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{base.__name__}(): {error}") from None
        given.apply_defaults()
        self._partitioner = given.arguments.pop(partitioner or "", None)
        base.__init__(**given.arguments)

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    members = {"__doc__": docstrings.in_1x(base, signature), "__init__": __init__, "_api": api_versions.V1}
    return type(base.__name__, (base,), members)


_INPUT = "input_layer_partitioner"

BaselineClassifier = _in_1x(baseline.BaselineClassifier)
BaselineRegressor = _in_1x(baseline.BaselineRegressor)
BaselineEstimator = _in_1x(baseline.BaselineEstimator)
LinearClassifier = _in_1x(linear.LinearClassifier, "partitioner", after="config")
LinearRegressor = _in_1x(linear.LinearRegressor, "partitioner", after="config")
LinearEstimator = _in_1x(linear.LinearEstimator, "partitioner", after="config")
DNNClassifier = _in_1x(dnn.DNNClassifier, _INPUT, after="dropout")
DNNRegressor = _in_1x(dnn.DNNRegressor, _INPUT, after="dropout")
DNNEstimator = _in_1x(dnn.DNNEstimator, _INPUT, after="dropout")
DNNLinearCombinedClassifier = _in_1x(combined.DNNLinearCombinedClassifier, _INPUT, after="label_vocabulary")
DNNLinearCombinedRegressor = _in_1x(combined.DNNLinearCombinedRegressor, _INPUT, after="weight_column")
DNNLinearCombinedEstimator = _in_1x(combined.DNNLinearCombinedEstimator, _INPUT, after="dnn_dropout")
