"""Batch prediction: a Beam transform, and a reader of TF Serving's prediction logs.

Only `Predict` needs Beam, which is imported when that name is first used.
"""

from typing import TYPE_CHECKING

from estimator_export.batch.logs import decode_prediction_log
from estimator_export.errors import needs_extra

if TYPE_CHECKING:
    from estimator_export.batch.transform import Predict

__all__ = ["Predict", "decode_prediction_log"]


def __getattr__(name: str) -> object:
    if name != "Predict":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needs_extra("beam", "estimator_export.batch.Predict"):
        from estimator_export.batch.transform import Predict
    return Predict
