"""Everything in which the 1.x and the 2.x canned models differ, besides their signatures."""

import dataclasses
from collections.abc import Callable
from typing import Any

from estimator_export.estimator._heads import v1 as v1_heads
from estimator_export.estimator._heads.classification import BinaryClassHead, MultiClassHead
from estimator_export.estimator._heads.regression import RegressionHead


@dataclasses.dataclass(frozen=True)
class ApiVersion:
    """One API's choices.

    Attributes:
        binary_head: makes the head for two classes.
        multi_class_head: makes the head for more.
        regression_head: makes a regressor's head.
        dnn_rate: a lone DNN's learning rate; `None` for the optimizer's own default.
        scoped: whether variables are made in variable scopes with partitioners, and found through collections.
            An optimizer's name then means the one in `tf.compat.v1.train`, and otherwise Keras's.
    """

    binary_head: Callable[..., Any]
    multi_class_head: Callable[..., Any]
    regression_head: Callable[..., Any]
    dnn_rate: float | None
    scoped: bool


V1 = ApiVersion(
    v1_heads.binary_classification_head, v1_heads.multi_class_head, v1_heads.regression_head, dnn_rate=0.05, scoped=True
)
V2 = ApiVersion(BinaryClassHead, MultiClassHead, RegressionHead, dnn_rate=None, scoped=False)
