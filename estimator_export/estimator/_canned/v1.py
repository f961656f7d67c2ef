"""The 1.x canned models: the 2.x classes with the other `ApiVersion`, a summed loss, and a partitioner argument."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import tensorflow as tf

from estimator_export.estimator._canned import api_versions, baseline, combined, dnn, linear

_Class = TypeVar("_Class", bound=type)


def _in_1x(partitioner: str | None = None, *, after: str = "") -> Callable[[_Class], _Class]:
    """Gives a subclass the 1.x `ApiVersion` and signature, which has the argument `partitioner` after the one named."""

    def convert(cls: Any) -> Any:
        inherited = cls.__init__
        parameters = []
        for name, parameter in inspect.signature(inherited).parameters.items():
            summed = parameter.replace(default=tf.compat.v1.losses.Reduction.SUM)
            parameters.append(summed if name == "loss_reduction" else parameter)
            if partitioner and name == after:
                parameters.append(inspect.Parameter(partitioner, parameter.kind, default=None))
        signature = inspect.Signature(parameters)

        def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
            try:
                given = signature.bind(self, *args, **kwargs)
            except TypeError as error:
                raise TypeError(f"{cls.__name__}(): {error}") from None
            given.apply_defaults()
            self._partitioner = given.arguments.pop(partitioner or "", None)
            inherited(**given.arguments)

        __init__.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__, cls._api = __init__, api_versions.V1
        return cls

    return convert


@_in_1x()
class BaselineClassifier(baseline.BaselineClassifier):
    """The 1.x `BaselineClassifier`."""


@_in_1x()
class BaselineRegressor(baseline.BaselineRegressor):
    """The 1.x `BaselineRegressor`."""


@_in_1x()
class BaselineEstimator(baseline.BaselineEstimator):
    """The 1.x `BaselineEstimator`."""


@_in_1x("partitioner", after="config")
class LinearClassifier(linear.LinearClassifier):
    """The 1.x `LinearClassifier`."""


@_in_1x("partitioner", after="config")
class LinearRegressor(linear.LinearRegressor):
    """The 1.x `LinearRegressor`."""


@_in_1x("partitioner", after="config")
class LinearEstimator(linear.LinearEstimator):
    """The 1.x `LinearEstimator`."""


@_in_1x("input_layer_partitioner", after="dropout")
class DNNClassifier(dnn.DNNClassifier):
    """The 1.x `DNNClassifier`."""


@_in_1x("input_layer_partitioner", after="dropout")
class DNNRegressor(dnn.DNNRegressor):
    """The 1.x `DNNRegressor`."""


@_in_1x("input_layer_partitioner", after="dropout")
class DNNEstimator(dnn.DNNEstimator):
    """The 1.x `DNNEstimator`."""


@_in_1x("input_layer_partitioner", after="label_vocabulary")
class DNNLinearCombinedClassifier(combined.DNNLinearCombinedClassifier):
    """The 1.x `DNNLinearCombinedClassifier`."""


@_in_1x("input_layer_partitioner", after="weight_column")
class DNNLinearCombinedRegressor(combined.DNNLinearCombinedRegressor):
    """The 1.x `DNNLinearCombinedRegressor`."""


@_in_1x("input_layer_partitioner", after="dnn_dropout")
class DNNLinearCombinedEstimator(combined.DNNLinearCombinedEstimator):
    """The 1.x `DNNLinearCombinedEstimator`."""
